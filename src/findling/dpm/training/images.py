"""The training pictures, as they are or slightly turned, stretched and mirrored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from findling.arrays import Doubles, Flags, Floats, Ints, Names, Pixels, Reals
from findling.core import boxes as geometry
from findling.data.dataset import Sample
from findling.data.image_cache import MIN_SIDE, cached_loader
from findling.data.statistics import are_cut_out
from findling.features.resample import sample_windows, to_planes

FOLDS = 3
_KEPT_BYTES = 300e6
_MAX_PIXELS = 2.5e6  # Of a zoomed view, where pictures may be seen a piece at a time.
_ROOM_FOR_A_BOX = 1.5
_MARGIN_SHARE = 0.8
_MAX_TURN = 12.0
_MAX_STRETCH = 0.1
_MIN_VISIBLE = 0.8


@dataclass(frozen=True, eq=False)
class View:
    """One look at a picture.

    Attributes:
        key: equal for views that have the same pixels.
        clear: the boxes to learn from. The others are only not background.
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
        """Cross-validation goes by whole pictures or, where those are too few, by strips."""
        if self.fold is not None:
            return np.full(len(boxes), self.fold)
        across = geometry.centres(boxes)[:, 0] / self.planes.shape[2]
        strips: Reals = (1 - across if self.mirrored else across) * FOLDS
        return strips.astype(np.int64).clip(0, FOLDS - 1)

    def cropped(self) -> Self:
        """The clear boxes, with half of the largest as a margin."""
        if not self.usable.any():
            return self
        own = self.boxes[self.usable]
        margin = geometry.sizes(own).max(axis=0) / 2
        left, top = np.floor(own[:, :2].min(axis=0) - margin).clip(min=0).astype(int)
        right, bottom = np.ceil(own[:, 2:].max(axis=0) + margin).astype(int)
        planes = np.ascontiguousarray(self.planes[:, top:bottom, left:right])
        return replace(self, planes=planes, boxes=self.boxes - (left, top, left, top))


class Album:
    """The pictures, decoded once while they fit, and at no more pixels than the model can use.

    If `reframed`, large pictures are seen a piece at a time, and most views of objects that were
    cut out get a margin, or the model would learn the picture's edge as part of the object.

    Attributes:
        zoom: what is left of the model's zoom for the pyramid of a view.
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        zoom: float,
        seed: int,
        read: Callable[[Path], Pixels],
        reframed: bool = False,
    ) -> None:
        self.samples, self._seed = samples, seed
        self._making = samples, zoom, seed, read, reframed
        self._most_pixels = _MAX_PIXELS if reframed else np.inf
        self._cut_out = reframed and are_cut_out(samples)
        self._shrink = min(1.0, 2 * zoom)
        self.zoom = zoom / self._shrink
        self._first_keys = np.cumsum([0, *(len(sample.boxes) for sample in samples)])
        labelled = np.diff(self._first_keys) > 0
        ranks = np.where(labelled, labelled.cumsum(), (~labelled).cumsum())
        self._folds = (ranks % FOLDS).tolist() if labelled.sum() >= FOLDS else [None] * len(ranks)
        self._picture = cached_loader(samples, [self._shrink] * len(samples), read, _KEPT_BYTES)

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        """A cluster's worker decodes the pictures for itself."""
        return type(self), self._making

    def view(self, index: int, variation: int) -> View:
        """Variation 0 is the picture itself. Odd ones are mirrored."""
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
        excess = size.prod() * self.zoom**2 / self._most_pixels
        if excess > 1:
            centre, size = _piece(
                whole_size, excess, boxes[sample.usable], sample.labels[sample.usable], random
            )
        elif self._cut_out and random.random() < _MARGIN_SHARE:
            size *= _ROOM_FOR_A_BOX
            picture = _with_plain_rim(picture) if random.random() < 0.5 else picture
        width, height = size.round().clip(min=1).astype(int).tolist()
        shift = np.divide((width, height), 2) - warp @ centre
        if variation or (whole_size != (width, height)).any():
            back = np.linalg.inv(warp)
            planes = sample_windows(picture, np.array([[-back @ shift, *back.T]]), height, width, 1)
        else:
            planes = to_planes(picture)
        # An object is taken to fill the ellipse inside its box.
        extents = np.sqrt(geometry.sizes(boxes) ** 2 @ warp.T**2)
        boxes = geometry.from_centres(geometry.centres(boxes) @ warp.T + shift, extents)
        whole = geometry.fractions_inside(boxes, width, height) >= _MIN_VISIBLE
        return View(
            key=variation * len(self.samples) + index,
            planes=planes,
            boxes=geometry.clip(boxes, width, height),
            labels=sample.labels,
            usable=sample.usable & whole,
            box_keys=self.box_keys(index),
            mirrored=mirrored,
            fold=self._folds[index],
        )

    def box_keys(self, index: int) -> Ints:
        return np.arange(self._first_keys[index], self._first_keys[index + 1])


def _with_plain_rim(picture: Pixels) -> Pixels:
    """A margin repeats the outermost pixels, which hides the outline where the object has them."""
    rim = np.ones(picture.shape[:2], bool)
    rim[1:-1, 1:-1] = False
    return np.where(rim[..., None], np.median(picture[rim], axis=0), picture).astype(np.uint8)


def _piece(
    whole: Ints, excess: float, boxes: Reals, labels: Names, random: np.random.Generator
) -> tuple[Doubles, Doubles]:
    """The centre and size of a piece of a picture that holds a whole box of a random class."""
    size = whole / np.sqrt(excess)
    centre = random.uniform(0, whole)
    if len(boxes):
        focus = random.choice(boxes[labels == random.choice(np.unique(labels))])
        size = np.clip(_ROOM_FOR_A_BOX * geometry.sizes(focus), size, whole)
        slack = (size - geometry.sizes(focus)) * random.uniform(-0.4, 0.4, 2)
        centre = geometry.centres(focus) + slack
    return np.clip(centre, size / 2, whole - size / 2), size


def _random_warp(random: np.random.Generator, mirrored: bool) -> Doubles:
    angle = np.radians(random.uniform(-_MAX_TURN, _MAX_TURN))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.exp2(random.uniform(-_MAX_STRETCH, _MAX_STRETCH, 2))
    warp: Doubles = np.diag(stretch * (-1 if mirrored else 1, 1)) @ turn
    return warp
