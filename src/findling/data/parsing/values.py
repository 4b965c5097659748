"""Numbers and flags, as people and their tools write them."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from findling.errors import FindlingError

DIFFICULT = ("difficult", "ignore")
CROWD = ("crowd", "iscrowd", "is_crowd")
"""The names under which tools and people set these two flags."""

_LARGEST_NUMBER = 1e12
_LARGEST_FRACTION = 1.5
_FLAGS = {
    **dict.fromkeys(("0", "0.0", "false", "no", "none", ""), False),
    **dict.fromkeys(("unspecified", "__undefined__"), False),  # VOC's and CVAT's words for unset.
    **dict.fromkeys(("1", "1.0", "true", "yes"), True),
}
_DECIMAL = re.compile(r"-?\d*+([.,])\d+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def number(value: Any) -> float:
    """A finite number, or the text of one with a decimal point or comma."""
    try:
        parsed = float(value.replace(",", ".") if isinstance(value, str) else value)
    except (TypeError, ValueError, OverflowError):
        parsed = math.nan
    if math.isnan(parsed):
        raise ValueError(f"{value!r:.40} is not a number")
    if abs(parsed) > _LARGEST_NUMBER:
        raise ValueError(f"{value!r:.40} is beyond any picture")
    return parsed


def numbers(values: Sequence[Any]) -> list[float]:
    """`number` for each, and several times as fast where all are plain."""
    try:
        if math.hypot(*(parsed := [*map(float, values)])) <= _LARGEST_NUMBER:
            return parsed
    except (TypeError, ValueError, OverflowError):
        pass
    return [*map(number, values)]


def check_thousands(path: Path, cells: Iterable[tuple[int, str]]) -> None:
    """Refuse 1,234 among numbers with decimal points, and 1.234 among those with commas.

    Each cell comes after its line's number.
    """
    marked: dict[str, list[tuple[int, str]]] = {",": [], ".": []}
    for line, cell in cells:
        if decimal := _DECIMAL.fullmatch(cell):
            marked[decimal[1]].append((line, cell))
    if all(marked.values()):
        for suspects in marked.values():
            refuse_thousands(path, suspects)


def refuse_thousands(path: Path, cells: Sequence[tuple[int, str]]) -> None:
    """Unless one of these numbers shows that its mark cannot part thousands."""
    if cells and all(_THOUSANDS.fullmatch(cell) for _, cell in cells):
        raise FindlingError(
            f"{path}, line {cells[0][0]}: the mark in {cells[0][1]} may part decimals or "
            "thousands. Save the numbers with a decimal point, and nothing between thousands."
        )


def fractions(values: Sequence[Any]) -> list[float]:
    """Fractions of a picture, which may overshoot it somewhat."""
    parsed = numbers(values)
    if max(parsed) > _LARGEST_FRACTION or min(parsed) < -_LARGEST_FRACTION:
        raise ValueError(
            f"{max(parsed, key=abs):g} is not a fraction, as this format's numbers must be"
        )
    return parsed


def object_flags(fields: Mapping[str, object]) -> tuple[bool, bool]:
    """Whether an object's fields mark it as difficult, and whether as a crowd."""
    difficult, crowd = (any(map(flag, map(fields.get, names))) for names in (DIFFICULT, CROWD))
    return difficult, crowd


def flag(value: object) -> bool:
    if value is None or value == "0":
        return False
    if (answer := _FLAGS.get(str(value).strip().lower())) is None:
        raise ValueError(f"{value!r:.40} is neither 0 nor 1")
    return answer
