"""Object hypotheses: the maxima of one class's votes, and the evidence for each."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from findling.arrays import Floats, Ints, Reals
from findling.core import boxes as geometry
from findling.core.nms import nms
from findling.ism.codebook import KeypointMatches
from findling.ism.modes import Support, mean_shift, peaks, support
from findling.ism.voting import Occurrences, Votes

_SEEDS_PER_MODE = 2
_MODE_NMS_IOU = 0.65  # The IoU of two modes' squares.
_ZONES = 3  # Along each side of a box.
EVIDENCE = 1 + _ZONES**2


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """The `modes` of the `votes` that `matches` cast through `occurrences`."""

    matches: KeypointMatches
    occurrences: Occurrences
    votes: Votes
    modes: Floats

    @classmethod
    def strongest(
        cls,
        matches: KeypointMatches,
        occurrences: Occurrences,
        votes: Votes,
        count: int,
        min_strength: float,
    ) -> Self:
        """Up to `count` distinct modes that are stronger than `min_strength`, strongest first."""
        modes, strengths = mean_shift(votes, peaks(votes, _SEEDS_PER_MODE * count))
        best_first = np.argsort(-strengths, kind="stable")
        modes = modes[best_first[strengths[best_first] > min_strength]]
        squares = geometry.from_centres(modes[:, :2], np.exp2(modes[:, 2:]))
        return cls(matches, occurrences, votes, modes[nms(squares, _MODE_NMS_IOU)][:count])

    @classmethod
    def near(
        cls, matches: KeypointMatches, occurrences: Occurrences, votes: Votes, boxes: Reals
    ) -> Self:
        """The modes that mean shift reaches from the boxes' centres and sizes."""
        seeds = np.column_stack([geometry.centres(boxes), np.log2(geometry.areas(boxes)) / 2])
        return cls(matches, occurrences, votes, mean_shift(votes, seeds.astype(np.float32))[0])

    @cached_property
    def support(self) -> Support:
        return support(self.votes, self.modes)

    @cached_property
    def strengths(self) -> Reals:
        """The summed weight of the votes for each hypothesis."""
        return self._sums(1.0).clip(min=1e-6)

    @cached_property
    def boxes(self) -> Reals:
        """(N, 4) boxes, each with the mean aspect ratio of the objects that its votes come from."""
        aspects = self._sums(self.occurrences.offsets[self._sources[:, 1], 3]) / self.strengths
        sides = np.exp2(self.modes[:, 2:] + aspects[:, None] * [0.5, -0.5])
        return geometry.from_centres(self.modes[:, :2], sides)

    @cached_property
    def evidence(self) -> Floats:
        """(N, EVIDENCE) how strong the votes are, and how they spread over the zones of the box."""
        zones = self.support.modes * _ZONES**2
        for axis, stride in enumerate((1, _ZONES)):
            low, side = self.boxes[:, axis], geometry.sizes(self.boxes)[:, axis]
            within = self.matches.points[self._sources[:, 0], axis] - low[self.support.modes]
            zone = (within * (_ZONES / side)[self.support.modes]).clip(0, _ZONES - 1)
            zones += stride * zone.astype(int)
        shape = len(self.modes), _ZONES**2
        spread = np.bincount(zones, self._weights, math.prod(shape)).reshape(shape)
        strengths = self.strengths[:, None]
        return np.hstack([np.log(strengths), np.sqrt(spread / strengths)], dtype=np.float32)

    def _sums(self, values: Reals | float) -> Reals:
        weights = self._weights * values
        return np.bincount(self.support.modes, weights, len(self.modes)).astype(float)

    @cached_property
    def _weights(self) -> Floats:
        weights: Floats = self.votes.table[self.support.votes, 3]
        return weights

    @cached_property
    def _sources(self) -> Ints:
        return self.votes.sources.take(self.support.votes, axis=0)
