"""Labelled pictures, the same whatever format they came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from findling.arrays import Doubles, Flags, Names
from findling.data.masks.mask import Mask


@dataclass(frozen=True, eq=False)
class Sample:
    """One picture and its true objects. A sample with no boxes is background.

    Attributes:
        width, height: of the upright picture.
        boxes: (N, 4), in doubles so that a match at exactly an IoU limit goes as the file says.
        difficult: objects that need not be found, and that do no harm when found.
        crowd: regions that hold many objects, not boxed one by one.
        masks: a polygon, a painted mask or None for each box; empty where no box has one. Code
            that moves boxes or takes some away must do the same here, or empty it.
        visible: the share of each object that nothing hides; None where no label speaks of it.
        tracked: whether it is a video's frame, whose boxes a tracker made.
    """

    path: Path
    width: int
    height: int
    boxes: Doubles
    labels: Names
    difficult: Flags
    crowd: Flags
    split: str | None = None
    masks: tuple[Mask | None, ...] = ()
    visible: Doubles | None = None
    tracked: bool = False

    @property
    def usable(self) -> Flags:
        """The boxes that are neither difficult nor crowds."""
        return ~(self.difficult | self.crowd)

    def mask(self, index: int) -> Flags | None:
        """(height, width): the pixels of the object in that box, or None if it has no mask."""
        mask = self.masks[index] if self.masks else None
        return mask.pixels(self.width, self.height) if mask else None


@dataclass(frozen=True, eq=False)
class Dataset:
    samples: tuple[Sample, ...]
    classes: tuple[str, ...]

    def __repr__(self) -> str:
        boxes = sum(len(sample.boxes) for sample in self)
        return f"Dataset({len(self)} pictures, {boxes} boxes, classes={self.classes})"

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)

    @property
    def is_tracked(self) -> bool:
        """Whether most of the pictures with objects are frames that a tracker labelled."""
        return sum(1 if s.tracked else -1 for s in self if s.usable.any()) > 0

    def boxed_classes(self) -> set[str]:
        """Those that have a clear box."""
        return {name for sample in self for name in sample.labels[sample.usable].tolist()}
