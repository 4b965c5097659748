"""The miss rate against false positives a picture, as pedestrian detectors are ranked.

The rules are those of Dollár, Wojek, Schiele and Perona (PAMI 2012), and of their `dbEval.m`.
"""

from dataclasses import dataclass, replace
from statistics import geometric_mean
from typing import Self

import numpy as np

from findling.arrays import Reals
from findling.core.boxes import centres, sizes
from findling.core.detections import Detections
from findling.data.dataset import Sample
from findling.metrics.match_table import MatchTable

REFERENCE_FPPI = tuple(10 ** (step / 4) for step in range(-8, 1))
"""The nine rates of false positives, from 0.01 to 1, over which the miss rate is averaged."""

_MIN_MISS_RATE = 1e-10  # The toolbox's stand-in for 0, which has no logarithm.
_MIN_HEIGHT, _MIN_VISIBLE, _ASPECT = 50, 0.65, 0.41
_HEIGHT_SLACK = 1.25  # A short detection may still find a person who is just tall enough.
_BORDER = np.array([4, 4, -6, -6])  # Columns 5 to 635 of 640, and rows 5 to 475, counted from 1.


@dataclass(frozen=True)
class MissCurve:
    """The corners of a staircase: each threshold that finds another object, falling.

    Attributes:
        false_positives: the mean number in a picture.
    """

    thresholds: tuple[float, ...]
    false_positives: tuple[float, ...]
    miss_rates: tuple[float, ...]

    @classmethod
    def of(cls, match_table: MatchTable) -> Self:
        scores, found, hits = match_table.running()
        corners = np.diff(hits, prepend=0) > 0
        pictures, objects = len(match_table.objects), match_table.objects.sum()
        columns = scores, (found - hits) / pictures, 1 - hits / objects
        return cls(*(tuple(column[corners].tolist()) for column in columns))

    def at(self, false_positives: float) -> float:
        """The lowest miss rate with no more false positives a picture than that."""
        corners = np.searchsorted(self.false_positives, false_positives, side="right")
        return self.miss_rates[corners - 1] if corners else 1.0

    def log_average(self) -> float:
        return geometric_mean(max(self.at(rate), _MIN_MISS_RATE) for rate in REFERENCE_FPPI)


def with_ignore_regions(sample: Sample) -> Sample:
    """The sample with difficult objects as crowds: a detection half inside one is ignored."""
    return replace(sample, crowd=~sample.usable)


def reasonable(sample: Sample) -> Sample:
    """Caltech's usual subset. The other people become ignore regions."""
    boxes, frame = sample.boxes, _BORDER + np.array([0, 0, sample.width, sample.height])
    inside = (boxes[:, :2] >= frame[:2]).all(axis=1) & (boxes[:, 2:] <= frame[2:]).all(axis=1)
    wanted = sample.usable & inside & (sizes(boxes)[:, 1] >= _MIN_HEIGHT)
    if sample.visible is not None:
        wanted &= sample.visible >= _MIN_VISIBLE
    boxes = np.where(wanted[:, None], _standard_width(boxes), boxes)
    return replace(sample, boxes=boxes, crowd=~wanted)


def reasonable_detections(found: Detections) -> Detections:
    tall = found[sizes(found.boxes)[:, 1] >= _MIN_HEIGHT / _HEIGHT_SLACK]
    return tall.reframed(_standard_width(tall.boxes))


def _standard_width(boxes: Reals) -> Reals:
    """The boxes at a fixed aspect ratio, since a pedestrian's width changes with the stride."""
    middles, halves = centres(boxes)[:, 0], _ASPECT * sizes(boxes)[:, 1] / 2
    return np.column_stack([middles - halves, boxes[:, 1], middles + halves, boxes[:, 3]])
