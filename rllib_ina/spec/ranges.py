"""The values that a setting may take."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

from rllib_ina.errors import InputError, nearest


class Range(NamedTuple):
    holds: Callable[[Any], bool]
    text: str
    options: tuple[Any, ...] = ()

    def check(self, name: str, value: Any) -> None:
        if not self.holds(value):
            hint = nearest(value, self.options)
            raise InputError(f"{name} must be {self.text}, not {value!r}.{hint}")


def number(low: float, high: float = math.inf, *, above: bool = False) -> Range:
    def holds(x: Any) -> bool:
        is_number = isinstance(x, Real) and not isinstance(x, bool) and abs(float(x)) < math.inf
        return is_number and low <= x <= high and not (above and x == low)

    bound = f"above {low}" if above else f"{low} or more"
    return Range(holds, f"a number, {bound}" + (f" and at most {high}" if high < math.inf else ""))


def count(low: int, high: float = math.inf) -> Range:
    text = f"a whole number, {low} or more" + (f" and at most {high:,}" if high < math.inf else "")
    return Range(lambda x: isinstance(x, Integral) and low <= int(x) <= high, text)


def one_of(*options: Any) -> Range:
    return Range(lambda x: x in options, f"one of {options}", options)


def optional(inner: Range, special: Any = None) -> Range:
    return Range(lambda x: x == special or inner.holds(x), f"{special!r} or {inner.text}")


def scheduled(inner: Range) -> Range:
    def holds(x: Any) -> bool:
        if not isinstance(x, list | tuple):
            return inner.holds(x)
        pairs = bool(x) and all(isinstance(p, list | tuple) and len(p) == 2 for p in x)
        numbers = pairs and all(number(0).holds(at) and inner.holds(value) for at, value in x)
        return numbers and sorted(x) == list(x)

    return Range(holds, f"{inner.text}, or a schedule [[steps, value], ...] in order")


def each(inner: Range, text: str, length: int | None = None) -> Range:
    def holds(x: Any) -> bool:
        is_list = isinstance(x, list | tuple) and len(x) == (length or len(x)) > 0
        return is_list and all(map(inner.holds, x))

    return Range(holds, text)


FLAG = one_of(False, True)
POSITIVE = number(0, above=True)
SHARE = number(0, 1, above=True)
RATE = scheduled(number(0))
