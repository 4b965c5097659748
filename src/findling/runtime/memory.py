"""Keeping the allocator from handing back memory that is wanted again at once."""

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
