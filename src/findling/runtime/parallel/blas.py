"""Keeping NumPy's BLAS from starting threads beside ours, in a program that is not ours.

Our pool divides the work. More BLAS threads would also change the order of sums.
"""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack
from functools import cache, lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController


class _BlasLimit(ContextDecorator):
    """Limits BLAS to one thread. That affects the process, so the last caller to leave lifts it."""

    def __init__(self) -> None:
        self._callers, self._lock, self._limit = 0, threading.Lock(), ExitStack()
        self._modules = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers or self._modules != len(sys.modules):
                self._modules = len(sys.modules)
                _limiting_thread(os.getpid()).submit(self._impose).result()
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                _limiting_thread(os.getpid()).submit(self._limit.close).result()

    def _impose(self) -> None:
        self._limit.enter_context(_controller(self._modules).limit(limits=1, user_api="blas"))


@lru_cache(maxsize=1)
def _controller(module_count: int) -> Any:
    """The loaded libraries. Finding them is slow, so it is repeated only after an import."""
    return ThreadpoolController()


@cache
def _limiting_thread(process: int) -> ThreadPoolExecutor:
    """The thread that sets the limit, since no other may lift it. A fork needs its own."""
    return ThreadPoolExecutor(1, "findling-blas")


one_blas_thread = _BlasLimit()
