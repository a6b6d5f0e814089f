"""A stock config that follows the team, and keeps the user's own settings to derive that from."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any

from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.rl_module import MultiRLModuleSpec, RLModuleSpec
from ray.rllib.env.multi_agent_episode import MultiAgentEpisode
from ray.rllib.policy.policy import PolicySpec

from rllib_ina.errors import InputError
from rllib_ina.rllib.growable.runner import sized_runner
from rllib_ina.rllib.growth import GrowingConfig, factory_of
from rllib_ina.rllib.modules import module_ids, module_mapping
from rllib_ina.spec.limits import MAX_SEED
from rllib_ina.spec.sizes import read_size, whole
from rllib_ina.spec.stages import read_schedule
from rllib_ina.spec.team import AgentId, Team

TEAM_SETTINGS = ("team_size", "size_key", "layout", "roles", "fixed_roles")
MAPPING_TRIALS = 16  # episodes on which a policy mapping must agree with itself


class Fitted:
    """A setting that is stored as the user gave it, and read as it applies to the current team."""

    def __init__(self, derive: Callable[[Any, Any], Any]) -> None:
        self.derive, self.name = derive, derive.__name__

    def __get__(self, config: Any, owner: type | None = None) -> Any:
        if config is None:
            return self
        given = vars(config)[self.name]
        return self.derive(config, given) if vars(config).get("_team") else given

    def __set__(self, config: Any, value: Any) -> None:
        vars(config)[self.name] = value


class GrowableConfig(GrowingConfig):
    """Comes before a stock config among the bases of a class."""

    is_multi_agent = True
    normalize_actions: bool
    clip_actions: bool

    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class=algo_class)

        self._module_ids: tuple[str, ...] = ()  # in the order of the team's agents
        self._has_resized = False

    @property
    def module_of(self) -> dict[AgentId, str]:
        return dict(zip(self._team.agents, self._module_ids, strict=True))

    def fit(self, team: Team) -> None:
        mapping, given = vars(self)["policy_mapping_fn"], vars(self)
        if not _is_default(mapping):
            ids = {agent: _module_for(agent, mapping) for agent in team.agents}
        elif set(given["policies"]) <= {DEFAULT_MODULE_ID, *module_ids(team, True).values()}:
            ids = module_ids(team, shared=True)
        else:
            raise InputError("The config names policies, so it needs a policy_mapping_fn too.")
        self._has_resized |= self._team is not None and self._team.size != team.size
        self._team, self._module_ids = team, tuple(ids[agent] for agent in team.agents)
        if team.has_fresh_ids and (self.normalize_actions or self.clip_actions):
            if not all(role.actions.choices for role in team.roles):
                raise InputError(
                    "RLlib can scale the actions of listed agents only, and this environment's "
                    "have new ids. Set normalize_actions=False, and scale them in the environment."
                )
            self.normalize_actions = self.clip_actions = False  # which discrete actions never need
        if given["policies_to_train"] and not self.policies_to_train:
            raise InputError(
                f"policies_to_train names none of the team's modules, {list(self.policies)}."
            )

    def check_api_stack(self) -> None:
        if not (self.enable_rl_module_and_learner and self.enable_env_runner_and_connector_v2):
            raise InputError("growable() needs RLlib's new API stack. Remove .api_stack(...).")

    def validate(self) -> None:
        self.check_api_stack()
        if self._fitted_size is None:  # a built or saved config has been through this
            self._check_team_settings()
            self._check_evaluation_size()
        super().validate()

    def get_config_for_module(self, module_id: str) -> AlgorithmConfig:
        if self.algorithm_config_overrides_per_module:
            module_id = self._described_by(module_id, self.algorithm_config_overrides_per_module)
        return super().get_config_for_module(module_id)

    def get_evaluation_config_object(self) -> AlgorithmConfig | None:
        """Evaluation plays the team that is training, also if `evaluation_config` is whole."""
        if config := super().get_evaluation_config_object():
            for name in ("team_size", "_team", "_module_ids", "_has_resized"):
                setattr(config, name, getattr(self, name))
        return config

    @Fitted
    def policies(self, given: Any) -> dict[str, PolicySpec]:
        return {module: PolicySpec() for module in self._module_ids}

    @Fitted
    def policy_mapping_fn(self, given: Callable[..., str]) -> Callable[..., str]:
        return (
            module_mapping(self._team, self.module_of, self.roles) if _is_default(given) else given
        )

    @Fitted
    def policies_to_train(self, given: Any) -> Any:
        if given is None or callable(given):
            return given
        return [module for module in self.policies if self._described_by(module, given) in given]

    @Fitted
    def env_runner_cls(self, given: type | None) -> type:
        return sized_runner(given)

    @Fitted
    def _rl_module_spec(self, given: Any) -> Any:
        if not isinstance(given, MultiRLModuleSpec):
            return given and self._for_this_team(given)
        specs, result = given.rl_module_specs, copy(given)
        if any(spec.learner_only for spec in specs.values()):
            raise InputError("growable() cannot grow a learner_only module, which no agent plays.")
        result.rl_module_specs = {
            module: self._for_this_team(
                specs.get(self._described_by(module, specs)) or RLModuleSpec()
            )
            for module in self.policies
        }
        if self._has_resized:
            result.load_state_path = None
        return result

    def _check_team_settings(self) -> None:
        if self.team_size is not None:
            self.__dict__["team_size"] = read_size(self.team_size)  # the config may be frozen
        read_schedule(self.growth_schedule)
        if self.seed is not None and whole(self.seed, "The seed", 0) > MAX_SEED:
            raise InputError(f"The seed is {self.seed:,}, and the limit is {MAX_SEED:,}.")

    def _check_evaluation_size(self) -> None:
        """A stock module reads observations of one size, so it cannot play another."""
        given = self.evaluation_config or {}
        if isinstance(given, AlgorithmConfig):
            if not isinstance(given, GrowableConfig):
                raise InputError("Give evaluation_config as overrides, or pass it to growable().")
            given = {name: getattr(given, name) for name in ("env_config", *TEAM_SETTINGS)}
            given = {name: x for name, x in given.items() if x != getattr(self, name)}
        factory = replace(factory_of(self), env_config={})
        size_keys = factory.keys or factory.entries(self.team_size or 1)
        entries = given.get("env_config", {})
        changed = [name for name in TEAM_SETTINGS if name in given]
        changed += [k for k in size_keys if k in entries and entries[k] != self.env_config.get(k)]
        if changed:
            raise InputError(
                f"evaluation_config sets {changed[0]!r}, but growable() evaluates the team that is "
                "training. To score another size, restore a checkpoint, resize it and evaluate."
            )

    def _for_this_team(self, spec: RLModuleSpec) -> RLModuleSpec:
        """The spaces come from the connectors, and initial weights suit only the first team."""
        spec = replace(spec, observation_space=None, action_space=None)
        return replace(spec, load_state_path=None) if self._has_resized else spec

    def _described_by(self, module: str, named: Any) -> str:
        """A module that the user never named has the settings of a teammate's that they did."""
        declared, trained = vars(self)["policies"], vars(self)["policies_to_train"]
        if module in named or module in declared or self._team is None:
            return module
        ids = self.module_of
        roles = ([ids[agent] for agent in role.agents] for role in self._team.roles)
        known = [m for role in roles if module in role for m in role if m in declared]
        learning = [m for m in known if trained is None or callable(trained) or m in trained]
        return [*learning, *known, module][0]

    def _validate_multi_agent_settings(self) -> None:
        """RLlib's check of `policies_to_train` would refuse modules that are yet to come."""


def _is_default(mapping: Any) -> bool:
    return mapping in (
        None,
        AlgorithmConfig.DEFAULT_POLICY_MAPPING_FN,
        AlgorithmConfig.DEFAULT_AGENT_TO_MODULE_MAPPING_FN,
    )


def _module_for(agent: AgentId, mapping: Callable[..., str]) -> str:
    try:
        answers = {mapping(agent, MultiAgentEpisode()) for _ in range(MAPPING_TRIALS)}
    except Exception as error:
        raise InputError(
            f"policy_mapping_fn fails for {agent!r} ({error!r}). It must map every agent that "
            "the team will have, given its id and an episode that has not begun."
        ) from error
    if len(answers) > 1:
        raise InputError(
            f"policy_mapping_fn maps {agent!r} to any of {sorted(answers)}. "
            "In a team that grows, each agent keeps one module."
        )
    if not isinstance(module := answers.pop(), str):
        raise InputError(f"policy_mapping_fn maps {agent!r} to {module!r}, which is no string.")
    return module
