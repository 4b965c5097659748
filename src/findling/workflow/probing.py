"""Choosing how to search a picture of an unfamiliar size, from a few looks at it.

The choice never depends on the caller's threshold, which so still only filters.
"""

import math
from dataclasses import dataclass
from functools import partial
from statistics import fmean

import numpy as np

from findling.core.arrays import Pixels
from findling.core.detector import Detector
from findling.runtime.threads import parallel_map
from findling.workflow.framing import Framing, Range, grain
from findling.workflow.tiling import Tiling, Window

_MOST_PROBES = 3
_PIECES_A_PROBE = 3
_SHRUNK_WEIGHT = 0.7  # A shrunken field shows many objects, and a few of them look right.
_GRAIN_WEIGHT, _GRAIN_SPREAD = 0.15, 0.08
_HEAD_START = 0.02


@dataclass(frozen=True, eq=False)
class Probing:
    framing: Framing
    detector: Detector
    picture: Pixels

    def choose(self, wanted: Range | None) -> Tiling:
        tilings = self.framing.tilings(self.detector, self.picture, wanted)
        if len(tilings) == 1:
            return tilings[0]
        coarse, fine = sorted(tilings, key=lambda tiling: tiling.zoom)
        support = {coarse: _SHRUNK_WEIGHT * self._evidence(coarse), fine: self._evidence(fine)}
        if fine.zoom == 1:
            # Where there are no objects to go by: a finer copy of a scene is smoother.
            excess = max(self.framing.grain - grain(self.picture), 0) / _GRAIN_SPREAD
            as_sharp = math.exp(-(excess**2) / 2)
            support[fine] += _GRAIN_WEIGHT * as_sharp
            support[coarse] += _GRAIN_WEIGHT * (1 - as_sharp)
        support[tilings[0]] += _HEAD_START
        return max(tilings, key=support.__getitem__)

    def _evidence(self, tiling: Tiling) -> float:
        """From 0 to 1: how much the busiest pieces look like training pictures, at this zoom."""
        probes = self.framing.for_probes(tiling, self.detector, self.picture)
        windows = [piece.window for piece in probes.pieces(self.picture)]
        count = min(max(len(windows) // _PIECES_A_PROBE, 1), _MOST_PROBES)
        busiest = sorted(windows, key=self._contrast, reverse=True)[:count]
        return fmean(parallel_map(partial(self._look, probes), busiest))

    def _look(self, probes: Tiling, window: Window) -> float:
        floor = self.detector.threshold / 2
        found = probes.look(self.detector, self.picture, window, floor)
        weights = (found.scores - floor) / (1 - floor) * self.framing.typicality(found, probes.zoom)
        left, top, right, bottom = window
        share = (right - left) * (bottom - top) * probes.zoom**2 / math.prod(self.framing.usual)
        expected = math.ceil(self.framing.crowd * min(share, 1))
        return float(np.sort(weights)[-expected:].sum()) / expected

    def _contrast(self, window: Window) -> float:
        left, top, right, bottom = window
        step = max((right - left) // 64, 1)
        return float(self.picture[top:bottom:step, left:right:step].std(axis=(0, 1)).sum())
