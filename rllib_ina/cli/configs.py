"""The config that a command's options describe."""

from numbers import Real
from typing import Any

from rllib_ina.algorithms import ALGORITHMS
from rllib_ina.env.factory import EnvFactory
from rllib_ina.errors import InputError

Assignments = list[tuple[str, Any]]


def make_config(algorithm: str, paper: bool, factory: EnvFactory, assignments: Assignments) -> Any:
    config = ALGORITHMS[algorithm].config()
    if paper:
        config.paper()
    settings = _settings(config, assignments)
    config.environment(factory.env, env_config=dict(factory.env_config))
    config.team(size_key=factory.size_key, layout=factory.layout, roles=factory.roles)
    config.team(fixed_roles=factory.fixed_roles)
    config.torch_compile_learner = config.torch_compile_worker = None  # unless --set says
    config.update_from_dict(settings)
    if config.team_size is not None:
        raise InputError("Give the team's size with --team, not --set.")
    return config


def _settings(config: Any, assignments: Assignments) -> dict[str, Any]:
    """`replay_buffer_config.capacity=5000` sets one entry of a dict."""
    settings: dict[str, Any] = {}
    for key, value in assignments:
        name, _, entry = key.replace("-", "_").partition(".")
        if entry:
            earlier = settings.get(name)
            value = (earlier if isinstance(earlier, dict) else {}) | {entry: value}
        _check_kind(name, value, vars(config).get(name))
        settings[name] = value
    return settings


def _check_kind(name: str, value: Any, default: Any) -> None:
    """RLlib checks few of its own settings, and would take any text as true."""
    if isinstance(default, bool) and value not in (True, False, None):
        expected = "true or false"
    elif isinstance(default, dict) and not isinstance(value, dict):
        expected = f"a dict (or set one entry, as {name}.KEY=VALUE)"
    elif isinstance(default, Real) and isinstance(value, str | dict) and value != "auto":
        expected = "a number"
    else:
        return
    raise InputError(f"{name} must be {expected}, not {value!r}.")
