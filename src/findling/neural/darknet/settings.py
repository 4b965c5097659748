"""What a user may set when opening a Darknet network. `--help` imports it, so it avoids NumPy."""

import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from findling.core.settings import Settings

MAX_SIDE = 8192

Fit = Literal["stretch", "letterbox"]
_Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class DarknetSettings(Settings):
    """The settings for opening a Darknet network."""

    cfg: Path | None = None
    weights: Path | None = None
    names: Path | tuple[str, ...] | None = None
    size: tuple[_Side, _Side] | None = None
    fit: Fit | None = None
    winograd: bool = True

    @field_validator("size", mode="before")
    @classmethod
    def _width_and_height(cls, size: object) -> object:
        if not isinstance(size, str | int):
            return size
        sides = re.split(r"\s*[x,]\s*", str(size).lower())
        return sides * 2 if len(sides) == 1 else sides
