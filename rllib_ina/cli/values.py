"""Values as people type them on a command line."""

import ast
import re
from argparse import ArgumentTypeError
from typing import Any

MULTIPLES = {"": 1, "k": 1_000, "m": 1_000_000}
WORDS = {
    **dict.fromkeys(("true", "yes", "on"), True),
    **dict.fromkeys(("false", "no", "off"), False),
    **dict.fromkeys(("none", "null")),
}


def count_or_zero(text: str) -> int:
    """200000, 200_000, 2e5 or 200k."""
    match = re.fullmatch(r"(\d[\d_]*\.?\d*(?:e\+?\d\d?)?)([km]?)", text.strip().lower())
    number = round(float(match[1]) * MULTIPLES[match[2]], 6) if match else 0.5
    if number % 1:
        raise ArgumentTypeError(f"{text!r} is not a whole number such as 4, 200000 or 200k")
    return int(number)


def count(text: str) -> int:
    if not (number := count_or_zero(text)):
        raise ArgumentTypeError("must be 1 or more")
    return number


def counts(text: str) -> list[int]:
    return [count(part) for part in _stages(text)]


def size(text: str) -> int | tuple[int, ...]:
    """4, or 5x6."""
    first, *others = re.split(r"[x×]", text.lower())
    return (count(first), *map(count_or_zero, others)) if others else count(first)


def sizes(text: str) -> list[int | tuple[int, ...]]:
    return [size(part) for part in _stages(re.sub(r"\s*([xX×])\s*", r"\1", text))]


def size_key(text: str) -> str | tuple[str, ...]:
    first, *others = (key.strip() for key in text.strip(" ,").split(","))
    return (first, *others) if others else first


def stage_assignment(text: str) -> tuple[int, str, Any]:
    stage, colon, rest = text.partition(":")
    if not (colon and stage.strip().isdecimal()):
        raise ArgumentTypeError(f"{text!r} is not STAGE:KEY=VALUE, such as 2:width=15")
    return int(stage), *assignment(rest)


def role_assignment(text: str) -> tuple[str, str]:
    role, _, player = (part.strip() for part in text.partition("="))
    if not (role and player):
        raise ArgumentTypeError(f"{text!r} is not ROLE=PLAYER, such as prey=my_task:flee")
    return role, player


def _stages(text: str) -> list[str]:
    parts = re.split(r"\s*,\s*|\s+", text.strip(" ,"))
    if any(re.fullmatch(r"0\d+", part) for part in parts):
        raise ArgumentTypeError(f"commas separate the stages: write 200000 or 200k, not {text!r}")
    return parts


def assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE, where the value is a Python literal, one of `WORDS`, or else text."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    if value.lower() in WORDS and key != "sharing":  # whose "none" is a word of its own
        return key, WORDS[value.lower()]
    try:
        return key, value.lower() if value.lower() in WORDS else ast.literal_eval(value)
    except ValueError, SyntaxError:
        return key, value
