"""What the benchmarks share. Import it first: it keeps to one thread, and Ray to loopback."""

import os

os.environ.update(
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    TORCHINDUCTOR_COMPILE_THREADS="1",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    SDL_VIDEODRIVER="dummy",
)

import gc
import time
from collections.abc import Callable
from typing import Any


def cpu_seconds(work: Callable[[], Any], seconds: float) -> float:
    """The CPU time of one call, after one to warm up."""
    work()
    calls, start = 0, time.process_time()
    while (spent := time.process_time() - start) < seconds or not calls:
        work()
        calls += 1
    return spent / calls


def seconds_per_update(algorithm: Any, seconds: float) -> float:
    """The CPU time of `train()` for each update that it makes, once it has compiled."""
    counts = []

    def iterate() -> None:
        counts.append(algorithm.train()["learners"]["__all_modules__"]["num_updates_lifetime"])

    while not counts or not counts[-1]:
        iterate()
    gc.collect()
    gc.freeze()  # as the peers do
    return cpu_seconds(iterate, seconds) / (counts[-1] - counts[-2])


def fill_replay(algorithm: Any) -> None:
    """Repeat what the first iterations stored until replay is full."""
    replay = algorithm.local_replay_buffer
    while len(replay) < min(500, replay.capacity):
        algorithm.train()
    rows = replay.unpack({kind: x[: len(replay)].clone() for kind, x in replay.storage.items()})
    while len(replay) < replay.capacity:
        replay.add(rows)


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
