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
_SHRUNK_WEIGHT = 0.8  # A shrunken field shows many objects, and a few of them look right.
_LONE_WEIGHT = 0.7  # Where one object is the rule, a close-up of its part passes for another.
_GRAIN_SPREAD = 0.08
_IF_SHARP, _IF_SMOOTH, _HEAD_START = 0.03, 0.1, 0.01  # They decide where no object shows.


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
        weight = _SHRUNK_WEIGHT + _LONE_WEIGHT / self.framing.crowd
        support = {coarse: weight * self._evidence(coarse), fine: self._evidence(fine)}
        if fine.zoom == 1:
            # A field is as sharp as the training pictures. A finer copy of a scene may be too.
            excess = max(self.framing.grain - grain(self.picture), 0) / _GRAIN_SPREAD
            as_sharp = math.exp(-(excess**2) / 2)
            support[fine] = support[fine] * (1 + as_sharp) / 2 + _IF_SHARP * as_sharp
            support[coarse] += _IF_SMOOTH * (1 - as_sharp)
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
        """High if the usual number of objects are sure, and all that show are of usual sizes."""
        floor = self.detector.threshold / 2
        found = probes.look(self.detector, self.picture, window, floor)
        sureness = (found.scores - floor) / (1 - floor)
        weights = sureness * self.framing.typicality(found, probes.zoom)
        if not weights.any():
            return 0.0
        left, top, right, bottom = window
        share = (right - left) * (bottom - top) * probes.zoom**2 / math.prod(self.framing.usual)
        expected = math.ceil(self.framing.crowd * min(share, 1))
        return float(np.sort(weights)[-expected:].sum() / expected * weights.sum() / sureness.sum())

    def _contrast(self, window: Window) -> float:
        left, top, right, bottom = window
        step = max((right - left) // 64, 1)
        return float(self.picture[top:bottom:step, left:right:step].std(axis=(0, 1)).sum())
