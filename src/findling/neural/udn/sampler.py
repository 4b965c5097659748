"""Endless windows to learn from: objects, near misses, and the proposer's worst mistakes."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from findling.arrays import Doubles, Floats, Ints, Pixels, Reals
from findling.core import boxes as geometry
from findling.core.modelfile import StateDict
from findling.data.dataset import Dataset
from findling.neural.augment.augmenter import draw_index, picture_shares
from findling.neural.augment.crops import Subject
from findling.neural.augment.sample import Layer, Variety, View
from findling.neural.inference.preprocess import GREY
from findling.neural.training.input_scale import clear_boxes
from findling.neural.udn.window import Window

_NEAR = 0.35  # The IoU from which a proposal is of an object.
_TOUCHING = 0.1
_DOUBTFUL = 0.4  # The share of a box within a crowd or a difficult object.
_SHIFT, _STRETCH = 0.1, 0.12  # The spread of a true box's copies, in its own size.
_TREMOR = 0.35  # That of a proposal's copies, against theirs.
_HARDEST = 0.02  # The share of the mistakes that are drawn about equally often.
_COVERED = (0.2, 0.55)  # The least and the most of a box that is hidden.
_SIDES = (0, 2, 3, 3, 1)  # Left, right, bottom and top. Most things stand in front of the feet.
_UNLABELLED = 0.3  # The odds of a mistake in a labelled picture, which is often a missed label.


class WindowPool(NamedTuple):
    """Boxes to draw from, with their pictures, their odds, and how far their copies stray."""

    pictures: Ints
    boxes: Reals
    odds: Doubles
    spread: Doubles


def pools(data: Dataset, mined: StateDict, seed: int) -> tuple[WindowPool, WindowPool]:
    """That of the objects, and that of the background."""
    truth, kinds, owners = clear_boxes(data)
    random, proposed = np.random.default_rng(seed), len(mined.arrays["boxes"])
    # Windows at random stand in where the proposer makes few mistakes.
    anywhere = np.tile(np.arange(len(data)), -(-max(proposed // 20, 500) // len(data)))
    extents = np.array([(sample.width, sample.height) for sample in data])[anywhere]
    sizes = geometry.sizes(random.choice(truth, len(anywhere)))
    boxes = np.vstack(
        [mined.arrays["boxes"], geometry.from_centres(random.uniform(0, extents), sizes)]
    )
    pictures = np.concatenate([mined.arrays["pictures"], anywhere])
    scores = np.concatenate([mined.arrays["scores"], np.zeros(len(anywhere))])

    ious, doubts = np.zeros((2, len(boxes)))
    order = np.argsort(pictures, kind="stable")
    groups = np.split(order, np.searchsorted(pictures[order], np.arange(1, len(data))))
    for sample, own in zip(data, groups, strict=True):
        ious[own] = geometry.iou(boxes[own], sample.boxes[sample.usable]).max(axis=1, initial=0)
        doubts[own] = geometry.coverage(boxes[own], sample.boxes[~sample.usable]).sum(axis=1)

    hits = np.flatnonzero(ious >= _NEAR)
    rarity = np.bincount(kinds)[kinds] ** -0.5
    objects = WindowPool(
        np.concatenate([owners, pictures[hits]]),
        np.vstack([truth, boxes[hits]]),
        np.concatenate([rarity / rarity.sum(), np.full(len(hits), 0.5 / max(len(hits), 1))]),
        np.repeat([1, _TREMOR], [len(truth), len(hits)]),
    )
    misses = np.flatnonzero((ious < _NEAR) & (doubts < _DOUBTFUL))
    misses = misses[np.argsort(-scores[misses], kind="stable")]
    odds = (np.arange(len(misses)) + _HARDEST * len(misses)) ** -0.6
    labelled = np.array([len(sample.boxes) > 0 for sample in data])
    odds[labelled[pictures[misses]] & (ious[misses] < _TOUCHING)] *= _UNLABELLED
    return objects, WindowPool(pictures[misses], boxes[misses], odds, np.full(len(misses), _TREMOR))


class Sampler:
    """Stands in for the augmenter. A view's `ignored` box is the part of it that was covered.

    `occlusion` is the share of such views. `absent` pictures are never shown, `favoured` ones more.
    """

    def __init__(
        self,
        data: Dataset,
        picture: Callable[[int], Pixels | None],
        window: Window,
        sources: tuple[WindowPool, WindowPool],
        variety: Variety,
        occlusion: float,
        absent: Collection[int] = (),
        favoured: Collection[int] = (),
    ) -> None:
        self._data, self._picture, self._window = data, picture, window
        self._variety, self._occlusion = variety, occlusion
        self._kinds = {name: kind for kind, name in enumerate(data.classes)}
        shares = picture_shares(len(data), absent, favoured)
        weighed = [p._replace(odds=(p.odds * shares[p.pictures]).cumsum()) for p in sources]
        self._objects = weighed[0]
        self._background = weighed[1] if weighed[1].odds.any() else weighed[0]

    def view(self, side: int, magnification: float, random: Generator) -> View:
        """A window has one size, whatever is asked for."""
        pool = self._objects if random.random() < self._variety.focused else self._background
        index, box = self._draw(pool, random)
        if self._variety.symmetry.mirror and random.random() < 0.5:
            box = box[[2, 1, 0, 3]]
        planes, sample = self._cut(index, box), self._data.samples[index]
        hidden: Reals = np.zeros((0, 4))
        if random.random() < self._occlusion:
            hidden = self._cover(planes, random)[None]
        planes = self._variety.colours.vary(planes, random)
        boxes = self._window.from_picture(sample.boxes[sample.usable], box)
        kinds = np.array([self._kinds[name] for name in sample.labels[sample.usable].tolist()], int)
        layer = Layer(index, np.array([0, 0, *self._window.size]), np.zeros((3, 2)))
        return View(planes, boxes, kinds, np.full(len(kinds), index), hidden, (layer,))

    def _draw(self, pool: WindowPool, random: Generator) -> tuple[int, Reals]:
        row = draw_index(pool.odds, random)
        index, box = int(pool.pictures[row]), pool.boxes[row]
        sample = self._data.samples[index]
        subject = Subject(np.array([sample.width, sample.height], float), sample.boxes, box, 0)
        return index, box + pool.spread[row] * (self._variety.framer(subject, random) - box)

    def _cut(self, index: int, box: Reals) -> Floats:
        sample, pixels = self._data.samples[index], self._picture(index)
        if pixels is None:
            return np.full((3, *self._window.size[::-1]), GREY, np.float32)
        shrunken = geometry.resized(box, (sample.width, sample.height), pixels.shape[1::-1])
        return self._window.cut(pixels, shrunken)

    def _cover(self, planes: Floats, random: Generator) -> Reals:
        """Hide one side behind some background. Backgrounds get it too, or seams would tell."""
        body, side = self._window.body, _SIDES[random.integers(len(_SIDES))]
        opposite = (side + 2) % 4
        hidden = np.array([0, 0, *self._window.size])
        hidden[opposite] = body[side] + random.uniform(*_COVERED) * (body[opposite] - body[side])
        where = np.s_[:, hidden[1] : hidden[3], hidden[0] : hidden[2]]
        planes[where] = self._cut(*self._draw(self._background, random))[:, ::-1][where]
        return hidden.astype(float)


def stray(subject: Subject, random: Generator, reach: float = 1.0) -> Reals:
    """The box in focus, as badly placed as a proposal may be, times `reach`."""
    box, noise = subject.focus, random.normal(size=5) * random.uniform(0.2, 1.4) * reach
    size = geometry.sizes(box)
    centre = geometry.centres(box) + _SHIFT * noise[:2] * np.sqrt(size * np.sqrt(size.prod()))
    stretch = np.exp(_STRETCH * (noise[2] + 0.6 * noise[3:]))
    return geometry.from_centres(centre, size * stretch)
