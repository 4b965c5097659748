"""Distractors: objects that were in view beside the targets, and so are none of them."""

import math
from dataclasses import dataclass

import numpy as np

from findling.arrays import Doubles, Flags, Floats
from findling.core import boxes as geometry
from findling.media.video.frames import Frame
from findling.metrics.matching import max_weight_matching
from findling.tracking.appearance import describe, descriptor_distances

_MEMORY = 1.0  # Seconds for which one that the detector misses is still expected.
_GATE, _GATE_GROWTH = 0.6, 2.0  # In multiples of its side.
_APPEARANCE_MARGIN = math.log(1.5)
_MAX_MISSES = 2  # Searches in a row.


@dataclass(eq=False)
class _Distractor:
    box: Doubles
    descriptor: Floats
    seen: float
    is_certain: bool = True
    misses: int = 0


class Distractors:
    """Follows them from one search to the next, by nearest-neighbour matching."""

    def __init__(self, frame: Frame, boxes: Doubles) -> None:
        self._all: list[_Distractor] = []
        self.add(frame, boxes)

    @property
    def certain(self) -> Doubles:
        """The boxes of those that were never missed for long, and so cannot be another by now."""
        return np.reshape([one.box for one in self._all if one.is_certain], (-1, 4))

    def match(self, frame: Frame, found: Doubles, target_descriptors: Floats) -> Flags:
        """Move each to the nearest box within its gate. Returns which boxes were taken.

        None takes a box that is clearly more like a target, or it would carry off one that passes.
        """
        descriptors = describe(frame.pixels, found)
        as_target = descriptor_distances(target_descriptors, descriptors).min(axis=0)
        gains = np.zeros((len(self._all), len(found)))
        for row, one in enumerate(self._all):
            gate = _GATE + _GATE_GROWTH * (frame.time - one.seen)
            away = np.linalg.norm(geometry.centres(found - one.box), axis=1)
            distances = descriptor_distances(one.descriptor[None], descriptors)[0]
            possible = distances < as_target + _APPEARANCE_MARGIN
            gains[row] = possible * (1 - away / (gate * geometry.areas(one.box) ** 0.5))
            one.misses += 1
        rows, cols = max_weight_matching(gains)
        for row, col in zip(rows.tolist(), cols.tolist(), strict=True):
            is_certain = self._all[row].is_certain
            self._all[row] = _Distractor(found[col], descriptors[col], frame.time, is_certain)
        for one in self._all:
            one.is_certain &= one.misses <= _MAX_MISSES
        self._all = [one for one in self._all if frame.time - one.seen <= _MEMORY]
        return np.isin(np.arange(len(found)), cols)

    def add(self, frame: Frame, boxes: Doubles) -> None:
        for box, descriptor in zip(boxes, describe(frame.pixels, boxes), strict=True):
            self._all.append(_Distractor(box, descriptor, frame.time))
