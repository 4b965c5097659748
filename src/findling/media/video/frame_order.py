"""The order in time of frames, from the numbers, dates and times in their file names."""

import re
from collections.abc import Sequence
from pathlib import Path

from findling.errors import FindlingError
from findling.media.sources import natural_key

_DECIMAL = re.compile(r"(?<!\d)(?<!\d\.)(\d+)(?:\.(\d+))?(?!\.?\d)")
_YEAR_LAST = re.compile(r"(?<![\d.-])(\d\d?)([-_.])(\d\d?)\2((?:19|20)\d\d)(?!\d)")
_TWELVE_HOUR = re.compile(r"(?<!\d)(\d\d?)((?:[-_.:]\d\d){2}(?:\.\d+)?)[\s_-]?([ap])m(?![a-z])")


def in_frame_order(files: Sequence[Path]) -> list[Path]:
    """The files of one folder in natural order, but with times and dates read as such."""
    names = [_TWELVE_HOUR.sub(_in_24_hours, file.stem.casefold()) for file in files]
    orders = [_order(_padded_decimals(dated)) for dated in _year_first(names)]
    if orders[0] != orders[-1]:
        raise FindlingError(
            f"The order of the frames in {files[0].parent} depends on whether {files[0].name} "
            "gives the day or the month first. Rename them with the year first, or number them."
        )
    return [files[at] for at in orders[0]]


def _order(names: Sequence[str]) -> list[int]:
    return sorted(range(len(names)), key=lambda at: natural_key(names[at]))


def _in_24_hours(time: re.Match[str]) -> str:
    return f"{int(time[1]) % 12 + 12 * (time[3] == 'p')}{time[2]}"


def _year_first(names: list[str]) -> list[list[str]]:
    """The names under each reading of their dates that is possible: day first, or month first."""
    dates = list(map(_YEAR_LAST.search, names))
    readings = [
        [_YEAR_LAST.sub(rf"\4-\{month}-\{day}", name) for name in names]
        for day, month in ((1, 3), (3, 1))
        if all(date and 1 <= int(date[month]) <= 12 and 1 <= int(date[day]) <= 31 for date in dates)
    ]
    return readings or [names]


def _padded_decimals(names: list[str]) -> list[str]:
    """The names with decimals of one length, so that 0.125 comes before 0.5.

    Digits after a point that end in 0, as in `take1.10`, are a counter or are padded already.
    """
    fractions = {fraction for name in names for _, fraction in _DECIMAL.findall(name)}
    width = max(map(len, fractions), default=0)
    if not width or any(fraction[1:].endswith("0") for fraction in fractions):
        return names
    return [_DECIMAL.sub(lambda n: f"{n[1]}.{n[2] or '':0<{width}}", name) for name in names]
