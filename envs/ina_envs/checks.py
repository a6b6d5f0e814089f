"""Checks on the arguments that users give to an environment."""

from collections.abc import Sequence
from numbers import Integral


def check_integer(name: str, value: object, minimum: int, maximum: int | None = None) -> int:
    """Return `value` as an int, if it is an integer within the bounds."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    number = int(value)
    if number < minimum or (maximum is not None and number > maximum):
        bounds = f"at least {minimum}" if maximum is None else f"from {minimum} to {maximum}"
        raise ValueError(f"{name} must be {bounds}, not {number}")
    return number


def check_choice(name: str, value: object, choices: Sequence[object]) -> None:
    """Refuse a `value` that is not among the choices."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}")
