"""TIFF files, where Pillow would take the first page of a stack or drop the low bits."""

import logging
import math
import struct
from bisect import bisect
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from findling.media.pictures import pillow
from findling.media.pictures.orientation import EXIF_TAG, Orientation
from findling.media.pictures.raster import Header, Raster, check_size
from findling.media.pictures.resolution import stated_pixel_size
from findling.media.pixel_size import PixelSize

_PICTURE_AXES = "YXCS"  # Rows, columns, channels, and the samples of one pixel.
_GDAL_NODATA = 42113

# Where no logging is set up, its remarks on a damaged file would be printed before our error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class Tiff:
    """The frames of an open file, thumbnails aside.

    ImageJ or OME metadata says which pages are the channels of one frame. Every other axis, be it
    time, depth or position, counts frames, in the order of the file.
    """

    def __init__(self, file: TiffFile, path: Path) -> None:
        self._file, self._path = file, path
        self._series = [
            series
            for series in file.series
            if not series.keyframe.is_reduced and not series.keyframe.is_mask
        ] or file.series[:1]
        for series in self._series:
            sizes = [_extent(series, axes) for axes in ("X", "Y", "CS")]
            check_size(path, sizes[0], sizes[1], sizes[2] * series.dtype.itemsize)
        counts = (math.prod(_frame_shape(series)) for series in self._series)
        self._starts = [0, *accumulate(counts)]
        self.frames = self._starts.pop()
        self._pixel_sizes: dict[int, PixelSize] = {}

    @property
    def is_deep(self) -> bool:
        return self._series[0].keyframe.bitspersample > 8

    def check_whole(self) -> None:
        """Raise EOFError if the file ends before its last page, which tifffile only logs."""
        file, first, size = self._file, self._series[0].keyframe, self._file.filehandle.size
        file.filehandle.seek(file.pages.next_page_offset or 0)
        link = file.filehandle.read(file.tiff.offsetsize)
        if len(link) < file.tiff.offsetsize:
            raise EOFError("its last page is incomplete")
        if struct.unpack(file.tiff.offsetformat, link)[0] >= size:
            raise EOFError("its later pages are missing")
        images = (file.imagej_metadata or {}).get("images", 1)  # It may list only the first.
        if first.is_contiguous and first.dataoffsets[0] + first.nbytes * images > size:
            raise EOFError("it ends before its pixels do")

    def headers(self) -> list[Header]:
        """A header for each series of frames."""
        return [_header(series) for series in self._series]

    def raster(self, frame: int) -> Raster:
        which = bisect(self._starts, frame) - 1
        raster = self._raster(self._series[which], frame - self._starts[which])
        return replace(raster, pixel_size=self._pixel_size(which))

    def _pixel_size(self, which: int) -> PixelSize:
        """That of a series, once it is upright."""
        if which not in self._pixel_sizes:
            page = self._series[which].keyframe
            x, y, unit = stated_pixel_size(self._file, page)
            turned = _orientation(page).transpose
            self._pixel_sizes[which] = PixelSize(y, x, unit) if turned else PixelSize(x, y, unit)
        return self._pixel_sizes[which]

    def _raster(self, series: TiffPageSeries, frame: int) -> Raster:
        page, name = series.keyframe, str(self._path)
        has_channels = _extent(series, "C") > 1
        if not has_channels and _needs_pillow(page):
            raster = self._raster_by_pillow(series, frame)
            if self._file.is_imagej and page.samplesperpixel == 1:
                # ImageJ saves its lookup table as a palette, and measures the values beneath.
                indices = _orientation(page).upright_pixels(_values(series, frame))
                return replace(raster, stored=indices)
            return raster
        values = _without_no_data(_orientation(page).upright_pixels(_values(series, frame)), page)
        stored = values
        if page.photometric == PHOTOMETRIC.MINISWHITE and not has_channels:
            values = ~values if values.dtype.kind == "u" else -values
        alpha = not has_channels and any(page.extrasamples[-1:]) and _is_opacity(values[..., -1])
        if alpha and page.bitspersample == 8 and EXTRASAMPLE.ASSOCALPHA in page.extrasamples:
            return self._raster_by_pillow(series, frame)
        colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and not has_channels
        return Raster(values, name, alpha, not colour and values.shape[2] > 1 + alpha, stored)

    def _raster_by_pillow(self, series: TiffPageSeries, frame: int) -> Raster:
        with pillow.opened(self._path) as image:
            image.seek(_page(series, frame).index)
            return pillow.raster_of(image, str(self._path))


