"""A short cut to the sizes of plain JPEG and PNG files, of which a data set has thousands.

Opening each with Pillow would make reading the labels 1.4 to 1.8 times as slow. Any file that is
unusual, or may have to be rotated, goes to the picture loader, so the two cannot differ.
"""

import struct
from pathlib import Path
from typing import BinaryIO

from findling.media.pictures.loading import read_header
from findling.media.pictures.orientation import EXIF_TAG, Orientation
from findling.media.pictures.raster import MAX_PIXELS, Header

_UPRIGHT = Orientation()
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_PNG_HARMLESS = {b"PLTE", b"tRNS", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"pHYs", b"bKGD", b"tIME"}
_JPEG_FRAMES = (0xFFC0, 0xFFC1, 0xFFC2)
_JPEG_METADATA, _JPEG_SCAN = 0xFFE1, 0xFFDA
_MAX_SEGMENTS = 64
_UPRIGHT_FIELD = (3, 1, 1)  # The type, count and value that mean upright.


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
    for _ in range(_MAX_SEGMENTS if start == _PNG_START else 0):
        length, kind = struct.unpack(">I4s", file.read(8))
        if kind not in _PNG_HARMLESS:
            return Header(width, height, _UPRIGHT) if kind == b"IDAT" else None
        file.seek(length + 4, 1)
    return None


def _jpeg(file: BinaryIO) -> Header | None:
    size = None
    for _ in range(_MAX_SEGMENTS):
        marker, length = struct.unpack(">HH", file.read(4))
        if marker == _JPEG_SCAN and size:
            return Header(*size, _UPRIGHT)
        if not 0xFFC0 <= marker < 0xFFFF or length < 2:
            return None
        content = file.read(length - 2)
        if marker in _JPEG_FRAMES:
            bits, height, width = struct.unpack_from(">BHH", content)
            size = (width, height) if bits == 8 else None
        elif marker == _JPEG_METADATA and _may_rotate(content):
            return None
    return None


def _may_rotate(metadata: bytes) -> bool:
    if not metadata.startswith(b"Exif\0\0"):
        return b"Orientation" in metadata  # In XMP.
    exif = metadata[6:]
    order = "<" if exif.startswith(b"II") else ">"
    (table,) = struct.unpack_from(f"{order}I", exif, 4)
    (count,) = struct.unpack_from(f"{order}H", exif, table)
    fields = struct.iter_unpack(f"{order}HHIH2x", exif[table + 2 : table + 2 + 12 * count])
    return any(field[0] == EXIF_TAG and field[1:] != _UPRIGHT_FIELD for field in fields)
