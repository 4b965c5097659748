"""The record that every detector returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from findling.arrays import Bytes, Flags, Floats, Ints, Names
from findling.core import interchange
from findling.core.masks import MaskPatch, recut
from findling.errors import FindlingError

if TYPE_CHECKING:
    import supervision

_UNIT_BOX = np.array([0.0, 0.0, 1.0, 1.0])


@dataclass(init=False, eq=False)
class Detections:
    """The objects found in one picture, column by column. Index it as you would an array.

    Attributes:
        boxes: (N, 4) `x1, y1, x2, y2`.
        scores: (N,) from 0 to 1; higher is surer.
        labels: (N,) class names.
        parts: (N, P, 4) boxes of each object's parts, NaN where it has fewer than P.
        visibility: (N, P) of each part, from 0 (hidden) to 1; NaN where it is not known.
        masks: (N, S, S) from 0 to 255, stretched over each box; the object is where they exceed
            127. S is 0 if the method gives no masks.
    """

    boxes: Floats
    scores: Floats
    labels: Names
    parts: Floats
    visibility: Floats
    masks: Bytes

    def __init__(
        self,
        boxes: ArrayLike = (),
        scores: ArrayLike = (),
        labels: ArrayLike = (),
        parts: ArrayLike | None = None,
        visibility: ArrayLike | None = None,
        masks: ArrayLike | None = None,
    ) -> None:
        self.boxes = np.asarray(boxes, np.float32).reshape(-1, 4)
        count = len(self.boxes)
        self.scores = np.asarray(scores, np.float32).reshape(-1)
        self.labels = np.asarray(labels, np.str_).reshape(-1)
        if not count == len(self.scores) == len(self.labels):
            raise FindlingError(
                f"There are {count} boxes, {len(self.scores)} scores and {len(self.labels)} "
                "labels. Give a score and a label for each box."
            )
        self.parts = np.asarray(np.empty((count, 0, 4)) if parts is None else parts, np.float32)
        shape = self.parts.shape[:2]
        visibility = np.full(shape, np.nan) if visibility is None else visibility
        self.visibility = np.asarray(visibility, np.float32).reshape(shape)
        self.masks = np.empty((count, 0, 0), np.uint8) if masks is None else _levels(masks, count)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, which: int | slice | Sequence[int] | Ints | Flags) -> "Detections":
        rows = np.atleast_1d(np.arange(len(self))[which])
        return self.replace(**{name: column[rows] for name, column in vars(self).items()})

    @property
    def has_masks(self) -> bool:
        return bool(self.masks.shape[1])

    def replace(self, **columns: Any) -> "Detections":
        """With some columns changed. A mask moves and stretches with its box; see `reframed`."""
        return Detections(**vars(self) | columns)

    def reframed(self, boxes: ArrayLike) -> "Detections":
        """With other boxes, such as clipped ones, while each mask stays where it is."""
        found = self.replace(boxes=boxes, masks=self.masks.copy())
        if self.has_masks:
            side = self.masks.shape[1]
            for row in np.flatnonzero((found.boxes != self.boxes).any(axis=1)):
                found.masks[row] = recut(self.masks[row], self.boxes[row], found.boxes[row], side)
        return found

    def best_first(self) -> "Detections":
        """Sorted by falling score; ties keep their order."""
        return self[np.argsort(-self.scores, kind="stable")]

    def at_least(self, threshold: float) -> "Detections":
        return self[self.scores >= np.float32(threshold)]

    def mask(self, index: int, width: int, height: int) -> Flags:
        """(height, width): the pixels of one object, in a picture of that size."""
        return self.patch(index, width, height).pasted(width, height)

    def patch(self, index: int, width: int, height: int) -> MaskPatch:
        """Like `mask`, but only within the object's box."""
        if not self.has_masks:
            raise FindlingError("These detections have no masks. An ism model gives them.")
        return MaskPatch.of(self.masks[index], self.boxes[index], width, height)

    def to_table(self) -> dict[str, Floats | Names]:
        """The columns `label, score, x1, y1, x2, y2`, for a pandas or polars `DataFrame`."""
        edges = dict(zip(("x1", "y1", "x2", "y2"), self.boxes.T.copy(), strict=True))
        return {"label": self.labels.copy(), "score": self.scores.copy(), **edges}

    def to_supervision(
        self, classes: interchange.Classes = (), size: tuple[int, int] | None = None
    ) -> "supervision.Detections":
        """`classes` numbers the labels, and masks need the picture's `size`: width and height.

        What `Model.detect` returns knows both. Otherwise, the labels are numbered alphabetically.
        """
        numbered = classes if len(classes) else np.unique(self.labels).tolist()
        return interchange.to_supervision(vars(self), numbered, size)

    @staticmethod
    def from_supervision(
        theirs: "supervision.Detections", classes: interchange.Classes = ()
    ) -> "Detections":
        """Labels come from `classes` by `class_id`, else from `class_name`, else are the ids."""
        return Detections(**interchange.from_supervision(theirs, classes))

    @staticmethod
    def join(groups: Sequence["Detections"]) -> "Detections":
        if not groups:
            return Detections()
        most = max(group.parts.shape[1] for group in groups)
        side = max(group.masks.shape[1] for group in groups)
        columns = zip(*(vars(group._widened(most, side)).values() for group in groups), strict=True)
        return Detections(*map(np.concatenate, columns))

    def _widened(self, parts: int, side: int) -> "Detections":
        """With room for that many parts, and masks of that side."""
        found, count = self, len(self)
        if extra := parts - self.parts.shape[1]:
            found = found.replace(
                parts=np.hstack([self.parts, np.full((count, extra, 4), np.nan)]),
                visibility=np.hstack([self.visibility, np.full((count, extra), np.nan)]),
            )
        if side != self.masks.shape[1]:
            masks = [recut(mask, _UNIT_BOX, _UNIT_BOX, side) for mask in self.masks]
            found = found.replace(masks=np.array(masks, np.uint8).reshape(count, side, side))
        return found


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise FindlingError(f"The threshold is {threshold}, but scores run from 0 to 1.")


def _levels(masks: ArrayLike, count: int) -> Bytes:
    """Flags or chances would all be taken for ground, so only bytes will do."""
    given = np.asarray(masks)
    if given.dtype != np.uint8 or given.shape != (count, *given.shape[-1:] * 2):
        raise FindlingError(
            f"The masks are {given.dtype} of shape {given.shape}. Give uint8 from 0 to 255, a "
            f"square for each of the {count} boxes."
        )
    return given
