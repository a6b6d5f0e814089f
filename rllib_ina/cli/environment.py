"""The environment that a command's options describe."""

import pkgutil
from argparse import Namespace
from typing import Any

from rllib_ina.env.factory import EnvFactory
from rllib_ina.errors import InputError
from rllib_ina.spec.sizes import read_size
from rllib_ina.spec.team import Team


def environment_from(options: Namespace) -> dict[str, Any]:
    """The arguments of an `EnvFactory`."""
    return {
        "env": options.env,
        "env_config": dict(options.env_arg),
        "size_key": options.size_key,
        "layout": _resolve("layout", options.layout),
        "roles": _resolve("roles", options.roles),
    }


def factory_from(options: Namespace) -> EnvFactory:
    """For a command whose --team lists sizes."""
    for size in options.team or ():
        read_size(size)
    return EnvFactory(**environment_from(options))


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


def default_algorithm(team: Team) -> str:
    return "mappo" if all(role.actions.choices for role in team.roles) else "maddpg-ina"


def _resolve(flag: str, name: str | None) -> Any:
    try:
        return name and pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--{flag} {name} cannot be loaded: {error}.") from error
