"""Waits on code that is not ours: an environment's step, or a Ray process.

A wait is the one place where training can be cut short and lose nothing, and the one place where
it can hang. So a long wait is reported with its cause, and a stop takes effect inside one.
"""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

PATIENCE = 30.0  # seconds

logger = logging.getLogger("rllib_ina")
stop_requested = threading.Event()
_shields: list[None] = []
_waits: dict[int, tuple[float, str]] = {}  # by thread: since when, and for what


class Stopped(KeyboardInterrupt):
    """A stop ended a wait. The algorithm is as it was before that wait, and can be saved."""


class waiting:
    """`with waiting("the environment's step"):` marks a wait."""

    def __init__(self, cause: str) -> None:
        self.cause = cause

    def __enter__(self) -> None:
        _start_reporter()
        if stop_requested.is_set() and not _shields:
            raise Stopped
        _waits[threading.get_ident()] = time.monotonic(), self.cause

    def __exit__(self, kind: Any, *error: Any) -> None:
        _waits.pop(threading.get_ident(), None)
        if kind is KeyboardInterrupt and stop_requested.is_set():  # Ray replaces the exception
            raise Stopped from None


@contextmanager
def uninterrupted() -> Iterator[None]:
    """For a change that must not be left half done. A stop waits for the next wait after it."""
    _shields.append(None)
    try:
        yield
    finally:
        _shields.pop()


def request_stop() -> None:
    """For a signal handler. Raises `Stopped` in this thread's wait, or else in the next wait."""
    stop_requested.set()
    if not _shields and threading.get_ident() in _waits:
        del _waits[threading.get_ident()]
        raise Stopped


@cache
def _start_reporter() -> None:
    threading.Thread(target=_report, name="rllib-ina waits", daemon=True).start()


def _report() -> None:
    reported: set[str] = set()
    while True:
        time.sleep(1)
        for since, cause in list(_waits.values()):
            if (waited := time.monotonic() - since) > PATIENCE and cause not in reported:
                reported.add(cause)
                logger.warning("rllib-ina has waited %.0f s for %s.", waited, cause)
