"""The state of one class in training: its mixture, and its cached examples."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from findling.arrays import Doubles, Flags, Floats, Ints, Names
from findling.core import boxes as geometry
from findling.core.nms import overlaps_any
from findling.data.dataset import Dataset
from findling.dpm.box_prediction import fit_box_weights
from findling.dpm.detector import ClassModel
from findling.dpm.training.images import AugmentedImage
from findling.dpm.training.init.parts import with_parts
from findling.dpm.training.mixture import Mixture
from findling.dpm.training.svm.cache import FeatureCache

_NEGATIVE_IOU = 0.35
_IGNORE_IOA = 0.5
_MIN_EXAMPLES = 600
_BOX_RIDGE = 0.1


@dataclass(frozen=True, eq=False)
class ClassState:
    """A class with its mixture, and a cache for each star.

    Attributes:
        groups: the aspect group of each box of the data set; -1 for those of other classes.
        own_background: whether pictures that hold the class give negatives too.
    """

    name: str
    mixture: Mixture
    groups: Ints
    cache: tuple[FeatureCache, ...]
    own_background: bool = True

    def with_weights(self, weights: Sequence[Doubles]) -> Self:
        stars = (replace(s, weights=w) for s, w in zip(self.mixture.stars, weights, strict=True))
        return replace(self, mixture=replace(self.mixture, stars=tuple(stars)))

    def averaged_with(self, earlier: Self) -> Self:
        means = [(now + then) / 2 for now, then in zip(self.weights, earlier.weights, strict=True)]
        return self.with_weights(means)

    def with_new_parts(self, count: int, side: int | None, random: np.random.Generator) -> Self:
        """The state with parts added, and an empty cache, since the old examples lack them."""
        stars = self.mixture.stars
        if count:
            stars = tuple(with_parts(star, count, side, random) for star in stars)
        mixture = replace(self.mixture, stars=stars)
        return replace(self, mixture=mixture, cache=tuple(map(FeatureCache.none, stars)))

    def accepts(self, mirrored: bool) -> bool:
        """Whether an image that is, or is not, mirrored may be learned from."""
        return not mirrored or self.mixture.mirrored

    def positive_indices(self, image: AugmentedImage) -> Ints:
        """The boxes of an image to learn from."""
        own = image.usable & (image.labels == self.name)
        return np.flatnonzero(own & self.accepts(image.mirrored))

    def mines(self, labels: Names) -> bool:
        """Whether a picture with these objects gives negatives."""
        return self.own_background or self.name not in labels

    def are_negative(self, image: AugmentedImage, windows: Floats) -> Flags:
        """The windows that match no box of this class, and lie on none that is ignored."""
        own = image.labels == self.name
        near = overlaps_any(windows, image.boxes[own], nms_iou=_NEGATIVE_IOU)
        ignored = overlaps_any(windows, image.boxes[own & ~image.usable], nms_ioa=_IGNORE_IOA)
        return ~(near | ignored)

    def scores(self, weights: Sequence[Doubles] = ()) -> Doubles:
        """The margins of the cached examples, star after star, by other `weights` or its own."""
        pairs = zip(self.cache, weights or self.weights, strict=True)
        return np.concatenate([examples.scores(own) for examples, own in pairs])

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
    def is_trained(self) -> bool:
        return any(star.root.any() for star in self.mixture.stars)

    def capacity(self, megabytes: float) -> int:
        """The number of examples that fit in so much memory, but enough to learn from."""
        return max(int(megabytes * 1e6 / max(map(len, self.weights))), _MIN_EXAMPLES)

    def rows_after(self, earlier: Self) -> Flags:
        """The rows that were added to the cache of `earlier`."""
        pairs = zip(self.cache, earlier.cache, strict=True)
        return np.concatenate([np.arange(len(now)) >= len(then) for now, then in pairs])

    def extended(self, mined: Sequence[Sequence[FeatureCache]]) -> Self:
        """The state with more examples: for each image, those of each star."""
        cache = map(FeatureCache.join, zip(self.cache, *mined, strict=True))
        return replace(self, cache=tuple(cache))

    def subset(self, rows: Flags) -> Self:
        """The state with only these rows in its cache."""
        by_star = np.split(rows, np.cumsum([len(examples) for examples in self.cache])[:-1])
        cache = (e if own.all() else e[own] for e, own in zip(self.cache, by_star, strict=True))
        return replace(self, cache=tuple(cache))

    def to_model(
        self, line: Sequence[float], interval: int, overlaps: tuple[float, float] = (1.0, 0.5)
    ) -> ClassModel:
        """The finished model. `line` is the slope and intercept from margins to logits."""
        weights = [own * line[0] for own in self.weights]
        for own in weights:
            own[-1] += line[1]
        grammar = self.with_weights(weights).mixture.grammar(interval)
        return ClassModel(self.name, grammar, tuple(self._box_weights()), *overlaps)

    def _box_weights(self) -> Iterator[Floats]:
        for examples in self.cache:
            boxes = examples.boxes[examples.positive]
            # Augmentations of one box add little evidence, so the damping grows with their number.
            ridge = _BOX_RIDGE * len(boxes) / max(len(set(examples.keys[examples.positive])), 1)
            for side in (boxes, geometry.mirrored(boxes))[: self.mixture.sides]:
                yield fit_box_weights(side[:, 1], side[:, 2:], side[:, 0], ridge).astype(np.float32)


Classes = Sequence[ClassState]


def initial_state(data: Dataset, name: str, mixture: Mixture, groups: Ints) -> ClassState:
    """A class with an empty cache. `groups` has the aspect group of each of its usable boxes."""
    own = np.concatenate([sample.usable & (sample.labels == name) for sample in data])
    all_groups = np.full(len(own), -1)
    all_groups[own] = groups
    return ClassState(name, mixture, all_groups, tuple(map(FeatureCache.none, mixture.stars)))
