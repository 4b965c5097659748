"""A short cut to the sizes of plain JPEG and PNG files, of which a data set has thousands.

Opening each with Pillow would take longer than all the rest of reading the labels. Whatever is
the least unusual goes to the picture loader, whose answers these must equal.
"""

import struct
from pathlib import Path
from typing import BinaryIO

from findling.media.orientation import EXIF_TAG, Orientation
from findling.media.pictures import read_header
from findling.media.raster import MAX_PIXELS, Header

_UPRIGHT = Orientation()
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_HARMLESS = {b"PLTE", b"tRNS", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"pHYs", b"bKGD", b"tIME"}
_JPEG_FRAMES = (0xFFC0, 0xFFC1, 0xFFC2)
_JPEG_METADATA, _JPEG_SCAN = 0xFFE1, 0xFFDA
_MOST_SEGMENTS = 64
_SHORT = 3


def quick_header(path: Path) -> Header:
    try:
        with open(path, "rb", buffering=4096) as file:  # noqa: PTH123 (quicker, over many files)
            header = _jpeg(file) if file.read(2) == b"\xff\xd8" else _png(file)
    except (OSError, struct.error):
        header = None
    if header and 0 < header.width * header.height <= MAX_PIXELS:
        return header
    return read_header(path)


def _png(file: BinaryIO) -> Header | None:
    file.seek(0)
    start, width, height = struct.unpack(">16sII9x", file.read(33))
    for _ in range(_MOST_SEGMENTS if start == _PNG_START else 0):
        length, kind = struct.unpack(">I4s", file.read(8))
        if kind not in _PNG_HARMLESS:
            return Header(width, height, _UPRIGHT) if kind == b"IDAT" else None
        file.seek(length + 4, 1)
    return None


def _jpeg(file: BinaryIO) -> Header | None:
    size, orientation = None, None
    for _ in range(_MOST_SEGMENTS):
        marker, length = struct.unpack(">HH", file.read(4))
        if marker == _JPEG_SCAN and size:
            orientation = orientation or _UPRIGHT
            return Header(*orientation.turn_size(*size), orientation)
        if not 0xFFC0 <= marker < 0xFFFF or length < 2:
            return None
        content = file.read(length - 2)
        if marker in _JPEG_FRAMES:
            bits, height, width = struct.unpack_from(">BHH", content)
            size = (width, height) if bits == 8 else None
        elif marker == _JPEG_METADATA:
            if content.startswith(b"Exif\0\0"):
                if orientation or not (orientation := _exif_orientation(content[6:])):
                    return None
            elif b"Orientation" in content:  # In XMP.
                return None
    return None


def _exif_orientation(exif: bytes) -> Orientation | None:
    order = "<" if exif.startswith(b"II") else ">"
    (table,) = struct.unpack_from(f"{order}I", exif, 4)
    (count,) = struct.unpack_from(f"{order}H", exif, table)
    fields = exif[table + 2 : table + 2 + 12 * count]
    for tag, kind, values, value in struct.iter_unpack(f"{order}HHIH2x", fields):
        if tag == EXIF_TAG:
            return Orientation.from_exif(value) if (kind, values) == (_SHORT, 1) else None
    return _UPRIGHT
