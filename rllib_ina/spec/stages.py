"""When a team changes size, or its environment changes."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from rllib_ina.errors import InputError
from rllib_ina.spec.sizes import Size, numbers, read_size, whole


class Stage(NamedTuple):
    """Change to `size` at a lifetime step count or a return per agent, whichever comes first.

    `env_config` has arguments of the environment that change too, and then stay changed.
    It is a tuple, so that Tune finds search spaces inside it.
    """

    size: Size | None = None
    at_env_steps: int | None = None
    at_return: float | None = None
    env_config: Mapping[str, Any] | None = None

    def is_due(self, env_steps: int, recent_return: float) -> bool:
        by_steps = self.at_env_steps is not None and env_steps >= self.at_env_steps
        return by_steps or (self.at_return is not None and recent_return >= self.at_return)


def read_schedule(schedule: Any) -> list[Stage]:
    """The stages of a schedule, whose entries may also be dicts or (size, steps) pairs."""
    if not isinstance(schedule, Sequence | None) or isinstance(schedule, str):
        raise InputError(f"A growth schedule is a list of Stage, not {schedule!r}.")
    stages = [_stage(entry) for entry in schedule or ()]
    steps = [stage.at_env_steps for stage in stages if stage.at_env_steps is not None]
    if steps != sorted(set(steps)):
        raise InputError(
            f"The growth schedule is out of order: at_env_steps runs {steps}. "
            "It counts lifetime steps, so each stage needs more than the one before."
        )
    return stages


def read_changes(env_config: Any) -> dict[str, Any]:
    if not isinstance(env_config, Mapping | None):
        raise InputError(f"A stage's env_config is a dict of arguments, not {env_config!r}.")
    return dict(env_config or {})


def stages_reached(
    stages: Sequence[Stage], size: Size, start: Size, changed: Mapping[str, Any]
) -> int:
    """How many leading stages a team of `size` is already at or past, if they begin at `start`.

    `changed` has the environment's arguments that stages have changed so far.
    """
    reached = 0
    changes: dict[str, Any] = {}
    for index, stage in enumerate(stages):
        changes |= stage.env_config or {}
        goal = stage.size or start
        ways = zip(numbers(size), numbers(goal), numbers(start), strict=True)
        is_past = all((now - aim) * (aim - before) >= 0 for now, aim, before in ways)
        is_passed = is_past and changes.items() <= changed.items() and reached == index
        if size == goal and changes == changed and (changed or is_passed):
            return index + 1
        reached, start = reached + is_passed, goal
    return reached


def _stage(entry: Any) -> Stage:
    try:
        size, steps, at_return, changes = (
            Stage(**entry) if isinstance(entry, Mapping) else Stage(*entry)
        )
    except TypeError:
        raise InputError(
            f"{entry!r} is no Stage(size=, at_env_steps=, at_return=, env_config=)."
        ) from None
    if steps is None and at_return is None:
        raise InputError(f"Stage(size={size}) needs at_env_steps, at_return or both.")
    if size is None and not changes:
        raise InputError("A Stage needs size, env_config or both.")
    if not isinstance(at_return, Real | None):
        raise InputError(f"at_return must be a number, not {at_return!r}.")
    steps = None if steps is None else whole(steps, "at_env_steps", 0)
    size = None if size is None else read_size(size, "A Stage's size")
    return Stage(size, steps, at_return, read_changes(changes) or None)
