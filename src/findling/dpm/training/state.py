"""What training knows about one class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from findling.arrays import Doubles, Flags, Floats, Ints, Names
from findling.core.nms import overlaps_any
from findling.data.dataset import Dataset
from findling.dpm.training.images import View
from findling.dpm.training.init.parts import with_parts
from findling.dpm.training.mixture import Mixture
from findling.dpm.training.svm.cache import Examples

_MISS_IOU = 0.35
_HALF = 0.5
_MIN_EXAMPLES = 600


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
    cache: tuple[Examples, ...]
    own_background: bool = True

    def having(self, mixture: Mixture) -> Self:
        return replace(self, mixture=mixture)

    def halfway_from(self, earlier: Self) -> Self:
        means = [(now + then) / 2 for now, then in zip(self.weights, earlier.weights, strict=True)]
        return self.having(self.mixture.with_weights(means))

    def given_parts(self, count: int, side: int | None, random: np.random.Generator) -> Self:
        """With an empty cache, since the old examples lack the parts."""
        stars = self.mixture.stars
        if count:
            stars = tuple(with_parts(star, count, side, random) for star in stars)
        mixture = replace(self.mixture, stars=stars)
        return replace(self, mixture=mixture, cache=tuple(map(Examples.none, stars)))

    def accepts(self, mirrored: bool) -> bool:
        return not mirrored or self.mixture.mirrored

    def lessons(self, view: View) -> Ints:
        """The boxes of a view to learn from."""
        return np.flatnonzero(
            view.usable & (view.labels == self.name) & self.accepts(view.mirrored)
        )

    def mines(self, labels: Names) -> bool:
        """Whether a picture with these objects gives negatives."""
        return self.own_background or self.name not in labels

    def misses(self, view: View, windows: Floats) -> Flags:
        """The windows that are surely not a good box of this class."""
        own = view.labels == self.name
        near = overlaps_any(windows, view.boxes[own], nms_iou=_MISS_IOU)
        return ~(near | overlaps_any(windows, view.boxes[own & ~view.usable], nms_ioa=_HALF))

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

    @property
    def weights(self) -> list[Doubles]:
        return [star.weights for star in self.mixture.stars]

    @property
    def has_both_signs(self) -> bool:
        return bool(self.positive.any() and not self.positive.all())

    @property
    def is_taught(self) -> bool:
        return any(star.root.any() for star in self.mixture.stars)

    def capacity(self, megabytes: float) -> int:
        """The number of examples that fit in so much memory, but enough to learn from."""
        return max(int(megabytes * 1e6 / max(map(len, self.weights))), _MIN_EXAMPLES)

    def rows_after(self, earlier: Self) -> Flags:
        """The rows that were added to the cache of `earlier`."""
        pairs = zip(self.cache, earlier.cache, strict=True)
        return np.concatenate([np.arange(len(now)) >= len(then) for now, then in pairs])

    def extended(self, finds: Sequence[Sequence[Examples]]) -> Self:
        """`finds` has, for each view, examples for each star."""
        return replace(self, cache=tuple(map(Examples.join, zip(self.cache, *finds, strict=True))))

    def keeping(self, rows: Flags) -> Self:
        by_star = np.split(rows, np.cumsum([len(examples) for examples in self.cache])[:-1])
        cache = (e if own.all() else e[own] for e, own in zip(self.cache, by_star, strict=True))
        return replace(self, cache=tuple(cache))


def enrol(data: Dataset, name: str, mixture: Mixture, groups: Ints) -> Pupil:
    """`groups` has the aspect group of each clear box of the class."""
    own = np.concatenate([sample.usable & (sample.labels == name) for sample in data])
    all_groups = np.full(len(own), -1)
    all_groups[own] = groups
    return Pupil(name, mixture, all_groups, tuple(map(Examples.none, mixture.stars)))
