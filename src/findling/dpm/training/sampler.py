"""The order in which the default schedule sees the pictures."""

from collections.abc import Sequence, Set
from functools import cache

import numpy as np

from findling.core.interleaving import interleave
from findling.data.dataset import Sample

_MISSED_VIEWS = 4  # Of a picture.


class Rota:
    """Endless passes over the labelled pictures, each with a background picture beside it.

    A pass takes the classes in turn, so that even its start has all of them. The first pass shows
    the pictures as they are, unless it mirrors them; later ones vary them.
    """

    def __init__(self, samples: Sequence[Sample], seed: int) -> None:
        self._samples, self._seed = samples, seed
        self.labelled = [index for index, sample in enumerate(samples) if len(sample.boxes)]
        self.background = [index for index, sample in enumerate(samples) if not len(sample.boxes)]
        self.background_share = min(len(self.background) / len(self.labelled), 1)
        self._order = cache(self._make_order)

    def views(self, start: int, count: int, mirror: bool) -> list[tuple[int, int]]:
        """(picture, variation) for `count` labelled pictures, and for background in proportion."""
        share = self.background_share
        views = []
        for turn in range(start, start + count):
            lap, place = divmod(turn, len(self.labelled))
            views.append((self._order(lap)[place], lap))
            if int((turn + 1) * share) > int(turn * share):
                lap, place = divmod(int(turn * share), len(self.background))
                views.append((self.background[place], lap))
        return [(index, 2 * lap + (mirror and (lap + index) % 2)) for index, lap in views]

    def catch_up(self, pictures: Set[int], turns: int, mirror: bool) -> list[tuple[int, int]]:
        """`pictures` as they are, then the latest views of them among the first `turns`."""
        missed = [view for view in self.views(0, turns, mirror) if view[0] in pictures and view[1]]
        plain = [(index, 0) for index in sorted(pictures)]
        return plain + missed[::-1][: _MISSED_VIEWS * len(pictures)]

    def _make_order(self, lap: int) -> list[int]:
        samples = self._samples
        shuffled = np.random.default_rng([self._seed, lap]).permutation(self.labelled).tolist()
        return interleave(shuffled, lambda index: samples[index].labels[samples[index].usable])
