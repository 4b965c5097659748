"""A view of a training picture, and the ways in which views differ."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from findling.arrays import Doubles, Floats, Ints, Reals
from findling.neural.augment.colour import Colours
from findling.neural.augment.crops import Framer
from findling.neural.augment.symmetry import Symmetry


@dataclass(frozen=True)
class Variety:
    """How views differ.

    Attributes:
        tilt: the most degrees that a view leans.
        focused: the share of views that centre on an object. Rare classes get more than their due.
        pastes: the most objects that are pasted in from other pictures, each with its surroundings.
        shrinking: the logarithm of how much smaller than usual a pasted object may be.
        by_centre: whether a box counts just when its centre is in sight, as in the papers.
            Otherwise it counts when enough of it is, and a lesser part is ignored.
    """

    framer: Framer
    colours: Colours = field(default_factory=Colours)
    tilt: float = 0.0
    focused: float = 0.0
    pastes: int = 0
    shrinking: float = 0.0
    by_centre: bool = False
    symmetry: Symmetry = field(default_factory=Symmetry)

    @classmethod
    def for_few(cls, framer: Callable[..., Reals], spread: float, tilt: float = 10.0) -> Self:
        """What makes the most of tens of pictures, whose objects have this `spread` of sizes."""
        framer = partial(framer, zooming=0.15 + spread / 2)
        return cls(framer, tilt=tilt, focused=0.75, pastes=3, shrinking=0.2 + 1.3 * spread)


class Layer(NamedTuple):
    """A picture's part in a view: the `place` that it fills, and its `grid` of samples there."""

    picture: int
    place: Ints
    grid: Doubles


class View(NamedTuple):
    """One look at a picture, perhaps with objects of others pasted in.

    Attributes:
        planes: (3, rows, cols) from 0 to 255.
        boxes, kinds, sources: the objects to learn, and the pictures that they come from.
        ignored: boxes that are not background either.
        lean: in degrees.
    """

    planes: Floats
    boxes: Reals
    kinds: Ints
    sources: Ints
    ignored: Reals
    layers: tuple[Layer, ...]
    lean: float = 0.0


def cell_centres(count: int, stride: float) -> Reals:
    """(count x count, 2) in pixels, row by row."""
    return (np.indices((count, count))[::-1].reshape(2, -1).T + 0.5) * stride
