"""Checks on a config: a setting that a user has changed either takes effect or is refused."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, fields
from numbers import Integral, Real
from typing import Any, Literal, get_args, get_origin

from ray.rllib.algorithms import AlgorithmConfig

from rllib_ina.data.replay import AdviceReplayBuffer, TeamReplayBuffer
from rllib_ina.errors import InputError, nearest
from rllib_ina.rllib.modules import module_ids
from rllib_ina.spec.settings import Settings
from rllib_ina.spec.stages import read_schedule, whole
from rllib_ina.spec.team import Team

MODEL_KEYS = {"fcnet_hiddens", "fcnet_use_layernorm"}
RLLIB_TRAINING = set(inspect.signature(AlgorithmConfig.training).parameters) - {"self"}

HONOURED = {
    # Ours, beside each algorithm's DEFAULTS
    *("team_size", "size_key", "layout", "roles", "growth_schedule"),
    *("_team", "_first_size", "_entropy"),
    # What is built, and how it is run
    *("algo_class", "_is_frozen", "env", "env_config", "seed", "explore", "policies_to_train"),
    *("_train_batch_size_per_learner", "_model_config", "_learner_class", "learner_config_dict"),
    *("env_runner_cls", "callbacks_class", "log_level", "log_sys_usage", "stats_cls_lookup"),
    *("torch_compile_learner", "torch_compile_learner_dynamo_backend", "torch_compile_worker"),
    *("metrics_num_episodes_for_smoothing", "min_time_s_per_iteration"),
    "min_train_timesteps_per_iteration",
    # Resources
    *("num_env_runners", "num_cpus_per_env_runner", "num_gpus_per_env_runner"),
    *("num_learners", "num_cpus_per_learner", "num_gpus_per_learner", "local_gpu_idx"),
    *("custom_resources_per_env_runner", "custom_resources_per_learner"),
    *("num_cpus_for_main_process", "custom_resources_for_main_process", "placement_strategy"),
    # Faults
    *("sample_timeout_s", "restart_failed_env_runners", "ignore_env_runner_failures"),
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


def _number(low: float, high: float = math.inf, *, above: bool = False) -> tuple[Callable, str]:
    def fits(x: Any) -> bool:
        is_number = isinstance(x, Real) and not isinstance(x, bool) and math.isfinite(x)
        return is_number and low <= x <= high and not (above and x == low)

    bound = f"above {low}" if above else f"{low} or more"
    return fits, f"a number, {bound}" + (f" and at most {high}" if high < math.inf else "")


def _count(least: int) -> tuple[Callable, str]:
    return lambda x: isinstance(x, Integral) and int(x) >= least, f"a whole number, {least} or more"


def _optional(rule: tuple[Callable, str]) -> tuple[Callable, str]:
    return lambda x: x is None or rule[0](x), f"None or {rule[1]}"


def _scheduled(rule: tuple[Callable, str]) -> tuple[Callable, str]:
    def fits(x: Any) -> bool:
        if not isinstance(x, list | tuple):
            return rule[0](x)
        pairs = bool(x) and all(isinstance(p, list | tuple) and len(p) == 2 for p in x)
        return pairs and all(rule[0](v) for _, v in x) and sorted(x) == list(x)

    return fits, f"{rule[1]}, or a schedule [[steps, value], ...] in order"


def _each(rule: tuple[Callable, str], text: str, length: int | None = None) -> tuple[Callable, str]:
    def fits(x: Any) -> bool:
        return (
            isinstance(x, list | tuple)
            and len(x) == (length or len(x)) > 0
            and all(map(rule[0], x))
        )

    return fits, text


RANGES = {
    "gamma": _optional(_number(0, 1)),
    "tau": _number(0, 1, above=True),
    "n_step": _optional(_count(1)),
    "target_network_update_freq": _number(0),
    "train_batch_size_per_learner": _count(1),
    "training_intensity": _number(0, above=True),
    "num_steps_sampled_before_learning_starts": _number(0),
    "adam_betas": _each(_number(0, 0.999999), "two numbers from 0 to below 1", 2),
    "grad_clip": _optional(_number(0, above=True)),
    "policy_averaging": _number(0, 1, above=True),
    "actor_lr": _scheduled(_number(0)),
    "critic_lr": _scheduled(_number(0)),
    "lr": _scheduled(_number(0)),
    "exploration_noise": _scheduled(_number(0)),
    "epsilon": _scheduled(_number(0, 1)),
    "action_penalty": _number(0),
    "critic_warmup": _number(0),
    "advice_half_life": _optional(_number(0, above=True)),
    "fcnet_hiddens": _each(_count(1), "a list of layer widths"),
    "num_envs_per_env_runner": _count(1),
    "rollout_fragment_length": _count(1),
    "metrics_num_episodes_for_smoothing": _count(1),
    "seed": _optional(_count(0)),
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
    built = config._team is not None and name in DERIVED
    for_evaluation = config.in_evaluation and name == "batch_mode"
    return in_groups or built or for_evaluation or name in HONOURED or name in config.DEFAULTS


def validate(config: Any) -> None:
    _refuse_ignored(config)
    values = {**vars(config), **config._model_config}
    values["train_batch_size_per_learner"] = config.train_batch_size_per_learner
    for name, (fits, expected) in RANGES.items():
        if name in values and not fits(values[name]):
            raise InputError(f"{name} must be {expected}, not {values[name]!r}.")
    for field in fields(Settings):
        options = get_args(field.type) if get_origin(field.type) is Literal else None
        options = (False, True) if field.type is bool else options
        if options and field.name in config.DEFAULTS and values[field.name] not in options:
            value = values[field.name]
            raise InputError(
                f"{field.name} must be one of {options}, not {value!r}.{nearest(value, options)}"
            )
    if config.team_size is not None:
        vars(config)["team_size"] = whole(config.team_size, "The team's size")
    read_schedule(config.growth_schedule)
    if config.torch_compile_worker and config.num_gpus_per_env_runner:
        raise InputError("torch_compile_worker is for runners that act on the CPU.")
    _check_advice(config)
    _check_replay(config)
    _check_combinations(config.settings())


def _refuse_ignored(config: Any) -> None:
    defaults = vars(type(config)())
    for name, value in vars(config).items():
        if is_honoured(config, name):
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


def _check_advice(config: Any) -> None:
    beta, settings = getattr(config, "advice_weight", 0), config.settings()
    rate = settings.critic_lr if settings.rule == "actor_critic" else settings.lr
    rate = max(value for _, value in rate) if isinstance(rate, list | tuple) else rate
    bound = 2 / rate + config.horizon().gamma - 1 if rate else math.inf
    if not (_number(0)[0](beta) and beta < bound):
        raise InputError(
            f"advice_weight is {beta!r}, outside Theorem 1's bound "
            f"0 ≤ β < 2/α + γ − 1 = {bound:g}, "
            f"where α = {rate:g} is the values' learning rate. Choose a β inside it, or lower α."
        )


def _check_replay(config: Any) -> None:
    replay = config.replay_buffer_config
    base = AdviceReplayBuffer if getattr(config, "advice_weight", 0) else TeamReplayBuffer
    if not (isinstance(kind := replay.get("type"), type) and issubclass(kind, base)):
        raise InputError(
            f'replay_buffer_config["type"] must be {base.__name__} or a subclass of it.'
        )
    parameters = inspect.signature(kind).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    for name in () if takes_any else replay.keys() - {"type", *parameters}:
        raise InputError(f"{kind.__name__} has no setting {name!r}.{nearest(name, parameters)}")
    if replay.get("capacity") is not None:
        replay["capacity"] = whole(replay["capacity"], 'replay_buffer_config["capacity"]')


def _check_combinations(settings: Settings) -> None:
    if settings.sharing == "policy" and settings.newcomers == "random":
        raise InputError(
            'With sharing="policy" a newcomer joins the shared network, so newcomers="random" '
            'cannot hold. Use sharing="none" or "experience" with it.'
        )
    pools = (settings.rule, settings.critic, settings.networks) == (
        "actor_critic",
        "central",
        "pooled",
    )
    if pools and len(settings.fcnet_hiddens) < 2:
        raise InputError(
            "A pooled critic needs two or more fcnet_hiddens: before and after pooling."
        )


def check_teams(config: Any, teams: list[Team]) -> None:
    """The checks that need to know the environment."""
    names: set[Any] = set()
    for team in teams:
        ids, frozen = module_ids(team, config.sharing == "policy"), config.frozen_agents(team)
        names |= {*ids, *ids.values()}
        for role in team.roles:
            if config.RULE["rule"] == "q_learning" and not role.actions.choices:
                raise InputError(
                    f"Team DQN needs discrete actions, and {role.agents[0]!r} has "
                    f"{role.action_space}. "
                    "Use MADDPG-INA (MADDPGINAConfig, or --algo maddpg-ina)."
                )
            if config.sharing == "policy" and 0 < len(frozen & {*role.agents}) < len(role.agents):
                raise InputError(
                    f"policies_to_train freezes only part of the role {role.name!r}, which shares "
                    'one policy. Name the whole role, or use sharing="none".'
                )
        replay = dict(config.replay_buffer_config)
        if replay.get("capacity") and not config.num_learners and not config.num_gpus_per_learner:
            replay.pop("type")(team, **replay)  # it refuses what cannot fit, and touches no memory
    if config._team is None and isinstance(config.policies_to_train, list | tuple | set):
        for name in set(config.policies_to_train) - names:
            raise InputError(
                f"policies_to_train names {name!r}, which is no agent or module."
                + nearest(name, names)
            )
