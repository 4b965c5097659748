"""A picture whose values are labels, as the region of each value."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from findling.arrays import Flags, Ints
from findling.data.masks.mask import Bitmap
from findling.errors import FindlingError
from findling.media.pictures import pillow
from findling.media.pictures.loading import read_header
from findling.media.pictures.raster import bands, reporting_read_errors

_VOID = 255  # PASCAL VOC's palette entry for the uncertain border of an object.


class ValueRegion(NamedTuple):
    """All the pixels of one value, and whether they are in several pieces."""

    value: int
    area: int
    mask: Bitmap
    is_scattered: bool

    def pieces(self) -> Iterator[Bitmap]:
        """Its connected components."""
        left, top, right, bottom = map(int, self.mask.region)
        for rows, columns, pixels in _crops(
            _components(self.mask.patch(right, bottom).foreground)[0]
        ):
            yield Bitmap.of(pixels, left + columns.start, top + rows.start, self.mask.origin)


class LabelImage(NamedTuple):
    """The regions of a mask picture.

    Attributes:
        surrounding: the value that covers most of the border and joins all four sides, if any.
    """

    path: Path
    size: tuple[int, int]
    regions: list[ValueRegion]
    surrounding: int | None
    has_colours: bool

    def name_of(self, value: int) -> str:
        return f"#{value & 0xFFFFFF:06x}" if self.has_colours else str(value)


def read_label_image(path: Path) -> LabelImage:
    values, has_colours = _labels(path)
    height, width = values.shape
    distinct = np.unique(np.concatenate([np.unique(values[rows]) for rows in bands(width, height)]))
    codes = np.empty(values.shape, np.min_scalar_type(len(distinct)))
    for rows in bands(width, height):
        codes[rows] = np.searchsorted(distinct, values[rows]) + 1
    del values
    if (distinct % 1).any() or 2 * _count_solid(codes) < len(distinct):
        raise FindlingError(
            f"{path} is no mask of whole objects: it has soft edges, probabilities or only points. "
            "Threshold it, and save it as PNG or TIFF."
        )
    border = np.bincount(np.concatenate([codes[0], codes[-1], codes[:, 0], codes[:, -1]]))
    regions, surrounding = [], None
    for code, (rows, columns, pixels) in enumerate(_crops(codes), 1):
        value, (components, count) = int(distinct[code - 1]), _components(pixels)
        mask = Bitmap.of(pixels, columns.start, rows.start, path)
        regions.append(ValueRegion(value, int(np.count_nonzero(pixels)), mask, count > 1))
        if code == border.argmax() and pixels.shape == codes.shape:
            sides = components[0], components[-1], components[:, 0], components[:, -1]
            surrounding = value if set.intersection(*map(set, sides)) - {0} else None
        del components
    return LabelImage(path, (width, height), regions, surrounding, has_colours)


def _labels(path: Path) -> tuple[NDArray[Any], bool]:
    """A number for each pixel, and whether it is a packed colour."""
    values = _stored_values(path)
    if path.suffix.lower() in (".jpg", ".jpeg"):  # JPEG blurs the edges of black and white.
        brightness = np.atleast_3d(values).max(axis=2)
        black, *greys, white = np.bincount(brightness.ravel() // 64, minlength=4)
        if sum(greys) < min(black, white):
            values = brightness > 127
    if values.ndim == 2:
        return values.astype(np.uint8) if values.dtype == np.bool_ else values, False
    has_alpha = values.shape[2] in (2, 4)
    colours = values[..., :-1] if has_alpha else values
    if has_alpha and not (opaque := values[..., -1] > 0).all():
        colours = colours * opaque[..., None]
        if not colours.any():
            return opaque.astype(np.uint8), False  # Drawn in black on a transparent layer.
    if (colours == colours[..., :1]).all():
        return colours[..., 0], False
    if colours.shape[2] != 3 or colours.dtype != np.uint8:
        raise FindlingError(f"{path} has several channels. Save the mask as one channel.")
    packed = np.zeros(colours.shape[:2], np.uint32)
    for channel in range(3):
        packed <<= 8
        packed |= colours[..., channel]
    return packed, True


def _stored_values(path: Path) -> NDArray[Any]:
    """The picture loader would apply a palette, or the inverting table of ImageJ's masks."""
    width, height, orientation = read_header(path)
    with reporting_read_errors(path):
        if path.suffix.lower() in (".tif", ".tiff"):
            import tifffile

            values = tifffile.imread(path).squeeze()
            if values.ndim == 3 and values.shape[1:] == (height, width):
                values = np.moveaxis(values, 0, 2)
        else:
            with pillow.opened(path) as image:
                values = np.asarray(image)
                if image.mode == "P" and 0 < values[values != _VOID].max(initial=0) < _VOID - 1:
                    values = values * (values != _VOID)
    return orientation.upright_pixels(np.atleast_2d(values))


def _count_solid(codes: Ints) -> int:
    """How many values fill a square of 2 x 2 pixels somewhere, as those of a soft edge do not."""
    corner = codes[1:, 1:]
    is_solid = corner == codes[:-1, 1:]
    is_solid &= corner == codes[1:, :-1]
    is_solid &= corner == codes[:-1, :-1]
    return len(np.unique(corner[is_solid]))


def _components(pixels: Flags) -> tuple[Ints, int]:
    """Pixels that touch at a corner are joined, as in ImageJ's Analyze Particles."""
    from scipy import ndimage

    return ndimage.label(pixels, np.ones((3, 3), np.bool_))


def _crops(codes: Ints) -> Iterator[tuple[slice, slice, Flags]]:
    """For each code from 1 up, the rows and columns of its box, and its pixels there."""
    from scipy import ndimage

    for code, (rows, columns) in enumerate(ndimage.find_objects(codes), 1):
        yield rows, columns, codes[rows, columns] == code
