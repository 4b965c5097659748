"""The one pool of worker threads. Kernels release the GIL, so threads are enough."""

import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import chain, islice
from typing import TypeVar

from findling.errors import FindlingError

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORKER_NAME = "findling-worker"
_own = threading.local()


def thread_count() -> int:
    """`FINDLING_THREADS`, or else the cores that this process may use."""
    if text := os.environ.get("FINDLING_THREADS", "").strip():
        if not text.isdecimal() or int(text) < 1:
            raise FindlingError(f"The thread count is {text!r}. Give a whole number from 1 up.")
        return int(text)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def free_threads() -> int:
    """How many threads the caller's work may spread over: just its own, if it is a worker."""
    if threading.current_thread().name.startswith(_WORKER_NAME):
        return 1
    return getattr(_own, "threads", 0) or thread_count()


@contextmanager
def spreading_over(threads: int) -> Iterator[None]:
    """Set `free_threads` for a thread that belongs to some other pool."""
    _own.threads = threads
    try:
        yield
    finally:
        del _own.threads


def parallel_map(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """Like `map`, on the pool: in order, and never far ahead of the consumer.

    Called from a worker it runs in place, so nested loops neither deadlock nor oversubscribe.
    So does a lone item, which leaves the pool to the loops within its work.
    """
    threads = free_threads()
    if threads == 1:
        yield from map(work, items)
        return
    rest = iter(items)
    first = list(islice(rest, 2))
    if len(first) < 2:
        yield from map(work, first)
        return
    pool = _pool(threads, os.getpid())
    pending: deque[Future[Result]] = deque()
    try:
        for item in chain(first, rest):
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """The executor. A forked child needs its own, since it does not inherit the threads."""
    return ThreadPoolExecutor(threads, _WORKER_NAME)
