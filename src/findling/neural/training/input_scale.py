"""How large a network should see the pictures, going by the sizes of the objects in them."""

import math
from dataclasses import dataclass

import numpy as np

from findling.arrays import Doubles, Ints
from findling.core import boxes as geometry
from findling.data.dataset import Dataset
from findling.data.statistics import are_cut_out
from findling.neural.inference.preprocess import Fitting

_MAX_ZOOM = 4.0
_SMALLEST_SEEN = 14.0  # Small objects keep this size, however large the picture then is.
_LARGEST_SEEN = 400.0
_CHEAP_SIDE = 350.0  # Detail beyond what the small objects need is taken only up to this size.
_VIEW_SIDES = (192, 384)
_CLEARLY_STEADIER = 0.9
# A clip shows its object at only some of its distances. It needs room to recede, and more sizes.
_TRACKED_MARGIN, _TRACKED_SPREAD = 1.6, 0.4


@dataclass(frozen=True)
class Scale:
    """The answer.

    Attributes:
        zooms: of each training picture.
        largest_picture: the root of its area, in pixels of the network's input.
        least_zoom: below which the small objects would vanish.
        sizes, kinds: (N, 2) and (N,) of the clear boxes, in pixels of the network's input.
        least_spread: what to expect of the sizes, whatever the boxes show.
    """

    fitting: Fitting
    zooms: Doubles
    least_zoom: float
    largest_picture: float
    sizes: Doubles
    kinds: Ints
    least_spread: float

    def extent(self, percentile: float) -> float:
        """Of the objects' sides, taking the root of a box's area as its side."""
        return float(np.percentile(_sides(self.sizes), percentile))

    @property
    def spread(self) -> float:
        return max(_spread(_sides(self.sizes), self.kinds), self.least_spread)

    @property
    def view_side(self) -> int:
        """Of a square that holds most objects with something around them, if a picture does."""
        side = min(1.3 * self.extent(90), self.fitting.size[0] - 16)
        return int(np.clip(math.ceil(side / 32) * 32, *_VIEW_SIDES))


def choose_scale(
    data: Dataset,
    zoom: float | None,
    small: float,
    typical: float,
    most_pixels: float,
    multiple: int = 32,
) -> Scale:
    """A scale at which the `small` and the `typical` objects have at least so many pixels a side.

    Unless objects would vanish, a picture gets no more than `most_pixels`. Where the objects keep
    their share of pictures of different sizes, as in photographs, all are brought to one area.
    """
    pictures = np.sqrt([float(sample.width * sample.height) for sample in data])
    boxes, kinds, owners = clear_boxes(data)
    sizes = np.asarray(geometry.sizes(boxes), float)
    usual = float(np.median(pictures[owners]))
    relative = usual / pictures
    spreads = [_spread(_sides(sizes) * each, kinds) for each in (1, relative[owners])]
    steadier = spreads[1] < _CLEARLY_STEADIER * spreads[0]
    by_area = zoom is None and steadier and not are_cut_out(data.samples)
    relative = relative if by_area else np.ones(len(data))
    sides = _sides(sizes) * relative[owners]
    medians = [np.median(sides[kinds == kind]) for kind in np.unique(kinds)]
    smaller = min(np.percentile(sides, 20), *medians)
    least = zoom or float(min(_SMALLEST_SEEN / smaller, _MAX_ZOOM))
    margin, spread = (_TRACKED_MARGIN, _TRACKED_SPREAD) if data.is_pseudo_labelled else (1.0, 0.0)
    if zoom is None:
        zoom = max(margin * small / smaller, min(typical / np.median(sides), _CHEAP_SIDE / usual))
        zoom = min(zoom, math.sqrt(most_pixels) / usual, _LARGEST_SEEN / np.percentile(sides, 90))
        zoom = float(np.clip(zoom, least, _MAX_ZOOM))
    side = max(round(usual * zoom), multiple)
    if by_area:
        fitting = Fitting("area", (side, side), side / int(longest_sides(data).max()), multiple)
    else:
        fitting = Fitting("zoom", (side, side), zoom, multiple)
    zooms = zoom * relative
    seen = sizes * zooms[owners, None]
    return Scale(fitting, zooms, least, (pictures * zooms).max(), seen, kinds, spread)


def clear_boxes(data: Dataset) -> tuple[Doubles, Ints, Ints]:
    """Every box to learn from, with its class and its picture."""
    boxes = np.concatenate([sample.boxes[sample.usable] for sample in data])
    kinds = [data.classes.index(name) for s in data for name in s.labels[s.usable].tolist()]
    return boxes, np.array(kinds), np.repeat(np.arange(len(data)), [s.usable.sum() for s in data])


def longest_sides(data: Dataset) -> Ints:
    return np.array([max(sample.width, sample.height) for sample in data])


def _sides(sizes: Doubles) -> Doubles:
    sides: Doubles = np.sqrt(sizes.prod(axis=1))
    return sides


def _spread(sides: Doubles, kinds: Ints) -> float:
    """The standard deviation of the logarithm of size, within classes."""
    logs = np.log(sides)
    means = np.bincount(kinds, logs) / np.bincount(kinds).clip(min=1)
    return float(np.std(logs - means[kinds]))
