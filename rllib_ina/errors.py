"""Errors whose message is meant for the user: it names the cause and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A setting, environment or checkpoint cannot be used as it is."""


def nearest(name: object, known: Iterable[object]) -> str:
    """A hint to end a message with, or nothing if no known name is close."""
    matches = get_close_matches(str(name), [str(k) for k in known], n=1, cutoff=0.5)
    return f" Did you mean {matches[0]!r}?" if matches else ""
