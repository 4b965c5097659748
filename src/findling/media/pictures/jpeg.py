"""JPEG decoding that heeds libjpeg's warnings, where Pillow would make up the missing pixels."""

import re

import simplejpeg

from findling.arrays import Pixels

_END = b"\xff\xd9"
_DAMAGE = ("Corrupt JPEG data", "Premature end", "Inconsistent progression")
_SPARE_BYTES = re.compile(r"(\d+) extraneous bytes")
_MAX_ALIGNMENT_BYTES = 8  # Webcams pad their data to whole words.


def decode_jpeg(data: bytes) -> Pixels | None:
    """The stored pixels, or None for a sound but unusual file, which is left to Pillow.

    Raises ValueError if the file is damaged.
    """
    if not data.endswith(_END):
        data += _END  # A file that lacks only this is whole.
    pixels, warning = _decoded(data)
    if _is_damage(warning, data):
        # Padding can be taken off with no loss. A tail that was overwritten with zeros cannot.
        unpadded = data[:-2].rstrip(data[-3:-2]) + data[-3:]
        if _is_damage(_decoded(unpadded)[1], unpadded):
            raise ValueError(warning)
    return pixels


def _decoded(data: bytes) -> tuple[Pixels | None, str]:
    """The pixels, or else libjpeg's first warning."""
    try:
        return simplejpeg.decode_jpeg(data), ""  # Pillow's pixels, in half the time.
    except ValueError as warning:
        return None, str(warning)


def _is_damage(warning: str, data: bytes) -> bool:
    if not (spare := _SPARE_BYTES.search(warning)):
        return warning.startswith(_DAMAGE) and "ICC" not in warning
    try:
        simplejpeg.decode_jpeg_header(data)
    except ValueError:
        return False  # The spare bytes lie among the metadata.
    return int(spare[1]) > _MAX_ALIGNMENT_BYTES  # The decoder lost its place, and ended early.
