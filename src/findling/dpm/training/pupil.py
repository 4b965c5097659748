"""What training knows about one class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from findling.core import boxes as geometry
from findling.core.arrays import Doubles, Flags, Floats, Ints
from findling.dpm.training.examples import Examples
from findling.dpm.training.mixture import Mixture
from findling.dpm.training.views import View

_MISS_IOU = 0.35
_HALF = 0.5


@dataclass(frozen=True, eq=False)
class Pupil:
    """A class with its mixture, and a cache for each star.

    Attributes:
        groups: the aspect group of each box of the data set; -1 for those of other classes.
        own_background: whether pictures that hold the class give negatives too.
    """

    name: str
    mixture: Mixture
    groups: Ints
    own_background: bool
    cache: tuple[Examples, ...] = ()

    def restarted(self, mixture: Mixture) -> Self:
        return replace(self, mixture=mixture, cache=tuple(map(Examples.none, mixture.stars)))

    def lessons(self, view: View) -> Ints:
        """The boxes of a view to learn from."""
        if view.mirrored and self.mixture.mirroring == "none":
            return np.zeros(0, np.int64)
        return np.flatnonzero(view.clear & (view.labels == self.name))

    def mines(self, view: View) -> bool:
        return self.own_background or self.name not in view.labels

    def misses(self, view: View, windows: Floats) -> Flags:
        """The windows that are surely not a good box of this class."""
        own = view.labels == self.name
        near = geometry.iou(windows, view.boxes[own]) > _MISS_IOU
        within = geometry.coverage(windows, view.boxes[own & ~view.clear]) > _HALF
        missed: Flags = ~(near.any(axis=1) | within.any(axis=1))
        return missed

    def scores(self) -> Doubles:
        """Of the cache's rows, star after star."""
        pairs = zip(self.cache, self.mixture.stars, strict=True)
        return np.concatenate([examples.scores(star.weights) for examples, star in pairs])

    @property
    def positive(self) -> Flags:
        return np.concatenate([examples.positive for examples in self.cache])

    @property
    def keys(self) -> Ints:
        return np.concatenate([examples.keys for examples in self.cache])

    def extended(self, finds: Sequence[Sequence[Examples]]) -> Self:
        """`finds` has, for each view, examples for each star."""
        return replace(self, cache=tuple(map(Examples.join, zip(self.cache, *finds, strict=True))))

    def keeping(self, rows: Flags) -> Self:
        by_star = np.split(rows, np.cumsum([len(examples) for examples in self.cache])[:-1])
        cache = (e if own.all() else e[own] for e, own in zip(self.cache, by_star, strict=True))
        return replace(self, cache=tuple(cache))
