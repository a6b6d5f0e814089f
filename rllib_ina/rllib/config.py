"""The AlgorithmConfig that every algorithm shares. An algorithm adds its settings and defaults."""

import math
import secrets
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import fields
from typing import Any, ClassVar, Self

from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.policy.policy import PolicySpec
from ray.rllib.utils.from_config import NotProvided
from ray.util import log_once

from rllib_ina.data.horizon import Horizon
from rllib_ina.data.replay import TeamReplayBuffer
from rllib_ina.errors import InputError, nearest
from rllib_ina.rllib import validation
from rllib_ina.rllib.growth import GrowingConfig
from rllib_ina.rllib.learner import TeamLearner
from rllib_ina.rllib.modules import AgentModule, TeamModule, module_ids
from rllib_ina.rllib.runner import TeamEnvRunner
from rllib_ina.spec.layout import Layout
from rllib_ina.spec.settings import Settings, defaults, value_at
from rllib_ina.spec.stages import Stage
from rllib_ina.spec.team import AgentId, Team

GROWTH_SETTINGS = (
    "newcomers",
    "advice_weight",
    "advice_half_life",
    "advise_values",
    "frozen_teachers",
    "critic_warmup",
)


COMMON_DEFAULTS = {
    **defaults("sharing", "networks", "pooling", "fcnet_hiddens", "fcnet_use_layernorm"),
    **defaults("normalize", "gamma", "n_step", "tau", "target_network_update_freq"),
    **defaults("adam_betas", "grad_clip", "policy_averaging", "newcomers"),
    **defaults("train_batch_size_per_learner", "training_intensity"),
    **defaults("num_steps_sampled_before_learning_starts"),
    "replay_buffer_config": {"type": TeamReplayBuffer, "capacity": None},
    "num_envs_per_env_runner": 16,
    "rollout_fragment_length": 25,
    "min_sample_timesteps_per_iteration": 2000,
}


class TeamConfig(GrowingConfig):
    """`DEFAULTS` names all of an algorithm's own settings, and `PAPER` their published values."""

    RULE: ClassVar[dict[str, Any]]
    HORIZON: ClassVar[Horizon]  # the shortest
    DEFAULTS: ClassVar[dict[str, Any]]
    PAPER: ClassVar[dict[str, Any]]

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)

        self._entropy: int | None = None  # stands in for a seed that was not given

        self.env_runner_cls = TeamEnvRunner
        self.evaluation_config = {"explore": False}
        self.sample_timeout_s = None  # a slow environment's steps are never thrown away
        self.env_runner_health_probe_timeout_s = 1.0
        self.delay_between_env_runner_restarts_s = 0.0
        self.log_sys_usage = False
        self._dont_auto_sync_env_runner_states = True
        self._adopt(self.DEFAULTS)

    def paper(self) -> Self:
        """The published method and settings. The environment, team size and seed stay."""
        return self._adopt(self.DEFAULTS | self.PAPER)

    def team(
        self,
        *,
        size: int | None = NotProvided,
        size_key: str | Callable[[int], Mapping[str, Any]] | None = NotProvided,
        layout: Layout | Mapping[str, Layout] | None = NotProvided,
        roles: Callable[[AgentId], Any] | None = NotProvided,
        sharing: str = NotProvided,
        networks: str = NotProvided,
    ) -> Self:
        """Say how large the team is, how it is sized, and what its agents share."""
        return self._set(
            team_size=size,
            size_key=size_key,
            layout=layout,
            roles=roles,
            sharing=sharing,
            networks=networks,
        )

    def growth(self, *, schedule: Sequence[Stage] = NotProvided, **settings: Any) -> Self:
        """Say when the team changes size, and how newcomers start (see `GROWTH_SETTINGS`)."""
        self._refuse_unknown(settings, self.DEFAULTS.keys() & GROWTH_SETTINGS)
        return self._set(growth_schedule=schedule, **settings)

    def training(self, **settings: Any) -> Self:
        """RLlib's `training()`, which also takes any of this algorithm's own settings."""
        own = {name: settings.pop(name) for name in settings.keys() & self.DEFAULTS.keys()}
        if (replay := own.get("replay_buffer_config", NotProvided)) is not NotProvided:
            own["replay_buffer_config"] = self.replay_buffer_config | replay
        self._refuse_unknown(settings, {*validation.RLLIB_TRAINING, *self.DEFAULTS})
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

    def settings(self) -> Settings:
        """The core's view of this config."""
        names = self.DEFAULTS.keys() & {field.name for field in fields(Settings)}
        values = {name: getattr(self, name) for name in names - validation.MODEL_KEYS}
        values |= self._model_config
        values["fcnet_hiddens"] = tuple(values["fcnet_hiddens"])
        return Settings(**self.RULE, **values)

    def exploration(self, env_steps: float, episodes: float) -> float:
        """The deviation of the actors' noise, or ε, at this point in training."""
        if self.RULE["rule"] == "actor_critic":
            return value_at(self.exploration_noise, env_steps)
        return value_at(self.epsilon, episodes if self.epsilon_unit == "episodes" else env_steps)

    def horizon(self, lifespan: float = 0) -> Horizon:
        """`gamma` and `n_step` as set or, where they are None, to suit episodes that terminate."""
        if self.gamma is None:
            own = self.HORIZON.stretched(lifespan)
        else:
            own = self.HORIZON._replace(gamma=self.gamma)
        return own._replace(n_step=self.n_step or own.n_step)

    def fit(self, team: Team) -> None:
        """Derive the policy map from the team."""
        ids = module_ids(team, self.sharing == "policy")
        self._team, self._entropy = team, self._entropy or secrets.randbits(62)
        self.policies = {
            ids[agent]: PolicySpec(None, role.observation_space, role.action_space)
            for role in team.roles
            for agent in role.agents
        }
        self.policy_mapping_fn = lambda agent, *args, **kwargs: ids[agent]

    def frozen_agents(self, team: Team | None = None) -> frozenset[AgentId]:
        """Those whom `policies_to_train` leaves out, by module id and by their own."""
        team, chosen = team or self._team, self.policies_to_train
        if chosen is None or team is None:
            return frozenset()
        ids = module_ids(team, self.sharing == "policy")
        if callable(chosen):
            return frozenset(agent for agent, module in ids.items() if not chosen(module, None))
        return frozenset(a for a, module in ids.items() if a not in chosen and module not in chosen)

    def check_teams(self, teams: list[Team]) -> None:
        validation.check_teams(self, teams)

    def get_multi_rl_module_spec(self, **kwargs: Any) -> MultiRLModuleSpec:
        model_config = {"exploration": self.exploration(math.inf, math.inf)}
        team: Any = self._team
        ids = module_ids(team, self.sharing == "policy")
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
