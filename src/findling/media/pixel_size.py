"""The size of a pixel in the real world, as `--pixel-size` or a picture's file gives it."""

import math
import re
from typing import NamedTuple

from findling.errors import FindlingError

METRES = {"nm": 1e-9, "um": 1e-6, "mm": 1e-3, "cm": 1e-2, "m": 1.0, "km": 1e3, "in": 0.0254}
"""The length of each unit."""

_SPELLINGS = {
    **dict.fromkeys(["\N{GREEK SMALL LETTER MU}m", "micron", "microns"], "um"),
    **dict.fromkeys(["inch", "inches"], "in"),
    **{
        f"{prefix}{word}": unit
        for prefix, unit in (("nano", "nm"), ("micro", "um"), ("milli", "mm"), ("centi", "cm"))
        for word in ("meter", "meters", "metre", "metres")
    },
    **dict.fromkeys(["meter", "meters", "metre", "metres"], "m"),
}
_NUMBER = r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_SIZE = re.compile(rf"{_NUMBER}(?:\s*x\s*{_NUMBER})?\s*(\w+)(?:/px|/pixel)?", re.IGNORECASE)


class PixelSize(NamedTuple):
    """The width and height of one pixel of the upright picture. The default is no calibration."""

    x: float = 1.0
    y: float = 1.0
    unit: str = "px"

    @staticmethod
    def parse(text: str) -> "PixelSize":
        """The size in text such as `0.5um`, or `0.5x0.8um` for pixels that are not square."""
        if isinstance(text, str) and (match := _SIZE.fullmatch(text.strip())):
            x, y = float(match[1]), float(match[2] or match[1])
            unit = "px" if match[3] == "px" else length_unit(match[3])
            if unit and min(x, y) > 0 and max(x, y) < math.inf:
                return PixelSize(x, y, unit)
        raise FindlingError(
            f"The pixel size is {text!r}. Give a number above 0 with its unit, as in 0.5um. "
            f"The units are {', '.join(METRES)} and px."
        )


def length_unit(spelling: str) -> str | None:
    """The key in `METRES` for a unit's symbol or name, if it is a known length."""
    name = spelling.strip().casefold()  # This also turns the micro sign into a mu.
    return name if name in METRES else _SPELLINGS.get(name)
