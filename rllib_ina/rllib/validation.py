"""Checks on a config: a setting that a user has changed either takes effect or is refused."""

import inspect
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ray.rllib.algorithms import AlgorithmConfig

from rllib_ina.errors import InputError, nearest
from rllib_ina.nn.modules import input_shapes
from rllib_ina.spec.limits import MAX_SEED
from rllib_ina.spec.ranges import FLAG, POSITIVE, Range, count, number, optional
from rllib_ina.spec.sizes import label, read_size
from rllib_ina.spec.stages import read_schedule
from rllib_ina.spec.team import Team
from rllib_ina.train.memory import check_memory

MODEL_KEYS = {"fcnet_hiddens", "fcnet_use_layernorm", "fcnet_activation"}
RLLIB_TRAINING = set(inspect.signature(AlgorithmConfig.training).parameters) - {"self"}

HONOURED = {
    # Ours, beside each rule's settings
    *("team_size", "size_key", "layout", "state_layout", "roles", "growth_schedule"),
    *("eval_max_episode_steps", "_team", "_first_size", "_fitted_size", "_entropy"),
    *("_changed", "_unchanged", "_findings", "_training_runners"),
    *("fixed_roles", "gym_env_vectorize_mode"),
    # What is built, and how it is run
    *("algo_class", "_is_frozen", "env", "env_config", "seed", "explore", "policies_to_train"),
    *("_train_batch_size_per_learner", "_model_config", "_learner_class", "learner_config_dict"),
    *("env_runner_cls", "callbacks_class", "log_level", "log_sys_usage", "stats_cls_lookup"),
    *("torch_compile_learner", "torch_compile_learner_dynamo_backend", "torch_compile_worker"),
    *("metrics_num_episodes_for_smoothing", "min_time_s_per_iteration"),
    *("min_train_timesteps_per_iteration", "min_sample_timesteps_per_iteration"),
    # Resources
    *("num_env_runners", "num_cpus_per_env_runner", "num_gpus_per_env_runner"),
    *("num_learners", "num_cpus_per_learner", "num_gpus_per_learner", "local_gpu_idx"),
    *("custom_resources_per_env_runner", "custom_resources_per_learner"),
    *("num_cpus_for_main_process", "custom_resources_for_main_process", "placement_strategy"),
    # Faults
    *("sample_timeout_s", "restart_failed_env_runners", "ignore_env_runner_failures"),
    "restart_failed_sub_environments",
    *("max_num_env_runner_restarts", "validate_env_runners_after_construction"),
    *("env_runner_health_probe_timeout_s", "env_runner_restore_timeout_s"),
    *("custom_evaluation_function", "in_evaluation"),
    *("simple_optimizer", "class"),  # RLlib sets these itself
}
DERIVED = {"policies", "policy_mapping_fn"}  # from the team, when the algorithm is built
REMEDIES = {
    "lr": "Set actor_lr and critic_lr.",
    "train_batch_size": "Set train_batch_size_per_learner.",
    "num_gpus": "Set num_gpus_per_learner.",
    "model": "Use .rl_module(model_config={...}).",
    "policies": "The policy map follows from .team(sharing=, roles=).",
    "policy_mapping_fn": "The policy map follows from .team(sharing=, roles=).",
    "env_to_module_connector": "Wrap the environment instead.",
    "module_to_env_connector": "Wrap the environment instead.",
    "learner_connector": "Wrap the environment instead.",
    "clip_rewards": "Wrap the environment instead.",
}
RANGES = {  # of the settings that belong to no rule
    "metrics_num_episodes_for_smoothing": count(1),
    "min_sample_timesteps_per_iteration": number(0),
    "eval_max_episode_steps": count(1),
    "sample_timeout_s": optional(POSITIVE),
    "seed": optional(count(0, MAX_SEED)),
    "explore": FLAG,
    "restart_failed_sub_environments": FLAG,
    "gym_env_vectorize_mode": Range(
        lambda x: str(getattr(x, "value", x)).lower() in ("sync", "async"), '"sync" or "async"'
    ),
    "fixed_roles": optional(
        Range(lambda x: isinstance(x, Mapping), "a dict from roles to players")
    ),
    "num_env_runners": count(0),
    "num_learners": count(0),
    "torch_compile_learner": optional(FLAG),
    "torch_compile_worker": optional(FLAG),
}


