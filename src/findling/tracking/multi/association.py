"""Who is who: the log odds that a detection, or a newcomer, is a known target."""

from collections.abc import Sequence

import numpy as np

from findling.arrays import Doubles, Ints, Names, Reals
from findling.metrics.assignment import best_pairs
from findling.tracking.multi.appearance import Likeness, unlikeness
from findling.tracking.multi.motion import Habits
from findling.tracking.multi.target import Candidates, Target

# All in log odds, against the chance that the detection is clutter or something new.
_CROWDED_ROOM = 20.0
"""With more room than this, a detection near a target is less and less likely to be chance."""
_UNCONFIRMED = -2.0
_OTHER_CLASS = -4.0
_RETURN_BASE = 2.0
_SECOND_THOUGHTS = 2.0
_HANDOVER_SECONDS = 0.5
"""A dying target may cling to stray detections for so long after its successor is born."""


class Association:
    """Matches by motion and by looks, and learns from its own matches how to weigh them."""

    def __init__(self, appearance_weight: float) -> None:
        self.habits = Habits()
        self._likeness = Likeness()
        self._appearance_weight = appearance_weight

    def match(
        self, targets: Sequence[Target], found: Candidates, last_round: float
    ) -> list[tuple[Target, int]]:
        """Pair targets with this frame's detections."""
        if not targets:
            return []
        noises = self.habits.noise * found.doubts[:, None]
        distances = unlikeness(np.array([target.look for target in targets]), found.looks)
        unseen = np.array([last_round - target.detected for target in targets])
        unconfirmed = np.array([not target.id for target in targets])
        gains = (
            _fits(targets, found.shapes, noises, found.labels)
            + self._looks(distances) * (1 + found.clearness) / 2
            + np.log(found.confidences * (1 + found.room / _CROWDED_ROOM))
            + (_UNCONFIRMED * unconfirmed - np.log1p(unseen / 0.1))[:, None]
        )
        rows, cols = best_pairs(gains)
        self._learn_looks(distances, found, rows[~unconfirmed[rows]], cols[~unconfirmed[rows]])
        return [(targets[row], col) for row, col in zip(rows, cols.tolist(), strict=True)]

    def recognise(
        self, lost: Sequence[Target], newcomers: Sequence[Target]
    ) -> list[tuple[Target, Target]]:
        """Pair lost targets with newly confirmed ones, whose several looks say more than one."""
        if not lost or not newcomers:
            return []
        shapes = np.array([target.motion.shape for target in newcomers])
        noises = np.tile(self.habits.noise, (len(newcomers), 1))
        labels = np.array([target.label for target in newcomers])
        looks = (np.array([target.look for target in group]) for group in (lost, newcomers))
        gains = _fits(lost, shapes, noises, labels) + self._looks(unlikeness(*looks)) + _RETURN_BASE
        overlap = np.subtract.outer([t.last_sure for t in lost], [t.first_sure for t in newcomers])
        older = np.less.outer([t.named for t in lost], [t.named for t in newcomers])
        gains -= _SECOND_THOUGHTS * np.array([bool(t.id) for t in newcomers])
        rows, cols = best_pairs(gains * (older & (overlap <= _HANDOVER_SECONDS)))
        return [(lost[row], newcomers[col]) for row, col in zip(rows, cols, strict=True)]

    def _looks(self, distances: Reals) -> Doubles:
        return self._appearance_weight * self._likeness.evidence(distances)

    def _learn_looks(self, distances: Reals, found: Candidates, rows: Ints, cols: Ints) -> None:
        clean = (found.confidences[cols] > 0.5) & (found.clearness[cols] > 0.7)
        between = distances[np.ix_(rows[clean], cols)]
        same = np.eye(len(cols), dtype=np.bool_)[clean]
        self._likeness.learn(between[same], between[~same])


def _fits(targets: Sequence[Target], shapes: Doubles, noises: Doubles, labels: Names) -> Doubles:
    fits = np.array([target.motion.fits(shapes, noises) for target in targets])
    for row, target in enumerate(targets):
        if target.carried:  # Its correlation tracker is as likely to be right as wrong.
            fits[row] = np.logaddexp(fits[row], target.carried.fits(shapes, noises)) - np.log(2)
    other_class = np.array([target.label for target in targets])[:, None] != labels
    return np.where(other_class, fits + _OTHER_CLASS, fits)
