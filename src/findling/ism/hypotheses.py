"""The objects that the votes of one class propose, and the evidence for each."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from findling.arrays import Floats, Ints, Reals
from findling.core import boxes as geometry
from findling.core.nms import nms
from findling.ism.codebook import Matches
from findling.ism.modes import Support, mean_shift, peaks, support
from findling.ism.voting import Occurrences, Votes

_SEEDS_A_MODE = 2
_SAME_MODE = 0.65  # The IoU of two modes' squares.
_ZONES = 3  # Along each side of a box.
EVIDENCE = 1 + _ZONES**2


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """`places` are modes of the `votes`, which the `parts` cast by what was `seen` in training."""

    parts: Matches
    seen: Occurrences
    votes: Votes
    places: Floats

    @classmethod
    def strongest(
        cls, parts: Matches, seen: Occurrences, votes: Votes, count: int, weakest: float
    ) -> Self:
        places, strengths = mean_shift(votes, peaks(votes, _SEEDS_A_MODE * count))
        best_first = np.argsort(-strengths, kind="stable")
        places = places[best_first[strengths[best_first] > weakest]]
        squares = geometry.from_centres(places[:, :2], np.exp2(places[:, 2:]))
        return cls(parts, seen, votes, places[nms(squares, _SAME_MODE)][:count])

    @classmethod
    def near(cls, parts: Matches, seen: Occurrences, votes: Votes, boxes: Reals) -> Self:
        """The mode that each box's own place climbs to."""
        seeds = np.column_stack([geometry.centres(boxes), np.log2(geometry.areas(boxes)) / 2])
        return cls(parts, seen, votes, mean_shift(votes, seeds.astype(np.float32))[0])

    @cached_property
    def support(self) -> Support:
        return support(self.votes, self.places)

    @cached_property
    def strengths(self) -> Reals:
        """The weight of the votes for each."""
        return self._sums(1.0).clip(min=1e-6)

    @cached_property
    def boxes(self) -> Reals:
        """Each has the mean shape of the objects that its votes come from."""
        aspects = self._sums(self.seen.offsets[self._sources[:, 1], 3]) / self.strengths
        sides = np.exp2(self.places[:, 2:] + aspects[:, None] * [0.5, -0.5])
        return geometry.from_centres(self.places[:, :2], sides)

    @cached_property
    def evidence(self) -> Floats:
        """(N, EVIDENCE) how strong the votes are, and how they spread over the zones of the box."""
        zones = self._places * _ZONES**2
        for axis, stride in enumerate((1, _ZONES)):
            low, side = self.boxes[:, axis], geometry.sizes(self.boxes)[:, axis]
            within = self.parts.points[self._sources[:, 0], axis] - low[self._places]
            zone = (within * (_ZONES / side)[self._places]).clip(0, _ZONES - 1)
            zones += stride * zone.astype(int)
        shape = len(self.places), _ZONES**2
        spread = np.bincount(zones, self._weights, math.prod(shape)).reshape(shape)
        strengths = self.strengths[:, None]
        return np.hstack([np.log(strengths), np.sqrt(spread / strengths)], dtype=np.float32)

    def _sums(self, values: Reals | float) -> Reals:
        return np.bincount(self._places, self._weights * values, len(self.places)).astype(float)

    @cached_property
    def _places(self) -> Ints:
        return self.support.places

    @cached_property
    def _weights(self) -> Floats:
        weights: Floats = self.votes.ballots[self.support.votes, 3]
        return weights

    @cached_property
    def _sources(self) -> Ints:
        return self.votes.sources.take(self.support.votes, axis=0)
