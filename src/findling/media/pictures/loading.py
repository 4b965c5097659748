"""The one picture loader: sizes and pixels, always upright."""

import hashlib
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from findling.arrays import Pixels
from findling.errors import FindlingError
from findling.media.addresses import as_source
from findling.media.pictures import pillow
from findling.media.pictures.depth import to_rgb
from findling.media.pictures.raster import Header as Header
from findling.media.pictures.raster import Raster, reporting_read_errors

if TYPE_CHECKING:
    from findling.media.pictures.tiff import Tiff

Picture: TypeAlias = (
    str | os.PathLike[str] | bytes | IO[bytes] | Image.Image | NDArray[Any] | Raster
)

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def as_pixels(picture: Picture) -> Pixels:
    """Any picture, of any depth, as upright 8-bit RGB at its own scale."""
    return to_rgb(as_raster(picture))


def as_raster(picture: Picture) -> Raster:
    """Any picture's upright values, at the depth that they were stored in."""
    if isinstance(picture := rereadable(picture), Raster):
        return picture
    if isinstance(picture, Path | bytes):
        path = _file(picture)
        with reporting_read_errors(path):
            if not _is_tiff(path):
                return pillow.decode(path)
            with _single_tiff(path) as file:
                return file.raster(0)
    if isinstance(picture, Image.Image):
        name = str(getattr(picture, "filename", "") or "The image")
        with reporting_read_errors(name):
            return pillow.raster_of(picture, name)
    return Raster.of(np.asarray(picture), "The array")


def rereadable(picture: Picture) -> Picture:
    """The picture in a form that can be read again: a name as a `Path`, an open file as bytes."""
    if isinstance(picture, str | os.PathLike):
        return as_source(picture)
    if isinstance(picture, io.TextIOBase):
        raise FindlingError("The picture's file is open as text. Open it with the mode 'rb'.")
    if hasattr(picture, "read"):
        file = cast("IO[bytes]", picture)
        with reporting_read_errors("The open file"):
            if isinstance(file, io.IOBase) and file.closed:
                raise FindlingError("The picture's file is closed. Keep it open, or give its path.")
            with suppress(OSError, AttributeError):  # A pipe or a download cannot rewind.
                file.seek(0)
            return file.read()
    return bytes(picture) if isinstance(picture, bytearray) else picture


def picture_size(picture: Path | bytes) -> tuple[int, int]:
    """Upright width and height, without decoding the pixels."""
    return read_header(_file(picture))[:2]


def read_header(path: Path) -> Header:
    """The upright size of a picture file, and its orientation."""
    with reporting_read_errors(path):
        if _is_tiff(path):
            with _single_tiff(path) as file:
                return file.headers()[0]
        with pillow.opened(_file(path)) as image:
            return pillow.header_of(image, path)


def is_deep(path: Path) -> bool:
    """Whether a file has more than 8 bits, without decoding the pixels."""
    with reporting_read_errors(path):
        if _is_tiff(path):
            with _single_tiff(path) as file:
                return file.is_deep
        with pillow.opened(path) as image:
            return pillow.is_deep(image)


def is_stack(path: Path) -> bool:
    """Whether this is a TIFF of several frames. What is wrong with a file shows when it is read."""
    try:
        with reporting_read_errors(path):
            if not (path.is_file() and _is_tiff(path)):
                return False
            from findling.media.pictures import tiff

            with tiff.opened(path) as file:
                return file.frames > 1
    except FindlingError:
        return False


def fingerprint(path: Path) -> str:
    """A short hash of a file's content, which survives copying and renaming."""
    with reporting_read_errors(path), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


class _FileInMemory(io.BytesIO):
    """A file's bytes, with as much of `Path` as the decoders use. tifffile takes it as a stream."""

    def open(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self.getvalue())

    def read_bytes(self) -> bytes:
        return self.getvalue()

    def __str__(self) -> str:
        return "The given file"


def _file(picture: str | Path | bytes) -> Path:
    if isinstance(picture, bytes):
        return cast("Path", _FileInMemory(picture))
    return Path(picture) if isinstance(picture, str) else picture


@contextmanager
def _single_tiff(path: Path) -> Iterator["Tiff"]:
    from findling.media.pictures import tiff

    with tiff.opened(path) as file:
        if file.frames > 1:
            raise FindlingError(
                f"{path} is a stack of {file.frames} frames, not one picture. Give it to "
                "`findling detect` or `Footage`, or save the frames to label as separate files."
            )
        file.check_whole()
        yield file


def _is_tiff(path: Path) -> bool:
    with _file(path).open("rb") as file:
        return file.read(4) in _TIFF_SIGNATURES
