"""The pixel size that a TIFF states, in OME metadata, ImageJ's description or resolution tags."""

import math
from contextlib import suppress
from xml.etree import ElementTree

from tifffile import RESUNIT, TiffFile, TiffPage

from findling.media.pixel_size import METRES, PixelSize, length_unit

# Programs and cameras write these whatever the picture shows.
_DEFAULT_DPI = (1, 72, 96, 100, 120, 144, 150, 180, 200, 240, 300, 350)
_TAG_MICROMETRES = {
    RESUNIT.INCH: 25_400,
    RESUNIT.CENTIMETER: 10_000,
    RESUNIT.MILLIMETER: 1_000,
    RESUNIT.MICROMETER: 1,
}


def stated_pixel_size(file: TiffFile, page: TiffPage) -> PixelSize:
    """The size of a page's stored pixels, which is one `px` unless the file is calibrated."""
    with suppress(ValueError, TypeError, ZeroDivisionError, ElementTree.ParseError):
        if sizes := _ome_sizes(file):
            size = sizes.pop() if len(sizes) == 1 else None  # Its images may disagree.
        elif "unit" in (file.imagej_metadata or {}):
            size = _imagej_size(file, page)
        else:
            size = _tag_size(page)
        if size and all(0 < side < math.inf for side in size[:2]) and not _is_default(size):
            return size
    return PixelSize()


def _ome_sizes(file: TiffFile) -> set[PixelSize | None]:
    if not file.ome_metadata:
        return set()
    images = ElementTree.fromstring(file.ome_metadata).iterfind(".//{*}Pixels[@PhysicalSizeX]")
    return {
        _in_one_unit(
            float(image.attrib["PhysicalSizeX"]),
            float(image.get("PhysicalSizeY", image.attrib["PhysicalSizeX"])),
            *(image.get(f"PhysicalSize{axis}Unit", "um") for axis in "XY"),
        )
        for image in images
    }


def _imagej_size(file: TiffFile, page: TiffPage) -> PixelSize | None:
    """The tags hold pixels per unit, and the description names it, with its micro sign escaped."""
    fields, (across, down) = file.imagej_metadata or {}, page.resolution
    units = (str(fields.get(key, fields["unit"])) for key in ("unit", "yunit"))
    return _in_one_unit(1 / across, 1 / down, *(u.lower().replace(r"\u00b5", "u") for u in units))


def _tag_size(page: TiffPage) -> PixelSize | None:
    length = _TAG_MICROMETRES.get(RESUNIT(page.resolutionunit))
    across, down = page.resolution
    if length is None or across == down == 1:  # That is what a writer puts for no resolution.
        return None
    return PixelSize(length / across, length / down, "um")


def _in_one_unit(x: float, y: float, *spellings: str) -> PixelSize | None:
    x_unit, y_unit = map(length_unit, spellings)
    if x_unit and y_unit:
        return PixelSize(x, y * (METRES[y_unit] / METRES[x_unit]), x_unit)
    return None


def _is_default(size: PixelSize) -> bool:
    """Converters carry a default into other units and metadata, with some rounding."""
    dpi = METRES["in"] / (size.x * METRES[size.unit])
    return any(math.isclose(dpi, default, rel_tol=1e-3) for default in _DEFAULT_DPI)
