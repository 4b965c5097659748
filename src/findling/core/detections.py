"""The record that every detector returns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from findling.core.arrays import Flags, Floats, Ints, Names
from findling.core.errors import FindlingError


@dataclass(init=False, eq=False)
class Detections:
    """The objects found in one picture, column by column. Index it as you would an array.

    Attributes:
        boxes: (N, 4) `x1, y1, x2, y2`.
        scores: (N,) from 0 to 1; higher is surer.
        labels: (N,) class names.
        parts: (N, P, 4) boxes of each object's parts, NaN where it has fewer than P.
    """

    boxes: Floats
    scores: Floats
    labels: Names
    parts: Floats

    def __init__(
        self,
        boxes: ArrayLike = (),
        scores: ArrayLike = (),
        labels: ArrayLike = (),
        parts: ArrayLike | None = None,
    ) -> None:
        self.boxes = np.asarray(boxes, np.float32).reshape(-1, 4)
        count = len(self.boxes)
        self.scores = np.asarray(scores, np.float32).reshape(count)
        self.labels = np.asarray(labels, np.str_).reshape(count)
        self.parts = np.asarray(np.empty((count, 0, 4)) if parts is None else parts, np.float32)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, which: int | slice | Sequence[int] | Ints | Flags) -> "Detections":
        rows = np.atleast_1d(np.arange(len(self))[which])
        return Detections(self.boxes[rows], self.scores[rows], self.labels[rows], self.parts[rows])

    def best_first(self) -> "Detections":
        """Sorted by falling score; ties keep their order."""
        return self[np.argsort(-self.scores, kind="stable")]

    def at_least(self, threshold: float) -> "Detections":
        return self[self.scores >= np.float32(threshold)]

    @staticmethod
    def join(groups: Sequence["Detections"]) -> "Detections":
        if not groups:
            return Detections()
        most = max(group.parts.shape[1] for group in groups)
        parts = np.full((sum(map(len, groups)), most, 4), np.nan, np.float32)
        start = 0
        for group in groups:
            parts[start : start + len(group), : group.parts.shape[1]] = group.parts
            start += len(group)
        return Detections(
            np.concatenate([group.boxes for group in groups]),
            np.concatenate([group.scores for group in groups]),
            np.concatenate([group.labels for group in groups]),
            parts,
        )


def check_threshold(threshold: float | None) -> None:
    if threshold is not None and not 0 <= threshold <= 1:
        raise FindlingError(f"The threshold is {threshold}, but scores run from 0 to 1.")
