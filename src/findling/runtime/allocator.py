"""Steering when the allocator hands freed memory back to the system."""

import ctypes
import sys
from functools import cache

import numpy as np

_JUST_UNDER_THE_LIMIT = 31 << 20


@cache
def keep_freed_memory() -> None:
    """Spare a search the page faults of arrays that it makes and drops for every scale.

    glibc keeps up to twice the largest block that it has seen freed, if that is under 32 MiB: see
    M_MMAP_THRESHOLD in mallopt(3). This block is never touched, so elsewhere it costs nothing.
    """
    np.empty(_JUST_UNDER_THE_LIMIT, np.uint8)


def release_freed_memory() -> None:
    """Hand back the gaps in glibc's heap, which grow for as long as a cache turns over."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
