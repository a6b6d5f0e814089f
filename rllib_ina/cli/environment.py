"""The environment that a command's options describe."""

import pkgutil
from argparse import Namespace
from pathlib import Path
from typing import Any

from rllib_ina.env.check import check_sizes
from rllib_ina.env.factory import EnvFactory
from rllib_ina.env.probe import probed
from rllib_ina.errors import InputError
from rllib_ina.spec.settings import Architecture
from rllib_ina.spec.sizes import read_size
from rllib_ina.spec.team import Team

SMALL_TEAM = 8  # agents


def environment_from(options: Namespace) -> dict[str, Any]:
    """The arguments of an `EnvFactory`."""
    return {
        "env": options.env,
        "env_config": dict(options.env_arg),
        "size_key": options.size_key,
        "layout": _resolve("layout", options.layout),
        "roles": _resolve("roles", options.roles),
        "fixed_roles": {role: _player(text) for role, text in options.fixed_role} or None,
    }


def encoders_from(options: Namespace) -> Any:
    return _resolve("encoders", options.encoders)


def assignments_from(options: Namespace) -> list[tuple[str, Any]]:
    return options.set + ([("encoders", encoders_from(options))] if options.encoders else [])


def _player(text: str) -> Any:
    path = Path(text).expanduser()
    return (
        str(path.absolute()) if path.exists() or ":" not in text else _resolve("fixed-role", text)
    )


def factory_from(options: Namespace) -> EnvFactory:
    """For a command whose --team lists sizes."""
    for size in options.team or ():
        read_size(size)
    encoded = Architecture(encoders=encoders_from(options)).encoded
    return EnvFactory(**environment_from(options), encoded=encoded)


def stage_configs(options: Namespace) -> list[dict[str, Any]]:
    """Each stage's --stage-arg."""
    configs: list[dict[str, Any]] = [{} for _ in options.team or [None]]
    for stage, key, value in options.stage_arg:
        if not 2 <= stage <= len(configs):
            raise InputError(
                f"--stage-arg names stage {stage}, and --team has {len(configs)}. It takes those "
                "from 2 on: the first stage's arguments are --env-arg."
            )
        configs[stage - 1][key] = value
    return configs


def planned_teams(factory: EnvFactory, options: Namespace) -> list[Team]:
    sizes, changes = options.team or [None], stage_configs(options)[1:]
    return check_sizes(probed(factory, sizes[0]), sizes[0], sizes[1:], changes=changes)


def default_algorithm(teams: list[Team]) -> str:
    """MADDPG-INA is the better with continuous actions, until its critics slow a large team."""
    is_discrete = all(role.actions.choices for role in teams[0].roles)
    is_large = max(len(team.agents) for team in teams) > SMALL_TEAM
    return "mappo" if is_discrete or is_large else "maddpg-ina"


def _resolve(flag: str, name: str | None) -> Any:
    try:
        return name and pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--{flag} {name} cannot be loaded: {error}.") from error
