"""The rule by which a model turns any picture into the pixels that it sees."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from findling.core.arrays import Pixels
from findling.media.pictures import Picture, as_pixels


@dataclass(frozen=True)
class PictureReader:
    """Call it with a picture to get upright 8-bit RGB."""

    def __call__(self, picture: Picture) -> Pixels:
        return as_pixels(picture)

    def fitted_to(self, paths: Sequence[Path]) -> Self:
        return self

    def header(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, header: dict[str, Any]) -> Self:
        return cls(**header)
