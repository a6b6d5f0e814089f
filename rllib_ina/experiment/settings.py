"""All in a config that learning depends on, as plain data for a run's record."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from pathlib import PurePath
from typing import Any

from rllib_ina.experiment.record import Row
from rllib_ina.spec.layout import blocks_at, show
from rllib_ina.spec.sizes import label
from rllib_ina.spec.team import Team

# Those of RLlib's own settings that change what is sampled or learned
RLLIB_SETTINGS = (
    "num_env_runners",
    "num_envs_per_env_runner",
    "rollout_fragment_length",
    "explore",
    "num_learners",
    "policies_to_train",
    "env_runner_cls",
    "learner_class",
    "learner_config_dict",
    "callbacks_class",
)
TEAM_SETTINGS = ("team_size", "growth_schedule", "size_key", "layout", "state_layout", "roles")


def settings_of(config: Any, teams: list[Team]) -> Row:
    """Layouts and roles are functions, so their results stand for them."""
    from ray.rllib.algorithms import AlgorithmConfig

    from rllib_ina.rllib.growth import factory_of

    added = vars(config).keys() - {*vars(AlgorithmConfig()), *TEAM_SETTINGS}
    names = [*sorted(x for x in added if not x.startswith(("_", "evaluation_"))), *RLLIB_SETTINGS]
    settings, factory = dict(_fields(config.settings())), factory_of(config)
    settings |= {name: getattr(config, name) for name in names if name not in settings}
    settings["size_key"] = factory.key
    for team in teams:
        state = factory.state_layout and show(blocks_at(factory.state_layout, team.size))
        name = f"layout_at_{label(team.size)}"
        settings.setdefault(name, _layout(team) + (f"; state: {state}" if state else ""))
    return plain(settings)


def plain(value: Any) -> Any:
    """`value` as JSON holds it. A class or function becomes its name."""
    return json.loads(json.dumps(value, default=_stand_in))


def _stand_in(value: Any) -> Any:
    if hasattr(value, "__qualname__"):
        return value.__qualname__
    if hasattr(value, "tolist"):
        return value.tolist()
    if is_dataclass(value):
        return dict(_fields(value))
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return str(value) if isinstance(value, PurePath) else type(value).__name__


def _fields(settings: Any) -> Iterator[tuple[str, Any]]:
    for name in (field.name for field in fields(settings)):
        value = getattr(settings, name)
        yield from _fields(value) if is_dataclass(value) else [(name, value)]


def _layout(team: Team) -> str:
    return "; ".join(f"{len(role.agents)} {role.name}: {show(role.blocks)}" for role in team.roles)
