"""The file that holds a model or a checkpoint: safetensors arrays under a JSON header."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from findling.core import outputs
from findling.errors import FindlingError

FORMAT_VERSION = 4
FileKind = Literal["model", "checkpoint"]

_DAMAGE = (SafetensorError, AttributeError, LookupError, RecursionError, TypeError, ValueError)
_MIN_ROOM = 2**20
# As they stand in the file. Being of one length, they can be swapped in place.
_UNFINISHED, _FINISHED = rb"\"training\": \"going\"", rb"\"training\": \"ended\""


@dataclass(frozen=True)
class StateDict:
    """What a model or checkpoint stores: plain values for JSON, and named arrays."""

    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def output_kind(kind: FileKind) -> outputs.OutputKind:
    """The rule by which a finished model or checkpoint may be replaced."""
    return outputs.OutputKind(f"a {kind}", partial(_is_finished, kind), _MIN_ROOM)


def write(path: Path, kind: FileKind, contents: StateDict, overwrite: bool = False) -> None:
    """Check and claim `path`, and `store` the contents there."""
    outputs.check_output(path, output_kind(kind), overwrite)
    store(path, kind, contents)


def store(path: Path, kind: FileKind, contents: StateDict) -> None:
    """Write to a path that was claimed before the work."""
    # safetensors scrambles arrays that are not contiguous.
    arrays = {name: np.asarray(array, order="C") for name, array in contents.arrays.items()}
    envelope = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        **({"training": "going"} if kind == "checkpoint" else {}),
        "checksum": _checksum(StateDict(contents.header, arrays)),
        "header": contents.header,
    }
    with outputs.replacing(path) as draft:
        draft.write_bytes(save(arrays, {"findling": json.dumps(envelope)}))


def read(path: Path, kind: FileKind) -> StateDict:
    """The contents of a file, after checking its version, kind and checksum."""
    with reporting_damage(path, kind):
        with safe_open(path, "numpy") as file:
            envelope = json.loads(file.metadata()["findling"])
            if envelope["format_version"] > FORMAT_VERSION:
                raise FindlingError(
                    f"{path} has format version {envelope['format_version']}, and this Findling "
                    f"reads up to {FORMAT_VERSION}. Upgrade Findling."
                )
            if envelope["kind"] != kind:
                raise FindlingError(f"{path} is a {envelope['kind']}. Name a {kind} file.")
            arrays = {name: file.get_tensor(name) for name in list(file.keys())}
        contents = StateDict(envelope["header"], arrays)
        if _checksum(contents) != envelope["checksum"]:
            raise ValueError("its checksum is wrong")
    return contents


@contextmanager
def reporting_damage(path: Path, kind: FileKind) -> Iterator[None]:
    """A context that turns the errors which a damaged file causes into `FindlingError`."""
    try:
        yield
    except OSError as error:
        raise FindlingError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise FindlingError(
            f"{path} is damaged or is not a Findling {kind}. Copy it again, or train it again."
        ) from error


def kind_of(path: Path) -> str | None:
    """`model` or `checkpoint`, or None for any other file."""
    return _envelope(path).get("kind")


def mark_finished(checkpoint: Path) -> None:
    """Note in a checkpoint that its training has ended, so that another may replace it."""
    with suppress(OSError), checkpoint.open("r+b") as file:  # Unmarked, it is merely kept.
        if (at := file.read(1024).find(_UNFINISHED)) >= 0:
            file.seek(at)
            file.write(_FINISHED)


def _is_finished(kind: FileKind, path: Path) -> bool:
    envelope = _envelope(path)
    return envelope.get("kind") == kind and (kind == "model" or envelope.get("training") == "ended")


def _envelope(path: Path) -> dict[str, Any]:
    with suppress(OSError, *_DAMAGE), safe_open(path, "numpy") as file:
        return dict(json.loads(file.metadata()["findling"]))
    return {}


def _checksum(contents: StateDict) -> int:
    checksum = zlib.crc32(json.dumps(contents.header).encode())
    for name, array in sorted(contents.arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).data, checksum)
    return checksum
