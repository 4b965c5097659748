"""The few ways in which a whole picture is shown to the transformer, to stand for all its views."""

import math
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor
from torch.nn import functional

from findling.arrays import Doubles

COST = 4
"""Of reading a picture in all poses, against reading it once."""

_MAX_HALVINGS = 4


class Pose(NamedTuple):
    """`halvings` are of the picture's area. Turns would cost four times as much, for no gain."""

    halvings: int = 0
    mirrored: bool = False

    @classmethod
    def nearest(cls, steps: Doubles) -> Self:
        """`steps` are a view's, across and down, as x and y in pixels of the plain input."""
        area = float(np.linalg.det(steps))
        return cls(min(max(round(math.log2(abs(area))), 0), _MAX_HALVINGS), area < 0)

    def strike(self, pixels: Tensor, least_side: int) -> Tensor:
        """(1, 3, rows, cols) in this pose."""
        if self.halvings:
            zoom = 0.5 ** (self.halvings / 2)
            sides = [max(round(side * zoom), least_side) for side in pixels.shape[2:]]
            pixels = functional.interpolate(pixels, sides, mode="bilinear", antialias=True)
        return self.flip(pixels)

    def flip(self, planes: Tensor) -> Tensor:
        """Into this pose's sense, or back out of it."""
        return planes.flip(3) if self.mirrored else planes
