"""What a user may set for `ism`. `None` leaves a value to the data, or to the preset."""

from typing import Literal

from pydantic import Field

from findling.core.settings import Settings


class IsmSettings(Settings):
    """The settings of training.

    Attributes:
        preset: `paper` has few objects, even vote weights and no verifier.
        contrast: by how many grey levels a blob must stand out to be a keypoint.
        similarity: the mean correlation of two clusters' descriptors at which merging stops.
        entries: the most that the codebook keeps.
        mirror: whether the mirror image of an object is one too.
        verify: whether a linear model moves and scores each box that the votes propose.
        smallest, largest: the sizes of object to find: the root of their area, in pixels.
    """

    preset: Literal["default", "paper"] = "default"
    descriptor: Literal["gradients", "patch"] = "gradients"
    contrast: float = Field(4.0, gt=0, le=255)
    similarity: float | None = Field(None, gt=0, lt=1)
    entries: int | None = Field(None, ge=1, le=20_000)
    mirror: bool | None = None
    verify: bool | None = None
    smallest: float | None = Field(None, ge=5, le=100_000)
    largest: float | None = Field(None, ge=5, le=100_000)
