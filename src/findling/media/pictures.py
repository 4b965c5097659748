"""The one picture loader: sizes and pixels, always upright."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from findling.core.arrays import Pixels
from findling.core.errors import FindlingError
from findling.media.depth import to_rgb
from findling.media.orientation import EXIF_TAG, Orientation

Picture: TypeAlias = str | os.PathLike[str] | Image.Image | NDArray[Any]

MAX_PIXELS = 175_000_000

# Commonest first, because Pillow loads all its plug-ins on reaching one that is not built in.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "AVIF", "JPEG2000")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


class Header(NamedTuple):
    """The upright size of a picture file, and how its stored pixels were turned to get there."""

    width: int
    height: int
    orientation: Orientation


def as_pixels(picture: Picture) -> Pixels:
    """A file, a Pillow image, or a grey, RGB or RGBA array of any depth, as upright 8-bit RGB."""
    if isinstance(picture, str | os.PathLike):
        path = Path(picture)
        with _reporting_read_errors(path):
            return _from_array(_decode(path), path)
    if isinstance(picture, Image.Image):
        name = getattr(picture, "filename", "") or "The image"
        with _reporting_read_errors(name):
            _check_size(name, *picture.size)
            return _from_array(_upright_values(picture), name)
    return _from_array(np.asarray(picture), "The array")


def picture_size(path: Path) -> tuple[int, int]:
    """Upright width and height, without decoding the pixels."""
    return read_header(path)[:2]


def read_header(path: Path) -> Header:
    with _reporting_read_errors(path):
        if _is_tiff(path):
            from findling.media import tiff

            return _checked_header(path, *tiff.describe(path))
        with Image.open(path, formats=_FORMATS) as image:
            return _header_of(image, path)


def fingerprint(path: Path) -> str:
    """A short hash of a file's content, which survives copying and renaming."""
    with _reporting_read_errors(path), Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _decode(path: Path) -> NDArray[Any]:
    orientation = read_header(path).orientation
    if _is_tiff(path):
        from findling.media import tiff

        if (values := tiff.deep_values(path)) is not None:
            return orientation.turn_pixels(values)
    # From a stream: given a name, Pillow maps raw TIFFs into memory, and scrambles turned ones.
    with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
        return _upright_values(image)


def _upright_values(image: Image.Image) -> NDArray[Any]:
    # Pillow turns a TIFF itself as it loads.
    orientation = Orientation() if image.format == "TIFF" else _orientation(image)
    if image.mode[0] not in "IF":  # `convert` would clip deep grey to white.
        mode = "RGBA" if image.has_transparency_data else "RGB"
        image = image if image.mode == mode else image.convert(mode)
    return orientation.turn_pixels(np.array(image))


def _orientation(image: Image.Image) -> Orientation:
    # The base method, because a PNG's own decodes the whole picture in search of late EXIF.
    return Orientation.from_exif(Image.Image.getexif(image).get(EXIF_TAG))


def _header_of(image: Image.Image, path: Path) -> Header:
    # The further frames of a phone's JPEG are previews and depth maps.
    frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
    return _checked_header(path, *image.size, _orientation(image), frames)


def _checked_header(
    path: Path, width: int, height: int, orientation: Orientation, frames: int
) -> Header:
    _check_size(path, width, height)
    if frames > 1:
        raise FindlingError(
            f"{path} holds {frames} pages, frames or channels, not one picture. "
            "Save those that you want as separate files."
        )
    return Header(*orientation.turn_size(width, height), orientation)


def _from_array(values: NDArray[Any], name: object) -> Pixels:
    shaped = values[..., None] if values.ndim == 2 else values
    if shaped.ndim != 3 or shaped.shape[2] not in (1, 3, 4) or values.dtype.kind not in "buif":
        raise FindlingError(
            f"{name} has shape {values.shape} and type {values.dtype}. A picture is numbers in "
            "the shape (height, width), or (height, width, channels) with 1, 3 or 4 channels."
        )
    _check_size(name, shaped.shape[1], shaped.shape[0])
    return to_rgb(shaped)


def _check_size(name: object, width: int, height: int) -> None:
    if not width * height:
        raise FindlingError(f"{name} is {width} x {height} pixels. Give a picture with some area.")
    if width * height > MAX_PIXELS:
        raise _too_large(name)


def _too_large(name: object) -> FindlingError:
    return FindlingError(
        f"{name} has more than the limit of {MAX_PIXELS:,} pixels. Shrink it or cut it into tiles."
    )


def _is_tiff(path: Path) -> bool:
    with Path(path).open("rb") as file:
        return file.read(4) in _TIFF_SIGNATURES


@contextmanager
def _reporting_read_errors(name: object) -> Iterator[None]:
    try:
        yield
    except (FindlingError, MemoryError):
        raise
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except UnidentifiedImageError as error:
        raise FindlingError(
            f"{name} is not a picture of a kind that Findling reads. Save it as JPEG, PNG or TIFF."
        ) from error
    except Exception as error:  # Decoders meet damage with exceptions of every type.
        if isinstance(error, OSError) and error.strerror:
            raise FindlingError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
        raise FindlingError(
            f"{name} is damaged or cut short ({error}). Copy or save it again."
        ) from error
