"""A team's size: one number, or several, such as allies and enemies."""

from numbers import Real
from typing import Any

from rllib_ina.errors import InputError
from rllib_ina.spec.limits import check_team_size

Size = int | tuple[int, ...]


def whole(value: Any, name: str, least: int = 1) -> int:
    """`value` as an integer; 4e5 counts as one."""
    is_number: bool = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or value % 1 or value < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def read_size(value: Any, name: str = "The team's size") -> Size:
    """One of several numbers may be 0, but the first may not."""
    given = value if isinstance(value, list | tuple) and value else [value]
    parts = [whole(x, name, least=int(not axis)) for axis, x in enumerate(given)]
    check_team_size(max(parts), name)
    return size_from(parts)


def size_from(data: Any) -> Any:
    """The size that a list of numbers stands for, as in JSON. Anything else stays as it is."""
    if not isinstance(data, list):
        return data
    return data[0] if len(data) == 1 else tuple(data)


def numbers(size: Size) -> tuple[int, ...]:
    return size if isinstance(size, tuple) else (size,)


def shifted(size: Size, step: int, axis: int = 0) -> Size:
    return size_from([x + step * (at == axis) for at, x in enumerate(numbers(size))])


def label(size: Size) -> str:
    """As the command line spells it: 4, or 5x6."""
    return "x".join(map(str, numbers(size)))
