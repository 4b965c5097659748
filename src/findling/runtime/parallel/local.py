"""The pool of this machine's threads, whose interface a cluster shares."""

from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

from findling.runtime.parallel.threads import parallel_map

Item = TypeVar("Item")
Task = TypeVar("Task")
Output = TypeVar("Output")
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
        self, work: Callable[[Task], Output], tasks: Iterable[Task]
    ) -> Generator[Output, None, None]:
        """The results in order, computed never far ahead of the consumer."""
        return self.relay(tasks, lambda task: task, work, lambda _, output: output)

    def relay(
        self,
        items: Iterable[Item],
        pre: Callable[[Item], Task],
        work: Callable[[Task], Output],
        post: Callable[[Item, Output], Result],
        alone: bool = False,
    ) -> Generator[Result, None, None]:
        """Like `map`, with steps `pre` and `post` around each task that stay on this machine.

        With `alone`, a machine takes one task at a time, and gives it all its threads.
        """
        each = map if alone else parallel_map
        yield from each(lambda item: post(item, work(pre(item))), items)


LOCAL = Pool()
