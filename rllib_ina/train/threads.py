"""Process settings that small, repeated tensor work needs to run at full speed."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


@contextmanager
def tuned_torch(threads: int) -> Iterator[None]:
    """Use only the cores that were asked for, and skip the denormals that Adam's moments reach."""
    _keep_freed_memory()
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)
    try:
        with unfilled_memory():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)


@contextmanager
def unfilled_memory() -> Iterator[None]:
    """RLlib's seeding makes torch fill every new tensor with NaN, which is slow and uses memory."""
    before = torch._C._get_deterministic_fill_uninitialized_memory()
    torch._C._set_deterministic_fill_uninitialized_memory(False)
    try:
        yield
    finally:
        torch._C._set_deterministic_fill_uninitialized_memory(before)


@cache
def _keep_freed_memory() -> None:
    """glibc would return each update's buffers to the system, and fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 << 20)
        mallopt(M_TRIM_THRESHOLD, 512 << 20)
