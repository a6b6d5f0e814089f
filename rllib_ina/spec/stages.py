"""When a team changes size."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

from rllib_ina.errors import InputError
from rllib_ina.spec.limits import check_team_size


class Stage(NamedTuple):
    """Change to `size` at a lifetime step count or a return per agent, whichever comes first.

    It is a tuple, so that Tune finds search spaces inside it.
    """

    size: int
    at_env_steps: int | None = None
    at_return: float | None = None

    def is_due(self, env_steps: int, recent_return: float) -> bool:
        by_steps = self.at_env_steps is not None and env_steps >= self.at_env_steps
        return by_steps or (self.at_return is not None and recent_return >= self.at_return)


def whole(value: Any, name: str, least: int = 1) -> int:
    """`value` as an integer; 4e5 counts as one."""
    is_number: bool = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or value % 1 or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def read_size(value: Any, name: str = "The team's size") -> int:
    check_team_size(size := whole(value, name), name)
    return size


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


def stages_reached(stages: Sequence[Stage], size: int, start: int) -> int:
    """How many leading stages a team of `size` is already at or past, if they begin at `start`."""
    for index, stage in enumerate(stages):
        if (size - stage.size) * (stage.size - start) < 0:
            return index
        if size == stage.size:
            return index + 1
        start = stage.size
    return len(stages)


def _stage(entry: Any) -> Stage:
    try:
        size, steps, at_return = Stage(**entry) if isinstance(entry, Mapping) else Stage(*entry)
    except TypeError:
        raise InputError(f"{entry!r} is no Stage(size=, at_env_steps=, at_return=).") from None
    if steps is None and at_return is None:
        raise InputError(f"Stage(size={size}) needs at_env_steps, at_return or both.")
    if not isinstance(at_return, Real | None):
        raise InputError(f"at_return must be a number, not {at_return!r}.")
    steps = None if steps is None else whole(steps, "at_env_steps", 0)
    return Stage(read_size(size, "A Stage's size"), steps, at_return)