def changed_entries(model_config: Any) -> dict[str, Any]:
    """A dict as it is; of RLlib's `DefaultModelConfig`, what differs from its defaults."""
    if isinstance(model_config, Mapping):
        return dict(model_config)
    defaults = asdict(type(model_config)())
    given = asdict(model_config).items()
    return {k: value for k, value in given if value != defaults[k] or k == "fcnet_hiddens"}


def is_honoured(config: Any, name: str) -> bool:
    in_groups = name.startswith(("evaluation_", "callbacks_on_", "__")) and "offline" not in name
    built = config._fitted_size is not None and name in DERIVED
    for_evaluation = config.in_evaluation and name == "batch_mode"
    return in_groups or built or for_evaluation or name in HONOURED


def validate(config: Any) -> None:
    _refuse_ignored(config)
    for name, allowed in RANGES.items():
        allowed.check(name, getattr(config, name))
    settings = config.settings()
    settings.check()
    if config.team_size is not None:
        vars(config)["team_size"] = read_size(config.team_size)
    read_schedule(config.growth_schedule)
    if config.torch_compile_worker and config.num_gpus_per_env_runner:
        raise InputError("torch_compile_worker is for runners that act on the CPU.")
    if config.RULE.NEEDS_EXPLORATION and not (config.explore or config.in_evaluation):
        raise InputError(f"{type(config).__name__} learns from its own draws, so it must explore.")
    reads_state = vars(settings).get("critic") == "central" and settings.use_state
    if config.state_layout and not reads_state:
        raise InputError("state_layout is set, but no critic reads the environment's state.")


def _refuse_ignored(config: Any) -> None:
    defaults, own = vars(type(config)()), config.defaults()
    for name, value in vars(config).items():
        if name in own or is_honoured(config, name):
            continue
        if name not in defaults:
            raise InputError(f"Unknown setting {name!r}.{nearest(name, defaults)}")
        if _differs(name, value, defaults[name]):
            name = name.strip("_")
            raise InputError(
                f"{type(config).__name__} does not support changing {name!r}. "
                + REMEDIES.get(name, "")
            )
    for name in config._model_config.keys() - MODEL_KEYS:
        raise InputError(f"model_config takes {sorted(MODEL_KEYS)}, and not {name!r}.")


def _differs(name: str, value: Any, default: Any) -> bool:
    if name == "policies":  # RLlib gives the entries several forms
        return set(value) != set(default)
    return value is not default and value != default


def check_teams(config: Any, teams: list[Team]) -> None:
    """The checks that need to know the environment."""
    check_encoders(config, teams)
    names: set[Any] = set()
    for team in teams:
        rule, ids, frozen = config.rule(team), config.module_ids(team), config.frozen_agents(team)
        rule.check_team()
        names |= {*ids, *ids.values()}
        for role in team.roles:
            if config.sharing == "policy" and 0 < len(frozen & {*role.agents}) < len(role.agents):
                raise InputError(
                    f"policies_to_train freezes only part of the role {role.name!r}, which shares "
                    'one policy. Name the whole role, or use sharing="none".'
                )
        if not config.num_learners and not config.num_gpus_per_learner:  # it learns right here
            envs = config.num_envs_per_env_runner * max(1, config.num_env_runners)
            check_memory(rule, envs * config.rollout_length(team))
    if config._fitted_size is None and isinstance(config.policies_to_train, list | tuple | set):
        for name in set(config.policies_to_train) - names:
            raise InputError(
                f"policies_to_train names {name!r}, which is no agent or module."
                + nearest(name, names)
            )


def check_encoders(config: Any, teams: list[Team]) -> None:
    """A user's network must have something to read, and the same weights at every size."""
    teams = [config._team, *teams] if config._team else teams
    entries = {name for team in teams for role in team.roles for name in input_shapes(role)}
    for name in config.settings().encoded - entries:
        hint = nearest(name, entries) or f" It has {sorted(entries)}."
        raise InputError(f"encoders names {name!r}, which the observation lacks.{hint}")
    forms: dict[tuple[str, str], Any] = {}
    for team in teams if config.encoders else ():
        for role in team.roles:
            for key, module in config.rule(team).policy_network(role).encode.modules.items():
                form = module.parameters, module.width
                if forms.setdefault((role.name, key), form) != form:
                    raise InputError(
                        f"The encoder of {key!r} has other weights or outputs at size "
                        f"{label(team.size)}, so it cannot grow. Let it pool over the entities."
                    )
