"""The file that holds a model or a checkpoint: safetensors arrays under a JSON header."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from findling.core.errors import FindlingError
from findling.core.outputs import replacing

FORMAT_VERSION = 3
Kind = Literal["model", "checkpoint"]

_DAMAGE = (SafetensorError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


@dataclass(frozen=True)
class Contents:
    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


def write(path: Path, kind: Kind, contents: Contents) -> None:
    # safetensors scrambles arrays that are not contiguous.
    arrays = {name: np.asarray(array, order="C") for name, array in contents.arrays.items()}
    envelope = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "checksum": _checksum(Contents(contents.header, arrays)),
        "header": contents.header,
    }
    with replacing(path) as draft:
        draft.write_bytes(save(arrays, {"findling": json.dumps(envelope)}))


def read(path: Path, kind: Kind) -> Contents:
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
            names = file.keys()
            contents = Contents(envelope["header"], {name: file.get_tensor(name) for name in names})
        if _checksum(contents) != envelope["checksum"]:
            raise ValueError("its checksum is wrong")
    return contents


@contextmanager
def reporting_damage(path: Path, kind: Kind) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FindlingError(f"Cannot read {path}: {error.strerror or error}.") from error
    except _DAMAGE as error:
        raise FindlingError(
            f"{path} is damaged or is not a Findling {kind}. Copy it again, or train it again."
        ) from error


def check_replaceable(path: Path) -> None:
    """A model may take the place of an older one, but never of labels or a picture."""
    if path.is_file() and path.suffix != ".findling":
        with path.open("rb") as file:
            start = file.read(64)
        if start and b'{"findling":' not in start:
            raise FindlingError(f"{path} exists and is not a model. Write to another file.")


def _checksum(contents: Contents) -> int:
    checksum = zlib.crc32(json.dumps(contents.header).encode())
    for name, array in sorted(contents.arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(array.reshape(-1).data, checksum)
    return checksum
