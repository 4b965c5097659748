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

from findling.errors import FindlingError
from findling.runtime.parallel.blas import one_blas_thread
from findling.runtime.parallel.threads import spreading_over

# What must be alike on every machine, and the call that tells. Functions may be sent as bytecode,
# which crashes another Python.
PROBES: dict[str, tuple[Any, ...]] = {
    "Python": (get_python_version,),
    "Findling": (version, "findling"),
}
VERSIONS = {program: ask(*arguments) for program, (ask, *arguments) in PROBES.items()}

_SIGNATURE_BYTES = 4096
_unpickling, _whole_machine = threading.RLock(), threading.Lock()


class TaskReply(NamedTuple):
    """A task's `output` or `error`, and the `warnings` that it logged."""

    output: Any
    error: Exception | None
    warnings: list[str]


class UnfitWorkerError(FindlingError):
    """A worker has the wrong versions or files. This ends the whole run."""


def pack(thing: object, shared: Mapping[int, str]) -> bytes:
    """`thing`, pickled. `shared` names, by `id`, the objects that the workers hold already."""
    _Packer(stream := io.BytesIO(), shared).dump(thing)
    return stream.getvalue()


def as_plugin(packed: bytes) -> WorkerPlugin:
    """A shared object as a plugin, which Dask gives once to each worker, even a later one.

    It is of Dask's own class, so that it does no harm to a worker that has no Findling.
    """
    plugin = WorkerPlugin()
    vars(plugin)["packed"] = packed
    return plugin


def run(wanted: Mapping[str, str], work: str, task: bytes, alone: bool) -> bytes:
    """Do one task with the shared function `work`. Returns a pickled `TaskReply`."""
    worker, output, failure = get_worker(), None, None
    logging.getLogger("findling").addHandler(_collector)  # Only the first call adds it.
    _collector.own.warnings = warnings = list[str]()
    try:
        for program, own in VERSIONS.items():
            if own != wanted[program]:
                raise other_version(
                    f"The worker at {worker.address}", program, own, wanted[program]
                )
        threads = worker.state.nthreads if alone else 1
        function, argument = _shared_object(work), pickle.loads(task)  # This may load a BLAS.
        with _whole_machine if alone else nullcontext(), spreading_over(threads), one_blas_thread:
            output = function(argument)
    except Exception as error:
        error.add_note(f"On the worker at {worker.address}:\n{traceback.format_exc()}")
        failure = error
    reply: bytes = cloudpickle.dumps(TaskReply(output, failure, warnings))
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
            return _shared_object, (self._shared[id(thing)],)
        if isinstance(thing, Path):
            return _checked_path, (str(thing.absolute()), _file_signature(thing))
        return super().reducer_override(thing)


def _shared_object(name: str) -> Any:
    """The shared object of that name. It is unpickled once, and lives as long as its plugin."""
    held = vars(get_worker().plugins[name])
    with _unpickling:
        if "thing" not in held:
            held["thing"] = pickle.loads(held["packed"])
            del held["packed"]
    return held["thing"]


def _checked_path(name: str, expected: tuple[int, int] | None) -> Path:
    """The path, if it is the sender's file. One that neither can read is left to the work."""
    if (seen := _file_signature(path := Path(name))) != expected:
        trouble = "cannot see" if seen is None else "sees another file at"
        raise UnfitWorkerError(
            f"The worker at {get_worker().address} {trouble} {path}. Every worker needs the "
            "pictures at the same path as here: put them on a shared disk."
        )
    return path


def _file_signature(path: Path) -> tuple[int, int] | None:
    """The size of a file, and the checksum of a piece from its middle."""
    try:
        with path.open("rb") as file:
            size = file.seek(0, io.SEEK_END)
            file.seek(max(size - _SIGNATURE_BYTES, 0) // 2)
            return size, zlib.crc32(file.read(_SIGNATURE_BYTES))
    except OSError:
        return None


class _WarningCollector(logging.Handler):
    """Collects a task's warnings for its reply, since nobody reads a worker's log."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.own = threading.local()

    def emit(self, record: logging.LogRecord) -> None:
        getattr(self.own, "warnings", []).append(record.getMessage())


_collector = _WarningCollector()
