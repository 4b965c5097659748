"""Keeping NumPy's BLAS from starting threads beside ours, in a program that is not ours."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack
from functools import cache, cached_property
from typing import Any

from threadpoolctl import ThreadpoolController


class _OneThread(ContextDecorator):
    """The count belongs to the whole process, so the last caller to leave puts it back."""

    def __init__(self) -> None:
        self._callers, self._turn, self._limit = 0, threading.Lock(), ExitStack()

    @cached_property
    def _controller(self) -> Any:
        return ThreadpoolController()  # Looking for the libraries is too slow for every picture.

    def __enter__(self) -> None:
        with self._turn:
            if not self._callers:
                _keeper(os.getpid()).submit(self._impose).result()
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._turn:
            self._callers -= 1
            if not self._callers:
                _keeper(os.getpid()).submit(self._limit.close).result()

    def _impose(self) -> None:
        self._limit.enter_context(self._controller.limit(limits=1, user_api="blas"))


@cache
def _keeper(process: int) -> ThreadPoolExecutor:
    """threadpoolctl lets only the thread that set a limit lift it. A fork needs its own."""
    return ThreadPoolExecutor(1, "findling-blas")


one_blas_thread = _OneThread()