@contextmanager
def opened(path: Path) -> Iterator[Tiff]:
    # Were the files of an OME set joined, each of them would yield the frames of all.
    with TiffFile(path, _multifile=False) as file:
        yield Tiff(file, path)


def _header(series: TiffPageSeries) -> Header:
    orientation, size = _orientation(series.keyframe), (_extent(series, "X"), _extent(series, "Y"))
    return Header(*orientation.upright_size(*size), orientation)


def _orientation(page: TiffPage) -> Orientation:
    return Orientation.from_exif(page.tags.valueof(EXIF_TAG))


def _extent(series: TiffPageSeries, axes: str) -> int:
    return math.prod(n for axis, n in zip(series.axes, series.shape, strict=True) if axis in axes)


def _frame_shape(series: TiffPageSeries) -> list[int]:
    sizes = zip(series.axes, series.shape, strict=True)
    return [n for axis, n in sizes if axis not in _PICTURE_AXES]


def _needs_pillow(page: TiffPage) -> bool:
    """Whether a page has a palette, inks or packed bits, which Pillow decodes."""
    plain = page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
    if page.bitspersample > 8:
        return not plain and page.photometric != PHOTOMETRIC.MINISWHITE
    return not plain or page.bitspersample < 8


def _is_opacity(band: NDArray[Any]) -> bool:
    """Whether a band is mostly opaque where it shows. GIS tools tag any fourth as alpha."""
    sample = np.ma.getdata(band)[:: 1 + len(band) // 256]
    return bool(2 * np.count_nonzero(sample == sample.max()) >= np.count_nonzero(sample))


def _without_no_data(values: NDArray[Any], page: TiffPage) -> NDArray[Any]:
    """A GeoTIFF's no-data pixels as NaN or, among integers, masked. 8 bits are never scaled."""
    stated = page.tags.valueof(_GDAL_NODATA)
    if not stated or values.dtype == np.uint8:
        return values
    no_data = float(stated.replace(",", "."))
    if values.dtype.kind != "f":
        return np.ma.masked_array(values, values == no_data)
    # The tag is text, and often holds the lowest float rounded to six digits.
    low, high = np.sort(no_data * np.array([1 - 1e-5, 1 + 1e-5]))
    values[(values >= low) & (values <= high)] = np.nan
    return values


def _values(series: TiffPageSeries, frame: int) -> NDArray[Any]:
    """(height, width, channels) of one frame, with only its own pages read."""
    position = iter(np.unravel_index(frame, _frame_shape(series) or [1]))
    index = tuple(slice(None) if axis in _PICTURE_AXES else next(position) for axis in series.axes)
    if not _frame_shape(series):
        for number in range(len(series)):
            _page(series, number)
        values = series.asarray(maxworkers=1)
    elif series.dataoffset is not None:  # ImageJ lists only the first page of a large stack.
        file = series.keyframe.parent
        stored = series.dtype.newbyteorder(file.byteorder)
        stack = np.memmap(file.filehandle.path, stored, "r", series.dataoffset, series.shape)
        values = np.array(stack[index], series.dtype)
    else:
        shape, page_size = series.shape, series.keyframe.size
        outer = next(n for n in range(len(shape)) if math.prod(shape[n:]) == page_size)
        numbers = np.arange(len(series)).reshape(shape[:outer])[index[:outer]]
        pages = np.stack([_page(series, int(n)).asarray(maxworkers=1) for n in numbers.flat])
        values = pages.reshape(numbers.shape + shape[outer:])[(..., *index[outer:])]
    axes = [axis for axis in series.axes if axis in _PICTURE_AXES]
    values = values.transpose([axes.index(axis) for axis in _PICTURE_AXES if axis in axes])
    return values.reshape(_extent(series, "Y"), _extent(series, "X"), -1)


def _page(series: TiffPageSeries, number: int) -> Any:
    """A page of a series, once it is known to be whole."""
    if (page := series[number]) is None:
        raise ValueError(f"page {number} is missing")
    end = max(map(add, page.dataoffsets, page.databytecounts))
    if series.keyframe.is_contiguous:  # Some programs overstate the length of the last strip.
        end = page.dataoffsets[0] + series.keyframe.nbytes
    if end > page.parent.filehandle.size:  # Newer releases of tifffile would pad it with black.
        raise EOFError("it ends before its pixels do")
    return page
