"""Reading label files and other small inputs: whole, or by their start."""

import os
from pathlib import Path

from findling.errors import FindlingError

_MAX_BYTES = 2**31
_OPENING_BYTES = 2**16


def read_bytes(path: Path, count: int = -1, limit: int = _MAX_BYTES) -> bytes:
    """The first `count` bytes, or else all of a file that is no larger than `limit`."""
    try:
        with path.open("rb", buffering=0) as file:
            if count < 0 and os.fstat(file.fileno()).st_size > limit:
                raise FindlingError(
                    f"{path} is over the limit of {limit >> 20:,} MiB for such a file. Split it."
                )
            return file.read(count)
    except OSError as error:
        raise FindlingError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise wrong_encoding(path) from error


def wrong_encoding(path: Path, encoding: str = "UTF-8") -> FindlingError:
    return FindlingError(f"{path} is not {encoding} text. Save it again as UTF-8.")


def read_lines(path: Path) -> list[str]:
    """Those that are not blank, without the spaces around them."""
    return [*filter(None, map(str.strip, read_text(path).splitlines()))]


def opening(path: Path) -> bytes:
    """Enough of a file to recognise its format by, whatever its encoding and line ends."""
    start = read_bytes(path, _OPENING_BYTES).lstrip(b"\xef\xbb\xbf\xff\xfe")
    return start.replace(b"\0", b"").replace(b"\r", b"\n")


def opening_or_nothing(path: Path) -> bytes:
    """A file that cannot be read matters only if a format turns out to need it."""
    try:
        return opening(path)
    except FindlingError:
        return b""
