"""How Findling compiles with Numba, and how long that has taken."""

import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from numba import njit
from numba.core import event

from findling.runtime.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., object])

log = logging.getLogger(__name__)

# No "nnan" or "ninf": minus infinity marks impossible placements and must keep its meaning.
_FASTMATH = {"contract", "nsz"}
_OPTIONS = {"error_model": "numpy", "fastmath": _FASTMATH, "no_cfunc_wrapper": True}

_ONCE = "Compiling for this processor. This happens once, in under 30 s."
_EVERY_TIME = (
    "Compiling for this processor. This happens at every start, since both Findling's folder and "
    "the home folder are read-only. Set NUMBA_CACHE_DIR to a folder that can be written."
)


def kernel(function: Function) -> Function:
    """Compile a hot loop that runs without the GIL and is cached on disk."""
    return _cached(function, _OPTIONS)


def summing_kernel(function: Function) -> Function:
    """Compile a kernel that may add in any order, and so keep a sum in vectors."""
    return _cached(function, _OPTIONS | {"fastmath": _FASTMATH | {"reassoc"}})


def _cached(function: Function, options: Mapping[str, object]) -> Function:
    compiled = njit(nogil=True, **options)(function)
    try:
        compiled._cache = KernelCache(function)
    except RuntimeError:
        _timer.notice = _EVERY_TIME
    return cast(Function, compiled)


def subroutine(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """Compile a small function into the kernels that call it."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def compile_seconds() -> float:
    """Time that this process has spent compiling, which budgets leave out."""
    return _timer.seconds + (time.monotonic() - _timer.began if _timer.depth else 0)


class _CompileTimer(event.Listener):  # type: ignore[misc]
    """Adds up Numba's compile time. Numba reports no cache hits, and one thread at a time."""

    def __init__(self) -> None:
        self.seconds = self.began = 0.0
        self.depth = 0
        self.notice = _ONCE

    def on_start(self, compiling: Any) -> None:
        if self.depth:
            self.depth += 1
        elif compiling.data["dispatcher"].py_func.__module__.startswith("findling."):
            if not self.seconds:
                log.info(self.notice)
            self.began, self.depth = time.monotonic(), 1

    def on_end(self, compiling: Any) -> None:
        if self.depth == 1:
            self.seconds += time.monotonic() - self.began
        self.depth = max(self.depth - 1, 0)


_timer = _CompileTimer()
event.register("numba:compile", _timer)
