"""What the benchmarks share. Import it first: it keeps to one thread, and Ray to loopback."""

import os

os.environ.update(
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    TORCHINDUCTOR_COMPILE_THREADS="1",
    RAY_USAGE_STATS_ENABLED="0",
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
    RAY_ADDRESS="local",
    SDL_VIDEODRIVER="dummy",
)

import gc
import time
from collections.abc import Callable
from itertools import pairwise
from statistics import median
from typing import Any

from rllib_ina.cli.process import keep_freed_memory

keep_freed_memory()  # as the command line does


def cpu_seconds(
    work: Callable[[], Any], seconds: float, clock: Callable[[], float] = time.process_time
) -> float:
    """The median time of a call, after one to warm up. Work on a GPU needs a wall `clock`."""
    work()
    times = [clock()]
    while times[-1] - times[0] < seconds:
        work()
        times.append(clock())
    return median(after - before for before, after in pairwise(times))


def seconds_per_update(algorithm: Any) -> float:
    """The CPU time of one `train()`, for each update that it makes."""
    progress = algorithm.learner_group._learner.trainer.progress
    updates, start = progress.updates, time.process_time()
    algorithm.train()
    return (time.process_time() - start) / (progress.updates - updates)


def fill_replay(algorithm: Any) -> None:
    """Repeat what the first iterations stored until replay is full, and warm up."""
    replay = algorithm.local_replay_buffer
    while len(replay) < min(500, replay.capacity):
        algorithm.train()
    rows = replay.unpack({kind: x[: len(replay)].clone() for kind, x in replay.storage.items()})
    while len(replay) < replay.capacity:
        replay.add(rows)
    algorithm.train()  # compiles
    gc.collect()
    gc.freeze()  # as the peers do


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
