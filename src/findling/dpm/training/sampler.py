"""The order in which the default schedule samples the pictures."""

from collections.abc import Sequence, Set
from functools import cache

import numpy as np

from findling.core.interleaving import interleave
from findling.data.dataset import Sample
from findling.dpm.training.images import Variant

_MAX_CATCH_UP = 4  # Variants of a picture.


class ImageSampler:
    """Endless epochs over the labelled pictures, each with a background picture beside it.

    An epoch takes the classes in turn, so that even its start has all of them. The first epoch has
    the pictures as they are, unless it mirrors them; later ones augment them.
    """

    def __init__(self, samples: Sequence[Sample], seed: int) -> None:
        self._samples, self._seed = samples, seed
        self.labelled = [index for index, sample in enumerate(samples) if len(sample.boxes)]
        self.background = [index for index, sample in enumerate(samples) if not len(sample.boxes)]
        self.background_ratio = min(len(self.background) / len(self.labelled), 1)
        self._order = cache(self._make_order)

    def draw(self, start: int, count: int, mirror: bool) -> list[Variant]:
        """Variants of `count` labelled pictures, and of background pictures in proportion."""
        ratio, drawn = self.background_ratio, []
        for step in range(start, start + count):
            epoch, position = divmod(step, len(self.labelled))
            drawn.append((self._order(epoch)[position], epoch))
            if int((step + 1) * ratio) > int(step * ratio):
                epoch, position = divmod(int(step * ratio), len(self.background))
                drawn.append((self.background[position], epoch))
        return [(index, 2 * epoch + (mirror and (epoch + index) % 2)) for index, epoch in drawn]

    def catch_up(self, pictures: Set[int], count: int, mirror: bool) -> list[Variant]:
        """`pictures` as they are, then their latest variants among the first `count` drawn."""
        missed = [at for at in self.draw(0, count, mirror) if at[0] in pictures and at[1]]
        plain = [(index, 0) for index in sorted(pictures)]
        return plain + missed[::-1][: _MAX_CATCH_UP * len(pictures)]

    def _make_order(self, epoch: int) -> list[int]:
        samples = self._samples
        shuffled = np.random.default_rng([self._seed, epoch]).permutation(self.labelled).tolist()
        return interleave(shuffled, lambda index: samples[index].labels[samples[index].usable])
