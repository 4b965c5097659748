"""The size, shape and intensity of each detected object, and the CSV table of them."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from findling.arrays import Doubles, Flags
from findling.core import boxes as geometry
from findling.core.detections import Detections
from findling.data.writing.records import Result, shortest
from findling.data.writing.spreadsheet import as_text, writing_table
from findling.errors import FindlingError
from findling.media.pictures.raster import Raster
from findling.media.pixel_size import PixelSize

_OBJECT_COLUMNS = ("source", "frame", "object", "label", "score", "unit")
_BOX_COLUMNS = ("x", "y", "width", "height")
_SHAPE_COLUMNS = ("area", "perimeter", "major_axis", "minor_axis", "orientation")
_CAMERA_CHANNELS = 3


class Measurements(NamedTuple):
    """A row of `values` for each object of a picture. NaN is what could not be measured."""

    values: Doubles
    unit: str

    @staticmethod
    def of(raster: Raster, found: Detections, pixel_size: PixelSize | None) -> "Measurements":
        """The measurements in units of `pixel_size`, or else of the picture's own."""
        size, channels = pixel_size or raster.pixel_size, raster.original
        boxes = found.boxes.astype(np.float64) * np.tile(size[:2], 2)
        values = np.hstack([geometry.centres(boxes), geometry.sizes(boxes)]).astype(np.float64)
        if found.has_masks:
            height, width, count = channels.shape
            of_masks = np.full((len(found), len(_SHAPE_COLUMNS) + count), np.nan)
            for row in range(len(found)):
                rows, cols, inside = found.patch(row, width, height)
                if inside.any():
                    of_masks[row] = *_shape(inside, size), *_means(channels[rows, cols][inside])
                else:
                    of_masks[row, 0] = 0
            values = np.hstack([values, of_masks])
        return Measurements(values, size.unit)


def column_names(count: int) -> list[str]:
    """The names of the first `count` columns of `Measurements.values`."""
    return [*_BOX_COLUMNS, *_SHAPE_COLUMNS, *(f"mean_{at}" for at in range(count))][:count]


def _shape(inside: Flags, size: PixelSize) -> tuple[float, ...]:
    from skimage.measure import regionprops

    [region] = regionprops(inside.view(np.uint8), spacing=(size.y, size.x))
    perimeter = region.perimeter if size.x == size.y else math.nan  # It needs square pixels.
    # scikit-image counts from the vertical, and ImageJ, like this table, from the horizontal.
    degrees = (math.degrees(region.orientation) + 90) % 180
    return region.area, perimeter, region.axis_major_length, region.axis_minor_length, degrees


def _means(pixels: NDArray[Any]) -> Doubles:
    """The mean of each column. `regionprops` would count the pixels that have no data."""
    values = np.ma.filled(pixels.astype(np.float64), np.nan)
    with np.errstate(invalid="ignore"):
        means: Doubles = np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0)
    return means


@contextmanager
def measuring(path: Path, live: bool) -> Iterator[Callable[[Result, Measurements], None]]:
    """A function that adds a picture's rows to the table at `path`.

    The picture with the most channels decides the columns, so the rows wait in a temporary file.
    `live` rows cannot wait, and get the columns of a colour camera.
    """
    count = len(_BOX_COLUMNS) + live * (len(_SHAPE_COLUMNS) + _CAMERA_CHANNELS)

    def header() -> list[str]:
        return [*_OBJECT_COLUMNS, *column_names(count)]

    def padded(row: Sequence[object]) -> list[object]:
        return [*row, *[""] * (len(_OBJECT_COLUMNS) + count - len(row))]

    with (
        writing_table(path, header() if live else (), live) as table,
        TemporaryFile("w+") as waiting,
    ):

        def add(result: Result, measured: Measurements) -> None:
            nonlocal count
            if not live:
                count = max(count, measured.values.shape[1])
                waiting.writelines(f"{json.dumps(row)}\n" for row in _rows(result, measured))
            elif measured.values.shape[1] <= count:
                table.write(map(padded, _rows(result, measured)))
            else:
                raise FindlingError(
                    f"{result.source.path} has more channels than a camera. Measure it separately."
                )

        yield add
        if not live:
            table.write([header()])
            waiting.seek(0)
            for line in waiting:
                table.write([padded(json.loads(line))])


def _rows(result: Result, measured: Measurements) -> Iterator[list[object]]:
    source, found = as_text(str(result.source.path)), result.found
    objects = zip(found.labels.tolist(), shortest(found.scores), measured.values, strict=True)
    for number, (label, score, values) in enumerate(objects, 1):
        cells = ("" if math.isnan(value) else float(f"{value:.7g}") for value in values)
        yield [source, result.frame, number, as_text(label), score, measured.unit, *cells]
