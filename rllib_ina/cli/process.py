"""Settings for the whole process, which a command may make and a library may not."""

import ctypes
import gc
import logging
import os
import platform
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
KEPT_BYTES, LARGEST_BLOCK = 512 << 20, 32 << 20


def configure(address: str | None = None) -> None:
    """Call this before Ray is imported, which reads its variables then."""
    _find_users_files()
    keep_freed_memory()
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    # Join a cluster only when asked to, and keep a Ray of our own on loopback.
    if (address or os.environ.setdefault("RAY_ADDRESS", "local")) == "local":
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    gc.set_threshold(100_000)  # Python's 700 spends a fifth of torch's and Ray's imports collecting


def quieten_tune() -> None:
    """A comparison shows its own progress and errors."""
    os.environ["RAY_AIR_NEW_OUTPUT"] = "0"  # the new output prints tables even at verbose=0
    os.environ["TUNE_DISABLE_AUTO_CALLBACK_LOGGERS"] = "1"  # each run keeps its own logs
    os.environ["TUNE_DISABLE_SIGINT_HANDLER"] = "1"  # Tune's would wait for the running trials
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)


def _find_users_files() -> None:
    """Let "module:callable" name a file in this folder, here and in a local Ray's workers."""
    sys.path.append(os.getcwd())
    paths = dict.fromkeys([*os.environ.get("PYTHONPATH", "").split(os.pathsep), os.getcwd()])
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def keep_freed_memory() -> None:
    """glibc would return each update's buffers to the system, and fault them in again."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    for variable, option, value in (
        ("MALLOC_MMAP_THRESHOLD_", M_MMAP_THRESHOLD, LARGEST_BLOCK),
        ("MALLOC_TRIM_THRESHOLD_", M_TRIM_THRESHOLD, KEPT_BYTES),
    ):
        if variable not in os.environ:
            os.environ[variable] = str(value)  # for Ray's workers
            mallopt(option, value)
