"""The augmenter: endless square views of the training pictures, with their boxes."""

from collections.abc import Callable, Collection

import numpy as np
from numpy.random import Generator

from findling.arrays import Doubles, Floats, Pixels, Reals
from findling.core import boxes as geometry
from findling.data.dataset import Dataset
from findling.neural.augment.crops import Subject
from findling.neural.augment.sample import Layer, Variety, View
from findling.neural.inference.preprocess import GREY, cut_window
from findling.neural.training.input_scale import clear_boxes

_FAVOUR = 3
_MIN_VISIBLE = 0.45
_NEGLIGIBLE = 0.15
_PLACES_TRIED = 12
_LEANING_SHARE = 0.5
_MAX_HIDDEN = 0.25
_FEATHER = 4


class Augmenter:
    """`zooms` are the pictures' usual ones. `absent` ones are never shown, `favoured` ones more."""

    def __init__(
        self,
        data: Dataset,
        picture: Callable[[int], Pixels | None],
        zooms: Doubles,
        variety: Variety,
        absent: Collection[int] = (),
        favoured: Collection[int] = (),
    ) -> None:
        self._data, self._picture, self._zooms, self._variety = data, picture, zooms, variety
        shares = picture_shares(len(data), absent, favoured)
        self._boxes, kinds, self._owners = clear_boxes(data)
        self._kinds = np.split(kinds, np.searchsorted(self._owners, np.arange(1, len(data))))
        self._picture_odds = shares.cumsum()
        self._box_odds = (shares[self._owners] * np.bincount(kinds)[kinds] ** -0.7).cumsum()

    def view(self, side: int, magnification: float, random: Generator) -> View:
        variety = self._variety
        if random.random() < variety.focused:
            index, focus = self._draw_box(random)
        else:
            index = draw_index(self._picture_odds, random)
            focus = np.tile(random.uniform(0, self._size(index)), 2)
        sample = self._data.samples[index]
        span = side / (self._zooms[index] * magnification)
        region = variety.framer(Subject(self._size(index), sample.boxes, focus, span), random)
        lean = random.uniform(-1, 1) * variety.tilt * (random.random() < _LEANING_SHARE)
        view = self._look(index, region, side, side, self._turn(lean, random), random)
        view = view._replace(lean=lean)
        for _ in range(random.integers(variety.pastes + 1)):
            view = self._paste(view, magnification, random)
        return view

    def _draw_box(self, random: Generator) -> tuple[int, Reals]:
        box = draw_index(self._box_odds, random)
        return int(self._owners[box]), self._boxes[box]

    def _size(self, index: int) -> Doubles:
        sample = self._data.samples[index]
        return np.array([sample.width, sample.height], np.float64)

    def _turn(self, degrees: float, random: Generator) -> Doubles:
        angle = np.radians(degrees)
        lean = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        turn: Doubles = self._variety.symmetry.draw(random) @ lean
        return turn

    def _look(
        self, index: int, region: Reals, cols: int, rows: int, turn: Doubles, random: Generator
    ) -> View:
        """A region, turned about its middle."""
        sample, picture = self._data.samples[index], self._picture(index)
        middle = np.array([cols, rows]) / 2
        stretch = np.abs(turn.T).round() @ (2 * middle) / geometry.sizes(region)
        warp = turn * stretch
        back = np.linalg.inv(warp)
        grid = np.array([geometry.centres(region) - back @ middle, *back.T])
        layers = (Layer(index, np.array([0, 0, cols, rows]), grid),)
        if picture is None:
            blank, none = np.full((3, rows, cols), GREY, np.float32), np.zeros((0, 4))
            return View(blank, none, np.zeros(0, int), np.zeros(0, int), none, layers)
        shrunken = grid * picture.shape[1::-1] / self._size(index)
        planes = self._variety.colours.vary(cut_window(picture, shrunken, rows, cols), random)
        _blank_outside(planes, grid, self._size(index))

        # An object is taken to fill the ellipse inside its box.
        extents = np.sqrt(geometry.sizes(sample.boxes) ** 2 @ warp.T**2)
        centres = (geometry.centres(sample.boxes) - geometry.centres(region)) @ warp.T + middle
        boxes = geometry.clip(geometry.from_centres(centres, extents), cols, rows)
        shares = geometry.areas(boxes) / extents.prod(axis=1).clip(min=1e-9)
        if self._variety.by_centre:
            counted = (np.abs(centres - middle) < middle).all(axis=1)
            ignored = ~sample.usable & (shares > 0)
        else:
            counted = shares >= _MIN_VISIBLE
            ignored = np.where(sample.usable, ~counted & (shares > _NEGLIGIBLE), shares > 0)
        counted &= (geometry.sizes(boxes) >= 1).all(axis=1)
        kinds = self._kinds[index][counted[sample.usable]]
        return View(
            planes,
            boxes[counted & sample.usable],
            kinds,
            np.full(len(kinds), index),
            boxes[ignored],
            layers,
        )

    def _paste(self, view: View, magnification: float, random: Generator) -> View:
        """Add an object where it hides little. With a margin, the seam does not give it away."""
        index, focus = self._draw_box(random)
        size, turn = geometry.sizes(focus), self._turn(view.lean, random)
        margins = np.sqrt(size.prod()) * random.uniform(0.08, 0.4, 4) * [-1, -1, 1, 1]
        region = geometry.clip(focus + margins, *self._size(index))
        change = np.exp(random.uniform(-self._variety.shrinking, 0.2))
        zoom = self._zooms[index] * magnification * change
        extent = (np.abs(turn).round() @ geometry.sizes(region) * zoom).round().astype(int)
        room = view.planes.shape[:0:-1] - extent
        if room.min() < 0 or extent.min() <= _FEATHER:
            return view
        corners = random.integers(0, room + 1, (_PLACES_TRIED, 2))
        places = np.hstack([corners, corners + extent])
        hiding = geometry.coverage(view.boxes, places.astype(float)).max(axis=0, initial=0)
        if hiding.min() > _MAX_HIDDEN:
            return view
        left, top, right, bottom = place = places[np.argmax(hiding <= _MAX_HIDDEN)]
        patch = self._look(index, region, extent[0], extent[1], turn, random)
        under = view.planes[:, top:bottom, left:right]
        under += (patch.planes - under) * np.outer(_fading(extent[1]), _fading(extent[0]))
        shift = np.array([left, top, left, top])
        return View(
            view.planes,
            np.concatenate([view.boxes, patch.boxes + shift]),
            np.concatenate([view.kinds, patch.kinds]),
            np.concatenate([view.sources, patch.sources]),
            np.concatenate([view.ignored, patch.ignored + shift]),
            (*view.layers, patch.layers[0]._replace(place=place)),
            view.lean,
        )


def picture_shares(count: int, absent: Collection[int], favoured: Collection[int]) -> Doubles:
    """How often each picture is shown, against the others."""
    shares = np.ones(count)
    shares[list(favoured)], shares[list(absent)] = _FAVOUR, 0
    return shares


def draw_index(odds: Doubles, random: Generator) -> int:
    """`odds` are cumulative."""
    return min(int(np.searchsorted(odds, random.uniform(0, odds[-1]), "right")), len(odds) - 1)


def _blank_outside(planes: Floats, grid: Doubles, size: Doubles) -> None:
    down, across = (np.arange(count, dtype=np.float32) + 0.5 for count in planes.shape[1:])
    for (start, step_across, step_down), limit in zip(grid.T.tolist(), size.tolist(), strict=True):
        along = (start + step_down * down)[:, None] + step_across * across
        np.copyto(planes, GREY, where=(along < 0) | (along > limit))


def _fading(count: int) -> Floats:
    steps = np.arange(1, count + 1, dtype=np.float32)
    fading: Floats = (np.minimum(steps, steps[::-1]) / _FEATHER).clip(max=1)
    return fading
