"""Where work runs: on this machine's threads, or on the workers of a cluster."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TypeVar

from findling.errors import FindlingError
from findling.runtime.parallel.threads import parallel_map

Item = TypeVar("Item")
Task = TypeVar("Task")
Answer = TypeVar("Answer")
Result = TypeVar("Result")


class Pool:
    """This machine's threads. `runtime.cluster.pool.Cluster` does the same on other machines.

    There, work and tasks are pickled, and any `Path` in them is taken for a file that the worker
    must be able to read.
    """

    is_remote = False

    def share(self, thing: object) -> None:
        """Say that `thing` is, or is part of, the work of several calls. It is then sent once."""

    def map(
        self, work: Callable[[Task], Answer], tasks: Iterable[Task]
    ) -> Generator[Answer, None, None]:
        """In order, and never far ahead of the consumer."""
        return self.relay(tasks, lambda task: task, work, lambda _, answer: answer)

    def relay(
        self,
        items: Iterable[Item],
        brief: Callable[[Item], Task],
        work: Callable[[Task], Answer],
        finish: Callable[[Item, Answer], Result],
        alone: bool = False,
    ) -> Generator[Result, None, None]:
        """Like `map`, where each item's first and last step must be taken on this machine.

        With `alone`, a machine takes one task at a time, and gives it all its threads.
        """
        each = map if alone else parallel_map
        yield from each(lambda item: finish(item, work(brief(item))), items)


LOCAL = Pool()


@contextmanager
def open_pool(address: str | None) -> Iterator[Pool]:
    """The cluster of the Dask scheduler at `address`, or else this machine."""
    if address is None:
        yield LOCAL
        return
    if find_spec("distributed") is None:
        raise FindlingError("A cluster needs Dask. Run: pip install 'findling[cluster]'")
    from findling.runtime.cluster.pool import connect

    with connect(address) as cluster:
        yield cluster
