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
from findling.runtime.parallel.pool import Answer, Item, Pool, Result, Task
from findling.runtime.parallel.threads import parallel_map

log = logging.getLogger(__name__)

_SCHEDULER_SECONDS, _WORKER_SECONDS = 10.0, 30.0  # To wait for one.
_ROLL_CALL_SECONDS = 2.0
_TASKS_A_THREAD = 3
_MAX_BYTES_UNDER_WAY = 256e6
_DELIVERIES = 3
_PARCEL = re.compile(r"findling/(?P<client>.+)/\w+")
_CUT_OFF = (OSError, CancelledError, ClosedClientError)


@contextmanager
def connect(address: str) -> Iterator["Cluster"]:
    with (
        open_client(address, _SCHEDULER_SECONDS) as client,
        closing(Cluster(client, address)) as cluster,
    ):
        yield cluster


class Cluster(Pool):
    """Dask runs the tasks of a lost worker again, so the answers do not depend on who stays."""

    is_remote = True

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._parcels: dict[int, str] = {}
        self._shared: list[object] = []  # While they live, nothing else gets their `id`.
        self._threads, self._next_roll_call = 0, 0.0
        with self._in_touch():
            self._call_roll()
            self._check_versions()
            self._drop_orphans()

    def share(self, thing: object) -> None:
        if id(thing) not in self._parcels:
            self._parcels[id(thing)] = self._deliver(thing)
            self._shared.append(thing)

    def relay(
        self,
        items: Iterable[Item],
        brief: Callable[[Item], Task],
        work: Callable[[Task], Answer],
        finish: Callable[[Item, Answer], Result],
        alone: bool = False,
    ) -> Generator[Result, None, None]:
        name = self._deliver(work)
        try:
            with closing(self._answers(items, brief, name, alone)) as answers:
                yield from (map if alone else parallel_map)(lambda pair: finish(*pair), answers)
        finally:
            self._drop(name)

    def close(self) -> None:
        for name in self._parcels.values():
            self._drop(name)

    def _answers(
        self, items: Iterable[Item], brief: Callable[[Item], object], work: str, alone: bool
    ) -> Generator[tuple[Item, Any], None, None]:
        """Dask forgets a task, done or not, when its future is gone."""
        pending: deque[tuple[Item, Any]] = deque()
        for item in items:
            task = worker.pack(brief(item), self._parcels)
            with self._in_touch():
                errand = worker.run, worker.VERSIONS, work, task, alone
                pending.append((item, self._client.submit(*errand, pure=False)))
            room = min(_TASKS_A_THREAD * self._threads, _MAX_BYTES_UNDER_WAY / len(task))
            while len(pending) > room:
                yield self._answer(*pending.popleft())
        while pending:
            yield self._answer(*pending.popleft())

    def _answer(self, item: Item, future: Any) -> tuple[Item, Any]:
        with self._in_touch():
            try:
                reply: worker.Reply = pickle.loads(self._wait_for(future))
            except (FindlingError, *_CUT_OFF):
                raise
            except Exception as error:
                self._check_versions()  # One that joined late may not know what an errand is.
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
        return item, reply.answer

    def _wait_for(self, future: Any) -> Any:
        """In spells, since even an answer that is ready may be lost with the last worker."""
        spell = _ROLL_CALL_SECONDS
        while True:
            self._call_roll()
            with suppress(TimeoutError):
                return future.result(spell)
            if future.done():  # Its download needs longer.
                spell *= 2

    def _call_roll(self) -> None:
        """Count the workers' threads now and then. While there are none, wait."""
        if (began := time.monotonic()) < self._next_roll_call:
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
        self._next_roll_call = time.monotonic() + _ROLL_CALL_SECONDS

    def _check_versions(self) -> None:
        """By the standard library alone, since they may have any Findling, or none."""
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

    def _deliver(self, thing: object) -> str:
        name = f"findling/{self._client.id}/{uuid.uuid4().hex}"
        parcel = worker.parcel(worker.pack(thing, self._parcels))
        with self._in_touch():
            for _ in range(_DELIVERIES - 1):
                with suppress(OSError):  # A worker died meanwhile.
                    self._client.register_plugin(parcel, name)
                    return name
            self._client.register_plugin(parcel, name)
        return name

    def _drop(self, name: str) -> None:
        with suppress(FindlingError, ValueError), self._in_touch():  # It may be gone already.
            self._client.unregister_worker_plugin(name)

    def _drop_orphans(self) -> None:
        """The parcels of runs that were killed."""
        names, clients = self._client.run_on_scheduler(
            lambda dask_scheduler: ([*dask_scheduler.worker_plugins], [*dask_scheduler.clients])
        )
        for name in names:
            if (parcel := _PARCEL.fullmatch(name)) and parcel["client"] not in clients:
                self._drop(name)

    @contextmanager
    def _in_touch(self) -> Iterator[None]:
        try:
            if self._client.status != "running":
                raise ClosedClientError
            yield
        except _CUT_OFF as error:
            raise FindlingError(
                f"The connection to the cluster at {self._address} broke. Check that its "
                "scheduler is running, and try again."
            ) from error
