"""The one picture loader: sizes and pixels, always upright."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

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

Picture: TypeAlias = str | os.PathLike[str] | Image.Image | NDArray[Any] | Raster

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def as_pixels(picture: Picture) -> Pixels:
    """A file, a Pillow image or an array of any depth, as upright 8-bit RGB at its own scale."""
    return to_rgb(as_raster(picture))


def as_raster(picture: Picture) -> Raster:
    if isinstance(picture, Raster):
        return picture
    if isinstance(picture, str | os.PathLike):
        path = as_source(picture)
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


def picture_size(path: Path) -> tuple[int, int]:
    """Upright width and height, without decoding the pixels."""
    return read_header(path)[:2]


def read_header(path: Path) -> Header:
    with reporting_read_errors(path):
        if _is_tiff(path):
            with _single_tiff(path) as file:
                return file.headers()[0]
        with pillow.opened(Path(path)) as image:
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
    with Path(path).open("rb") as file:
        return file.read(4) in _TIFF_SIGNATURES
