"""The objects that were in view beside the targets, and so are none of them."""

import math
from dataclasses import dataclass

import numpy as np

from findling.arrays import Doubles, Flags, Floats
from findling.core import boxes as geometry
from findling.media.video.frames import Frame
from findling.metrics.assignment import best_pairs
from findling.tracking.multi.appearance import describe, unlikeness

_MEMORY = 1.0  # Seconds for which one that the detector misses is still expected.
_REACH, _REACH_A_SECOND = 0.6, 2.0  # In multiples of its side.
_CLEARLY_LIKER = math.log(1.5)
_MAX_MISSES = 2  # Searches in a row.


@dataclass(eq=False)
class Bystander:
    box: Doubles
    look: Floats
    seen: float
    is_certain: bool = True
    misses: int = 0


class Bystanders:
    def __init__(self, frame: Frame, boxes: Doubles) -> None:
        self._all: list[Bystander] = []
        self.add(frame, boxes)

    @property
    def certain(self) -> Doubles:
        """The boxes of those that were never missed for long, and so cannot be another by now."""
        return np.reshape([one.box for one in self._all if one.is_certain], (-1, 4))

    def claim(self, frame: Frame, found: Doubles, targets_looks: Floats) -> Flags:
        """Each moves to the nearest of the boxes, if one is in reach. Says which were taken.

        None takes a box that is clearly more like a target, or it would carry off one that passes.
        """
        looks = describe(frame.pixels, found)
        as_target = unlikeness(targets_looks, looks).min(axis=0)
        gains = np.zeros((len(self._all), len(found)))
        for row, one in enumerate(self._all):
            reach = _REACH + _REACH_A_SECOND * (frame.time - one.seen)
            away = np.linalg.norm(geometry.centres(found - one.box), axis=1)
            possible = unlikeness(one.look[None], looks)[0] < as_target + _CLEARLY_LIKER
            gains[row] = possible * (1 - away / (reach * geometry.areas(one.box) ** 0.5))
            one.misses += 1
        rows, cols = best_pairs(gains)
        for row, col in zip(rows.tolist(), cols.tolist(), strict=True):
            self._all[row] = Bystander(
                found[col], looks[col], frame.time, self._all[row].is_certain
            )
        for one in self._all:
            one.is_certain &= one.misses <= _MAX_MISSES
        self._all = [one for one in self._all if frame.time - one.seen <= _MEMORY]
        return np.isin(np.arange(len(found)), cols)

    def add(self, frame: Frame, boxes: Doubles) -> None:
        looks = describe(frame.pixels, boxes)
        self._all += [Bystander(*each, frame.time) for each in zip(boxes, looks, strict=True)]
