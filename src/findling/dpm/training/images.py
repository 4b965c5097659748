"""The training pictures, as they are or slightly rotated, stretched and mirrored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from findling.arrays import Doubles, Flags, Floats, Ints, Names, Pixels, Reals
from findling.core import boxes as geometry
from findling.data.augment import Affine, nearly_whole, rotation
from findling.data.dataset import Sample
from findling.data.image_cache import MIN_SIDE, cached_loader
from findling.data.statistics import are_cut_out
from findling.features.resample import sample_windows, to_planes

FOLDS = 3
_CACHE_BYTES = 300e6
_MAX_PIXELS = 2.5e6  # Of a zoomed image, where pictures may be cropped.
_CONTEXT = 1.5  # The least side of a crop, in sides of its box.
_PADDING_PROBABILITY = 0.8
_MAX_DEGREES = 12.0
_MAX_STRETCH = 0.1  # In octaves.

Variant = tuple[int, int]
"""The index of a picture, and the number of one of its augmentations."""


@dataclass(frozen=True, eq=False)
class AugmentedImage:
    """One augmentation of a picture, with its boxes.

    Attributes:
        key: equal for images that have the same pixels.
        usable: the boxes to learn from. The others are ignore regions.
        box_keys: each box's number in the whole data set.
    """

    key: int
    planes: Floats
    boxes: Reals
    labels: Names
    usable: Flags
    box_keys: Ints
    mirrored: bool
    fold: int | None

    def folds(self, boxes: Reals) -> Ints:
        """Each box's fold: that of its picture or, where pictures are too few, of its strip."""
        if self.fold is not None:
            return np.full(len(boxes), self.fold)
        across = geometry.centres(boxes)[:, 0] / self.planes.shape[2]
        strips: Reals = (1 - across if self.mirrored else across) * FOLDS
        return strips.astype(np.int64).clip(0, FOLDS - 1)

    def cropped(self) -> Self:
        """The region of the usable boxes, with half of the largest as a margin."""
        if not self.usable.any():
            return self
        own = self.boxes[self.usable]
        margin = geometry.sizes(own).max(axis=0) / 2
        left, top = np.floor(own[:, :2].min(axis=0) - margin).clip(min=0).astype(int)
        right, bottom = np.ceil(own[:, 2:].max(axis=0) + margin).astype(int)
        planes = np.ascontiguousarray(self.planes[:, top:bottom, left:right])
        return replace(self, planes=planes, boxes=self.boxes - (left, top, left, top))


class ImageAugmenter:
    """Augments the pictures, which it caches at no more pixels than the model can use.

    With `reframe`, large pictures are cropped, and objects that were cut out are mostly padded, or
    the model would learn the picture's edge as part of the object.

    Attributes:
        zoom: what is left of the model's zoom for the pyramid of an image.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        zoom: float,
        seed: int,
        read: Callable[[Path], Pixels],
        reframe: bool = False,
    ) -> None:
        self.samples, self._seed = samples, seed
        self._arguments = samples, zoom, seed, read, reframe
        self._max_pixels = _MAX_PIXELS if reframe else np.inf
        self._cut_out = reframe and are_cut_out(samples)
        self._shrink = min(1.0, 2 * zoom)
        self.zoom = zoom / self._shrink
        self._first_keys = np.cumsum([0, *(len(sample.boxes) for sample in samples)])
        labelled = np.diff(self._first_keys) > 0
        ranks = np.where(labelled, labelled.cumsum(), (~labelled).cumsum())
        self._folds = (ranks % FOLDS).tolist() if labelled.sum() >= FOLDS else [None] * len(ranks)
        self._picture = cached_loader(samples, [self._shrink] * len(samples), read, _CACHE_BYTES)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """A cluster's worker decodes the pictures for itself."""
        return type(self), self._arguments

    def augment(self, index: int, variation: int) -> AugmentedImage:
        """One variant of a picture. Variation 0 is the picture itself; odd ones are mirrored."""
        sample, picture = self.samples[index], self._picture(index)
        if picture is None:
            picture = np.zeros((MIN_SIDE, MIN_SIDE, 3), np.uint8)
            sample = replace(sample, crowd=np.ones_like(sample.crowd))
        whole_size = np.array(picture.shape[1::-1])
        random = np.random.default_rng([self._seed, index, variation])
        boxes = geometry.resized(sample.boxes, (sample.width, sample.height), whole_size)
        mirrored = variation % 2 == 1
        warp = _random_warp(random, mirrored) if variation else np.eye(2)

        size, centre = np.hypot(*warp.T * whole_size[:, None]), whole_size / 2
        excess = size.prod() * self.zoom**2 / self._max_pixels
        if excess > 1:
            centre, size = _random_crop(
                whole_size, excess, boxes[sample.usable], sample.labels[sample.usable], random
            )
        elif self._cut_out and random.random() < _PADDING_PROBABILITY:
            size *= _CONTEXT
            picture = _with_plain_border(picture) if random.random() < 0.5 else picture
        width, height = size.round().clip(min=1).astype(int).tolist()
        affine = Affine(warp, np.zeros(2), np.divide((width, height), 2) - warp @ centre)
        if variation or (whole_size != (width, height)).any():
            planes = sample_windows(picture, affine.grid()[None], height, width, 1)
        else:
            planes = to_planes(picture)
        boxes = affine.boxes(boxes)
        return AugmentedImage(
            key=variation * len(self.samples) + index,
            planes=planes,
            boxes=geometry.clip(boxes, width, height),
            labels=sample.labels,
            usable=sample.usable & nearly_whole(boxes, width, height),
            box_keys=self.box_keys(index),
            mirrored=mirrored,
            fold=self._folds[index],
        )

    def box_keys(self, index: int) -> Ints:
        """The numbers of a picture's boxes in the whole data set."""
        return np.arange(self._first_keys[index], self._first_keys[index + 1])


def _with_plain_border(picture: Pixels) -> Pixels:
    """The picture with a border of one colour, so that padding does not smear the object."""
    border = np.ones(picture.shape[:2], bool)
    border[1:-1, 1:-1] = False
    return np.where(border[..., None], np.median(picture[border], axis=0), picture).astype(np.uint8)


def _random_crop(
    whole: Ints, excess: float, boxes: Reals, labels: Names, random: np.random.Generator
) -> tuple[Doubles, Doubles]:
    """The centre and size of a crop that holds a whole box of a random class."""
    size = whole / np.sqrt(excess)
    centre = random.uniform(0, whole)
    if len(boxes):
        focus = random.choice(boxes[labels == random.choice(np.unique(labels))])
        size = np.clip(_CONTEXT * geometry.sizes(focus), size, whole)
        slack = (size - geometry.sizes(focus)) * random.uniform(-0.4, 0.4, 2)
        centre = geometry.centres(focus) + slack
    return np.clip(centre, size / 2, whole - size / 2), size


def _random_warp(random: np.random.Generator, mirrored: bool) -> Doubles:
    rotated = rotation(random.uniform(-_MAX_DEGREES, _MAX_DEGREES))
    stretch = np.exp2(random.uniform(-_MAX_STRETCH, _MAX_STRETCH, 2))
    warp: Doubles = np.diag(stretch * (-1 if mirrored else 1, 1)) @ rotated
    return warp
