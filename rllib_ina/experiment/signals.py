"""Turning Ctrl-C and SIGTERM into a stop that leaves the algorithm fit to be saved."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rllib_ina import waiting

ECHO = 1.0  # seconds within which a second Ctrl-C is a copy of the first, sent on by a launcher


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """The first signal requests a stop. Only a further Ctrl-C interrupts the save that follows."""
    first: float | None = None

    def handle(number: int, frame: object) -> None:
        nonlocal first
        if first is None:
            first = time.monotonic()
            waiting.request_stop()
        elif number == signal.SIGINT and time.monotonic() - first > ECHO:
            raise KeyboardInterrupt

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    usual = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in usual.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        waiting.stop_requested.clear()
