"""What a user may set for `dpm`. `None` leaves a value to the data, or to the preset."""

from typing import Literal

from pydantic import Field

from findling.core.settings import Settings


class DpmSettings(Settings):
    """The settings of training.

    Attributes:
        preset: `paper` is the schedule of voc-release5, made for thousands of pictures.
        components: aspect groups a class.
        parts: of each component.
        mirror: whether the mirror image of an object is one too.
        c: the weight of the SVM's loss against its regulariser.
        smallest: the size of the smallest object to find: the root of its area, in pixels.
        interval: pyramid levels an octave, at detection.
        cache_mb: the most memory for the examples of all classes.
        cascade: whether the model prunes its search. By default, where that loses nothing.
    """

    preset: Literal["default", "paper"] = "default"
    components: int | None = Field(None, ge=1, le=12)
    parts: int = Field(8, ge=0, le=16)
    mirror: bool | None = None
    c: float | None = Field(None, gt=0)
    smallest: float | None = Field(None, ge=5)
    interval: int | None = Field(None, ge=1, le=20)
    cache_mb: float = Field(500, ge=0)
    cascade: bool | None = None

    def ignored(self) -> dict[str, str]:
        if self.cascade and not self.parts:
            return {"cascade": "it prunes the search for parts, and parts is 0"}
        return {}
