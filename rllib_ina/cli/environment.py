"""The environment that a command's options describe."""

import pkgutil
from argparse import Namespace
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rllib_ina.cli.folder import RunFolder
from rllib_ina.env.factory import EnvFactory
from rllib_ina.errors import InputError
from rllib_ina.spec.team import Team

if TYPE_CHECKING:
    from rllib_ina.inference.trained import TrainedTeam


def factory_from(options: Namespace) -> EnvFactory:
    layout, roles = (_resolve(flag, getattr(options, flag)) for flag in ("layout", "roles"))
    return EnvFactory(options.env, dict(options.env_arg), options.size_key, layout, roles)


def default_algorithm(team: Team) -> str:
    return "team-dqn" if all(role.actions.choices for role in team.roles) else "maddpg-ina"


def checkpoint_in(path: Path) -> Path:
    """A run's folder stands for its last team."""
    path = path.expanduser()
    return (RunFolder(path).last_checkpoint() if RunFolder(path).exists() else None) or path


def load_with_factory(options: Namespace) -> tuple["TrainedTeam", EnvFactory, int | None]:
    """The saved team, the environment that it trained on, and the size to play. Options win."""
    from rllib_ina.inference.trained import load_team

    trained = load_team(checkpoint_in(options.checkpoint))
    origin, given = trained.origin, factory_from(options)
    for key, flag in {"env": "--env", "env_config": "--env-arg", "size_key": "--size-key"}.items():
        if key not in origin and not getattr(given, key):
            raise InputError(
                f"{options.checkpoint} lacks its {key}, which was not plain data. Give {flag}."
            )
    source = replace(
        given,
        env=given.env or origin["env"],
        env_config={**origin.get("env_config", {}), **given.env_config},
        size_key=given.size_key or origin["size_key"],
    )
    return trained, source, options.team or origin["size"]


def _resolve(flag: str, name: str | None) -> Any:
    try:
        return name and pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"--{flag} {name} cannot be loaded: {error}.") from error
