"""The AlgorithmConfig that every algorithm shares. An algorithm adds its settings and defaults."""

import secrets
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any, ClassVar, Self

from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.policy.policy import PolicySpec
from ray.rllib.utils.from_config import NotProvided
from ray.util import log_once

from rllib_ina.env.factory import SizeKey
from rllib_ina.env.state import with_state
from rllib_ina.errors import InputError, nearest
from rllib_ina.rllib import validation
from rllib_ina.rllib.growth import GrowingConfig, State, factory_of
from rllib_ina.rllib.learner import TeamLearner
from rllib_ina.rllib.modules import AgentModule, TeamModule, module_ids
from rllib_ina.rllib.runner import TeamEnvRunner
from rllib_ina.rules.rule import Rule
from rllib_ina.spec.layout import Layout
from rllib_ina.spec.limits import MAX_EPISODE_STEPS
from rllib_ina.spec.sizes import Size
from rllib_ina.spec.stages import Stage
from rllib_ina.spec.team import AgentId, Team

HEAVY_COPIES = 4  # in a runner by default, where each needs a process or is slow to start


class TeamConfig(GrowingConfig):
    """An algorithm is a `RULE` with some settings `FIXED`, and other defaults in its `PRESET`.

    The rule's other settings are the config's attributes, and `PAPER` has their published values.
    """

    num_envs_per_env_runner: int
    RULE: ClassVar[type[Rule]]
    FIXED: ClassVar[dict[str, Any]] = {}
    PRESET: ClassVar[dict[str, Any]] = {}
    PAPER: ClassVar[dict[str, Any]] = {}

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        values = vars(cls.RULE.SETTINGS()) | cls.PRESET
        return {name: value for name, value in values.items() if name not in cls.FIXED}

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)

        self.state_layout: Layout | None = None
        self.eval_max_episode_steps = MAX_EPISODE_STEPS
        self._entropy: Any = None  # stands in for a seed that was not given

        self.env_runner_cls = TeamEnvRunner
        self.evaluation_config = {"explore": False}
        self.sample_timeout_s = None  # a slow environment's steps are never thrown away
        self.env_runner_health_probe_timeout_s = 1.0
        self.delay_between_env_runner_restarts_s = 0.0
        self.min_sample_timesteps_per_iteration = 2000
        self.log_sys_usage = False
        self._dont_auto_sync_env_runner_states = True
        self._adopt(self.defaults())

    @property
    def run_seed(self) -> int:
        return self._entropy if self.seed is None else self.seed

    def paper(self) -> Self:
        """The published method and settings. The environment, team size and seed stay."""
        published = {name: x for name, x in self.PAPER.items() if name not in self.FIXED}
        return self._adopt(self.defaults() | published)

    def team(
        self,
        *,
        size: Size | None = NotProvided,
        size_key: SizeKey | None = NotProvided,
        layout: Layout | Mapping[str, Layout] | None = NotProvided,
        roles: Callable[[AgentId], Any] | None = NotProvided,
        state_layout: Layout | None = NotProvided,
        sharing: str = NotProvided,
        networks: str = NotProvided,
        memory: bool = NotProvided,
        encoders: Mapping[str, Callable[..., Any]] | None = NotProvided,
        fixed_roles: Mapping[str, Any] | None = NotProvided,
    ) -> Self:
        """Say how large the team is, how it is sized, and what its agents share."""
        return self._set(
            team_size=size,
            size_key=size_key,
            layout=layout,
            roles=roles,
            state_layout=state_layout,
            sharing=sharing,
            networks=networks,
            memory=memory,
            encoders=encoders,
            fixed_roles=fixed_roles,
        )

    def growth(self, *, schedule: Sequence[Stage] = NotProvided, **settings: Any) -> Self:
        """Say when the team changes size, and how newcomers start."""
        self._refuse_unknown(
            settings, self.defaults().keys() & self.RULE.SETTINGS().group("growth")
        )
        return self._set(growth_schedule=schedule, **settings)

    def training(self, **settings: Any) -> Self:
        """RLlib's `training()`, which also takes any of this algorithm's own settings."""
        own = {name: settings.pop(name) for name in settings.keys() & self.defaults().keys()}
        for name, value in own.items():  # a dict keeps the entries that are left out
            if isinstance(value, Mapping) and isinstance(known := getattr(self, name, None), dict):
                own[name] = known | dict(value)
        self._refuse_unknown(settings, {*validation.RLLIB_TRAINING, *self.defaults()})
        super().training(**settings)
        return self._set(**own)

    def update_from_dict(self, config_dict: dict[str, Any]) -> Self:
        """As RLlib's, which would set any key, even over a method. This one refuses those."""
        entries = dict(config_dict)
        for name in ("model_config", "_model_config"):
            if name in entries:
                self.rl_module(model_config=entries.pop(name))
        if sizes := {name: entries.pop(name) for name in validation.MODEL_KEYS & entries.keys()}:
            self.rl_module(model_config=sizes)
        names = [self._translate_special_keys(key, warn_deprecated=False) for key in entries]
        self._refuse_unknown(
            [name for name in names if not name.startswith("__")],
            {*vars(self), "train_batch_size_per_learner", "multiagent", "class"},
        )
        return super().update_from_dict(entries)

    def rl_module(self, *, model_config: Any = NotProvided, **settings: Any) -> Self:
        """As RLlib's, but entries of `model_config` that are left out keep their values."""
        if model_config is not NotProvided:
            model_config = self._model_config | validation.changed_entries(model_config)
        return super().rl_module(model_config=model_config, **settings)

    def validate(self) -> None:
        validation.validate(self)
        log_once(f"{self.algo_class.__name__}_on_new_api_stack")  # there is no other to warn of
        trained, self_vars = self.policies_to_train, self.__dict__
        self_vars["policies_to_train"] = None  # it may name agents, or those yet to come
        try:
            super().validate()
        finally:
            self_vars["policies_to_train"] = trained

    def settings(self) -> Any:
        """The rule's view of this config."""
        values = {
            name: getattr(self, name) for name in self.defaults().keys() - validation.MODEL_KEYS
        }
        values |= self._model_config | self.FIXED
        if isinstance(values["fcnet_hiddens"], list):
            values["fcnet_hiddens"] = tuple(values["fcnet_hiddens"])
        return self.RULE.SETTINGS(**values)

    def rule(self, team: Team | None = None, rank: int = 0) -> Rule:
        team = team or self._team
        settings = self.settings().for_team(len(team.agents))
        return self.RULE(team, settings, max(1, self.num_learners), rank)

    def rollout_length(self, team: Team | None = None) -> int:
        settings = self.rule(team).settings if team or self._team else self.settings()
        return settings.rollout_length(max(1, self.num_env_runners), max(1, self.num_learners))

    def module_ids(self, team: Team | None = None) -> dict[AgentId, str]:
        return module_ids(team or self._team, self.sharing == "policy")

    def fit(self, team: Team) -> None:
        """Derive the policy map from the team, and give it the state if critics are to read it."""
        settings, team = vars(self.settings()), replace(team, state=None)
        if settings.get("critic") == "central" and (use := settings["use_state"]):
            team = with_state(factory_of(self), self.team_size, team, required=use != "auto")
        usual = self.defaults()["num_envs_per_env_runner"]
        if factory_of(self).is_heavy and self.num_envs_per_env_runner == usual:
            self.num_envs_per_env_runner = HEAVY_COPIES
        ids = self.module_ids(team)
        self._team, self._entropy = team, self._entropy or secrets.randbits(62)
        self.policies = {
            ids[agent]: PolicySpec(None, role.observation_space, role.action_space)
            for role in team.roles
            for agent in role.agents
        }
        self.policy_mapping_fn = lambda agent, *args, **kwargs: ids[agent]

    def get_saved_state(self) -> State:
        return {k: x for k, x in super().get_saved_state().items() if k not in validation.DERIVED}

    def get_evaluation_config_object(self) -> AlgorithmConfig | None:
        """Evaluation plays the team that is training, unless it is given a size of its own."""
        if (config := super().get_evaluation_config_object()) is None:
            return None
        config._team, config._fitted_size = self._team, self._fitted_size
        config._entropy = self._entropy
        whole = isinstance(self.evaluation_config, AlgorithmConfig)
        if whole and config.team_size in (None, self._first_size):
            config.team_size = self.team_size
        if (size := factory_of(config).given_size) and size != factory_of(self).given_size:
            config.team_size = size
        return config

    def frozen_agents(self, team: Team | None = None) -> frozenset[AgentId]:
        """Those whom `policies_to_train` leaves out, by module id and by their own."""
        team, chosen = team or self._team, self.policies_to_train
        if chosen is None or team is None:
            return frozenset()
        ids = self.module_ids(team)
        if callable(chosen):
            return frozenset(agent for agent, module in ids.items() if not chosen(module, None))
        return frozenset(a for a, module in ids.items() if a not in chosen and module not in chosen)

    def check_teams(self, teams: list[Team]) -> None:
        validation.check_teams(self, teams)

    def get_multi_rl_module_spec(self, **kwargs: Any) -> MultiRLModuleSpec:
        model_config = {"exploration": self.rule().last_exploration}
        team, ids = self._team, self.module_ids()
        specs = {
            ids[agent]: RLModuleSpec(
                AgentModule, role.observation_space, role.action_space, model_config=model_config
            )
            for role in team.roles
            for agent in role.agents
        }
        return MultiRLModuleSpec(multi_rl_module_class=TeamModule, rl_module_specs=specs)

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(AgentModule)

    def build_learner_connector(self, *args: Any, **kwargs: Any) -> None:
        """Learners take rollouts as they are, and RLlib's unused pipeline is slow to build."""

    def get_default_learner_class(self) -> type[TeamLearner]:
        return TeamLearner

    def _adopt(self, values: dict[str, Any]) -> Self:
        values = deepcopy(values)
        self._model_config = {name: values.pop(name) for name in validation.MODEL_KEYS}
        return self._set(**values)

    def _set(self, **settings: Any) -> Self:
        for name, value in settings.items():
            if value is not NotProvided:
                setattr(self, name, value)
        return self

    def _refuse_unknown(self, names: Any, known: Any) -> None:
        for name in names:
            if name not in known:
                hint = nearest(name, [key for key in known if not key.startswith("_")])
                raise InputError(f"{type(self).__name__} has no setting {name!r} here.{hint}")
