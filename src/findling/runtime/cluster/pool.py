"""A pool of Dask workers. Only `pool.open_pool` imports this, since Dask is an extra."""

import logging
import pickle
import re
import time
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, suppress
from typing import Any

from distributed import KilledWorker
from distributed.client import ClosedClientError

from findling.errors import FindlingError
from findling.runtime.cluster import worker
from findling.runtime.cluster.client import open_client
from findling.runtime.parallel.local import Item, Output, Pool, Result, Task
from findling.runtime.parallel.threads import parallel_map

log = logging.getLogger(__name__)

_SCHEDULER_SECONDS, _WORKER_SECONDS = 10.0, 30.0  # To wait for one.
_POLL_SECONDS = 2.0
_TASKS_PER_THREAD = 3
_MAX_PENDING_BYTES = 256e6
_SEND_ATTEMPTS = 3
_SHARED_NAME = re.compile(r"findling/(?P<client>.+)/\w+")
_CONNECTION_ERRORS = (OSError, CancelledError, ClosedClientError)


@contextmanager
def connect(address: str) -> Iterator["Cluster"]:
    with (
        open_client(address, _SCHEDULER_SECONDS) as client,
        closing(Cluster(client, address)) as cluster,
    ):
        yield cluster


class Cluster(Pool):
    """A pool of Dask workers. A lost worker's tasks run again, so results do not depend on it."""

    is_remote = True

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._shared_names: dict[int, str] = {}
        self._shared: list[object] = []  # While they live, nothing else gets their `id`.
        self._threads, self._next_poll = 0, 0.0
        with self._connected():
            self._poll_workers()
            self._check_versions()
            self._drop_orphans()

    def share(self, thing: object) -> None:
        if id(thing) not in self._shared_names:
            self._shared_names[id(thing)] = self._send(thing)
            self._shared.append(thing)

    def relay(
        self,
        items: Iterable[Item],
        pre: Callable[[Item], Task],
        work: Callable[[Task], Output],
        post: Callable[[Item, Output], Result],
        alone: bool = False,
    ) -> Generator[Result, None, None]:
        name = self._send(work)
        try:
            with closing(self._outputs(items, pre, name, alone)) as answers:
                yield from (map if alone else parallel_map)(lambda pair: post(*pair), answers)
        finally:
            self._drop(name)

    def close(self) -> None:
        for name in self._shared_names.values():
            self._drop(name)

    def _outputs(
        self, items: Iterable[Item], pre: Callable[[Item], object], work: str, alone: bool
    ) -> Generator[tuple[Item, Any], None, None]:
        """Each item with its output. Dask forgets a task, done or not, once its future is gone."""
        pending: deque[tuple[Item, Any]] = deque()
        for item in items:
            task = worker.pack(pre(item), self._shared_names)
            with self._connected():
                call = worker.run, worker.VERSIONS, work, task, alone
                pending.append((item, self._client.submit(*call, pure=False)))
            max_pending = min(_TASKS_PER_THREAD * self._threads, _MAX_PENDING_BYTES / len(task))
            while len(pending) > max_pending:
                yield self._output(*pending.popleft())
        while pending:
            yield self._output(*pending.popleft())

    def _output(self, item: Item, future: Any) -> tuple[Item, Any]:
        with self._connected():
            try:
                reply: worker.TaskReply = pickle.loads(self._wait_for(future))
            except (FindlingError, *_CONNECTION_ERRORS):
                raise
            except Exception as error:
                self._check_versions()  # One that joined late may lack `worker.run`.
                if isinstance(error, KilledWorker):
                    raise FindlingError(
                        f"Workers of {self._address} keep dying on one task, perhaps for lack of "
                        "memory. See their logs, and give them more with --memory-limit."
                    ) from error
                raise
        for warning in reply.warnings:
            log.warning("%s", warning)
        if reply.error:
            raise reply.error
        return item, reply.output

    def _wait_for(self, future: Any) -> Any:
        """The future's result. It polls, since even a ready one is lost with the last worker."""
        timeout = _POLL_SECONDS
        while True:
            self._poll_workers()
            with suppress(TimeoutError):
                return future.result(timeout)
            if future.done():  # Its download needs longer.
                timeout *= 2

    def _poll_workers(self) -> None:
        """Count the workers' threads now and then. While there are none, wait."""
        if (began := time.monotonic()) < self._next_poll:
            return
        if not (workers := self._client.nthreads()):
            log.info("Waiting for a worker to join %s.", self._address)
        while not workers:
            if time.monotonic() - began > _WORKER_SECONDS:
                raise FindlingError(
                    f"The scheduler at {self._address} has no workers. Start some with "
                    f"`dask worker {self._address}`."
                )
            time.sleep(0.1)
            workers = self._client.nthreads()
        self._threads = sum(workers.values())
        self._next_poll = time.monotonic() + _POLL_SECONDS

    def _check_versions(self) -> None:
        """Compare versions by the standard library alone, since a peer may lack Findling."""
        for program, probe in worker.PROBES.items():
            ours = worker.VERSIONS[program]
            answers = self._client.run(*probe, on_error="return")
            versions = {f"The worker at {address}": answer for address, answer in answers.items()}
            try:
                own = self._client.run_on_scheduler(*probe)
            except ImportError as error:
                own = error
            for who, theirs in (versions | {f"The scheduler at {self._address}": own}).items():
                if theirs != ours and not isinstance(theirs, OSError):  # That one has left.
                    known = theirs if isinstance(theirs, str) else None
                    raise worker.other_version(who, program, known, ours)

    def _send(self, thing: object) -> str:
        name = f"findling/{self._client.id}/{uuid.uuid4().hex}"
        plugin = worker.as_plugin(worker.pack(thing, self._shared_names))
        with self._connected():
            for _ in range(_SEND_ATTEMPTS - 1):
                with suppress(OSError):  # A worker died meanwhile.
                    self._client.register_plugin(plugin, name)
                    return name
            self._client.register_plugin(plugin, name)
        return name

    def _drop(self, name: str) -> None:
        with suppress(FindlingError, ValueError), self._connected():  # It may be gone already.
            self._client.unregister_worker_plugin(name)

    def _drop_orphans(self) -> None:
        """Drop the shared objects of runs that were killed."""
        names, clients = self._client.run_on_scheduler(
            lambda dask_scheduler: ([*dask_scheduler.worker_plugins], [*dask_scheduler.clients])
        )
        for name in names:
            if (shared := _SHARED_NAME.fullmatch(name)) and shared["client"] not in clients:
                self._drop(name)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise ClosedClientError
            yield
        except _CONNECTION_ERRORS as error:
            raise FindlingError(
                f"The connection to the cluster at {self._address} broke. Check that its "
                "scheduler is running, and try again."
            ) from error
