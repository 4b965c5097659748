"""A picture's values as they were stored, and the limits on their number."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from findling.errors import FindlingError
from findling.media.pictures.orientation import Orientation
from findling.media.pixel_size import PixelSize

MAX_PIXELS = 175_000_000
MAX_BYTES = 4 * 2**30

_BAND_PIXELS = 2**21


class Header(NamedTuple):
    """The upright size of a picture file, and the orientation of its stored pixels."""

    width: int
    height: int
    orientation: Orientation


@dataclass(frozen=True, eq=False)
class Raster:
    """One upright picture, at any depth.

    Attributes:
        values: (height, width, channels). Pixels with no data are NaN, or masked.
        name: what messages call it.
        alpha: whether the last channel is opacity.
        separate: whether the channels are measurements of their own, rather than colours.
        stored: the file's own channels, where `values` has them as colours or inverted.
        pixel_size: what the file states.
    """

    values: NDArray[Any]
    name: str
    alpha: bool = False
    separate: bool = False
    stored: NDArray[Any] | None = None
    pixel_size: PixelSize = field(default_factory=PixelSize)

    @property
    def original(self) -> NDArray[Any]:
        """(height, width, channels) of the values to measure."""
        return self.values if self.stored is None else self.stored

    @staticmethod
    def of(values: NDArray[Any], name: str) -> "Raster":
        """A raster of an array. One of 1, 3 or 4 channels is grey, RGB or RGBA."""
        shaped = values[..., None] if values.ndim == 2 else values
        valid = shaped.ndim == 3 and values.dtype.kind in "buif"
        if not valid or not 0 < shaped.shape[2] <= max(4, len(shaped)):
            raise FindlingError(
                f"{name} has shape {values.shape} and type {values.dtype}. A picture is numbers "
                "in the shape (height, width) or (height, width, channels)."
            )
        height, width, channels = shaped.shape
        check_size(name, width, height, channels * values.itemsize)
        return Raster(shaped, name, channels == 4, channels not in (1, 3, 4))


def bands(width: int, height: int) -> Iterator[slice]:
    """Runs of rows, so that work on a vast picture needs no copy of all of it."""
    rows = max(_BAND_PIXELS // width, 1)
    return (slice(top, min(top + rows, height)) for top in range(0, height, rows))


def check_size(name: object, width: int, height: int, pixel_bytes: int = 1) -> None:
    if not width * height:
        raise FindlingError(f"{name} is {width} x {height} pixels. Give a picture with some area.")
    if width * height > MAX_PIXELS:
        raise _too_large(name)
    if width * height * pixel_bytes > MAX_BYTES:
        raise _too_large(name, f"{MAX_BYTES >> 30} GiB of values")


def _too_large(name: object, limit: str = f"{MAX_PIXELS:,} pixels") -> FindlingError:
    return FindlingError(
        f"{name} has more than the limit of {limit}. Shrink it or cut it into tiles."
    )


@contextmanager
def reporting_read_errors(name: object) -> Iterator[None]:
    """Turn any exception of a decoder into a FindlingError that names the picture."""
    try:
        yield
    except FindlingError:
        raise
    except MemoryError as error:
        raise FindlingError(f"{name} does not fit in memory. Shrink it.") from error
    except Image.DecompressionBombError as error:
        raise _too_large(name) from error
    except UnidentifiedImageError as error:
        raise FindlingError(
            f"{name} is not a picture that Findling can read. Save it as JPEG, PNG or TIFF."
        ) from error
    except Exception as error:  # Decoders meet damage with exceptions of every type.
        if isinstance(error, OSError) and error.strerror:
            raise FindlingError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
        raise FindlingError(
            f"{name} is damaged or cut short ({error}). Copy or save it again."
        ) from error
