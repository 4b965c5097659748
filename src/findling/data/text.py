"""Text files, and the numbers and flags in them, as people and their tools write them."""

import math
from pathlib import Path

from findling.core.errors import FindlingError

MAX_FILE_BYTES = 2**31
_LARGEST_NUMBER = 1e12


def read_bytes(path: Path, most: int = -1) -> bytes:
    try:
        if most < 0 and path.stat().st_size > MAX_FILE_BYTES:
            raise FindlingError(f"{path} is over the limit of 2 GiB for a label file. Split it.")
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise FindlingError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise FindlingError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error


def opening(path: Path) -> bytes:
    """Enough of a file to recognise its format by, whatever its encoding and line ends."""
    return read_bytes(path, 2**16).replace(b"\0", b"").replace(b"\r", b"\n")


def number(value: object) -> float:
    """A finite number, or the text of one with a decimal point or comma."""
    try:
        parsed = float(value.replace(",", ".") if isinstance(value, str) else value)  # type: ignore[arg-type]
    except (TypeError, ValueError, OverflowError):
        parsed = math.nan
    if math.isnan(parsed):
        raise ValueError(f"{value!r:.40} is not a number")
    if abs(parsed) > _LARGEST_NUMBER:
        raise ValueError(f"{value!r:.40} is beyond any picture")
    return parsed


def flag(value: object) -> bool:
    word = str(value).strip().lower()
    if word in ("0", "0.0", "false", "no", "none", "unspecified", ""):
        return False
    if word in ("1", "1.0", "true", "yes"):
        return True
    raise ValueError(f"{value!r:.40} is neither 0 nor 1")
