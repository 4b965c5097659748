"""The match rules of the UIUC cars (Agarwal, Awan and Roth, PAMI 2004), as their evaluators apply.

They compare windows of 100 by 40, or of that shape, in whole pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from findling.arrays import Doubles, Flags, Reals
from findling.core.boxes import centres, sizes
from findling.core.detections import Detections
from findling.data.dataset import Dataset, Sample
from findling.errors import FindlingError
from findling.metrics.match_table import MatchTable
from findling.metrics.matching import Pairs, match

_WIDTH, _SHAPE = 100, np.array([1, 0.4])
_TOLERANCE = 0.25  # Of the true window's size.
_ASPECT_TOLERANCE = 0.05


@dataclass(frozen=True)
class WindowRule:
    """At a single scale, only a detection's place is judged, and otherwise its width too."""

    single_scale: bool

    @classmethod
    def of(cls, data: Dataset) -> Self:
        widths = []
        for sample in data:
            width, height = sizes(_unclipped(sample.boxes, sample)).T
            if (abs(height - _SHAPE[1] * width) > _ASPECT_TOLERANCE * height).any():
                raise FindlingError(
                    f"{sample.path} has a box that is not shaped 100 by 40, as the UIUC cars are. "
                    "Choose another metric."
                )
            widths += np.rint(width).tolist()
        return cls(set(widths) == {_WIDTH})

    def match_table(self, found: Detections, sample: Sample, classes: Sequence[str]) -> MatchTable:
        """Each detection, given best first, takes the first free car in reach."""
        near = _within_tolerance(
            self.windows(found.boxes, sample), self.windows(sample.boxes, sample)
        )
        near &= found.labels[:, None] == sample.labels
        pairs = Pairs.from_matrix(near / np.arange(1, len(sample.boxes) + 1), np.finfo(float).tiny)
        return MatchTable.of_matches(
            found, match(pairs, len(found), ~sample.usable, sample.crowd), sample, classes
        )

    def windows(self, boxes: Reals, sample: Sample) -> Doubles:
        """(N, 3) the left, top and width of the window around each box's centre."""
        boxes = _unclipped(boxes, sample)
        widths = np.full((len(boxes), 1), _WIDTH) if self.single_scale else sizes(boxes)[:, :1]
        return np.rint(np.hstack([centres(boxes) - widths * _SHAPE / 2, widths]), dtype=np.float64)


def _within_tolerance(found: Doubles, true: Doubles) -> Flags:
    """(N, M) whether the centre and the width lie in an ellipsoid around the true ones."""
    ours, theirs = (w + np.floor(w[:, 2:] * [*_SHAPE / 2, 0]) for w in (found, true))
    axes = true[:, 2:] * [*_TOLERANCE * _SHAPE, _TOLERANCE]
    return np.asarray(((ours[:, None] - theirs) ** 2 / axes**2).sum(axis=2) <= 1)


def _unclipped(boxes: Reals, sample: Sample) -> Doubles:
    """A window may leave the picture, where Findling's boxes end. Its shape says how far."""
    whole = boxes.astype(np.float64)
    lacking = (sizes(whole) / _SHAPE).max(axis=1, keepdims=True) * _SHAPE - sizes(whole)
    before, after = whole[:, :2] <= 0, whole[:, 2:] >= [sample.width, sample.height]
    lacking /= np.maximum(before.astype(int) + after, 1)
    whole += np.hstack([-lacking * before, lacking * after])
    return whole
