"""TIFF files, where Pillow would take the first page of a stack or drop the low bits."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import PHOTOMETRIC, TIFF, TiffFile, TiffPage

from findling.media.orientation import EXIF_TAG, Orientation


def describe(path: Path) -> tuple[int, int, Orientation, int]:
    """Stored width and height, orientation, and the number of planes, thumbnails aside."""
    with TiffFile(path) as file:
        page = file.pages.first
        planes = sum(
            series.size // series.keyframe.size * series.keyframe.imagedepth
            for series in file.series
            if not series.keyframe.is_reduced and not series.keyframe.is_mask
        )
        if page.photometric == PHOTOMETRIC.MINISBLACK and not any(page.extrasamples):
            planes *= page.samplesperpixel
        orientation = Orientation.from_exif(page.tags.valueof(EXIF_TAG))
        return page.imagewidth, page.imagelength, orientation, planes


def deep_values(path: Path) -> NDArray[Any] | None:
    """The stored grey or RGB values of over 8 bits. None for the files that Pillow must read."""
    with TiffFile(path) as file:
        page = file.pages.first
        if not _is_deep(page):
            return None
        values = page.asarray(maxworkers=1)
        return np.moveaxis(values, 0, -1) if page.axes == "SYX" else values


def _is_deep(page: TiffPage) -> bool:
    return (
        page.bitspersample in (16, 32, 64)
        and page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
        and page.compression in TIFF.DECOMPRESSORS
        and page.predictor in (1, 2)
    )
