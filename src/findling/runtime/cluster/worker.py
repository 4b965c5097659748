"""What is sent to a cluster's worker, and what the worker does with it."""

import io
import logging
import pickle
import threading
import traceback
import zlib
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from importlib.metadata import version
from pathlib import Path
from sysconfig import get_python_version
from typing import Any, NamedTuple

import cloudpickle  # type: ignore[import-untyped]
from distributed import WorkerPlugin, get_worker
from threadpoolctl import threadpool_limits

from findling.errors import FindlingError
from findling.runtime.parallel.threads import spreading_over

# What must be alike on every machine, and the call that tells. Functions may be sent as bytecode,
# which crashes another Python.
PROBES: dict[str, tuple[Any, ...]] = {
    "Python": (get_python_version,),
    "Findling": (version, "findling"),
}
VERSIONS = {program: ask(*arguments) for program, (ask, *arguments) in PROBES.items()}

_GLIMPSE_BYTES = 4096
_opening, _whole_machine = threading.RLock(), threading.Lock()


class Reply(NamedTuple):
    """`warnings` were logged on the way to the `answer`, or to the `error`."""

    answer: Any
    error: Exception | None
    warnings: list[str]


class UnfitWorkerError(FindlingError):
    """No fault of the task, so it ends the whole run."""


def pack(thing: object, shared: Mapping[int, str]) -> bytes:
    """`shared` has, by `id`, the parcels of things that the workers hold already."""
    _Packer(stream := io.BytesIO(), shared).dump(thing)
    return stream.getvalue()


def parcel(packed: bytes) -> WorkerPlugin:
    """Dask gives a plugin once to each worker, also to one that joins later.

    It is of Dask's own class, so that it does no harm to a worker that has no Findling.
    """
    plugin = WorkerPlugin()
    vars(plugin)["packed"] = packed
    return plugin


def run(wanted: Mapping[str, str], work: str, task: bytes, alone: bool) -> bytes:
    """Do one task with the function in the parcel `work`. Returns a pickled `Reply`."""
    worker, answer, failure = get_worker(), None, None
    logging.getLogger("findling").addHandler(_listener)  # Only the first call adds it.
    _listener.own.heard = heard = list[str]()
    try:
        for program, own in VERSIONS.items():
            if own != wanted[program]:
                raise other_version(
                    f"The worker at {worker.address}", program, own, wanted[program]
                )
        threads = worker.state.nthreads if alone else 1
        with _whole_machine if alone else nullcontext(), spreading_over(threads):
            answer = _opened(work)(pickle.loads(task))
    except Exception as error:
        error.add_note(f"On the worker at {worker.address}:\n{traceback.format_exc()}")
        failure = error
    reply: bytes = cloudpickle.dumps(Reply(answer, failure, heard))
    return reply


def other_version(who: str, program: str, theirs: str | None, ours: str) -> UnfitWorkerError:
    has = f"{program} {theirs}" if theirs else f"no {program}"
    return UnfitWorkerError(
        f"{who} has {has}, and this is {ours}. Install this version there, and start it again."
    )


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, shared: Mapping[int, str]) -> None:
        super().__init__(stream)
        self._shared = shared

    def reducer_override(self, thing: object) -> tuple[Callable[..., Any], tuple[Any, ...]] | Any:
        if id(thing) in self._shared:
            return _opened, (self._shared[id(thing)],)
        if isinstance(thing, Path):
            return _found, (str(thing.absolute()), _glimpse(thing))
        return super().reducer_override(thing)


def _opened(name: str) -> Any:
    """The thing in a parcel. It is unpacked once, and lives as long as the parcel does."""
    held = vars(get_worker().plugins[name])
    with _opening:
        if "thing" not in held:
            held["thing"] = pickle.loads(held["packed"])
            del held["packed"]
            threadpool_limits(1, "blas")  # As on the local pool, or sums would differ.
    return held["thing"]


def _found(name: str, expected: tuple[int, int] | None) -> Path:
    """A file that the sender cannot read either is left for the work to report."""
    if (seen := _glimpse(path := Path(name))) != expected:
        trouble = "cannot see" if seen is None else "sees another file at"
        raise UnfitWorkerError(
            f"The worker at {get_worker().address} {trouble} {path}. Every worker needs the "
            "pictures at the same path as here: put them on a shared disk."
        )
    return path


def _glimpse(path: Path) -> tuple[int, int] | None:
    """The size of a file, and the checksum of a piece from its middle."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, io.SEEK_END)
            file.seek(max(size - _GLIMPSE_BYTES, 0) // 2)
            return size, zlib.crc32(file.read(_GLIMPSE_BYTES))
    except OSError:
        return None


class _Listener(logging.Handler):
    """Nobody reads a worker's log, so warnings go back with the answer."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.own = threading.local()

    def emit(self, record: logging.LogRecord) -> None:
        getattr(self.own, "heard", []).append(record.getMessage())


_listener = _Listener()
