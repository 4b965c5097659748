"""The window through which the network sees a proposed box."""

from dataclasses import dataclass

import numpy as np

from findling.arrays import Floats, Pixels, Reals
from findling.core import boxes as geometry
from findling.neural.inference.preprocess import cut_window


@dataclass(frozen=True)
class Window:
    """A box stretched to a fixed size, with a margin of its surroundings.

    Attributes:
        size, margin: across and down, in pixels of the network's input.
    """

    size: tuple[int, int]
    margin: tuple[int, int]

    @property
    def body(self) -> Reals:
        """Where the box lies."""
        return np.concatenate([self.margin, np.subtract(self.size, self.margin)], dtype=float)

    def cut(self, picture: Pixels, box: Reals) -> Floats:
        """(3, rows, cols) from 0 to 255. A box whose left and right are swapped is mirrored."""
        steps = self._steps(box)
        grid = np.array([box[:2] - steps * self.margin, *np.diag(steps)])
        return cut_window(picture, grid, *self.size[::-1])

    def to_picture(self, in_window: Reals, boxes: Reals) -> Reals:
        """Boxes `in_window` in the windows of `boxes`, in pixels of the picture."""
        steps = np.tile(self._steps(boxes), 2)
        in_picture: Reals = (in_window - np.tile(self.margin, 2)) * steps + np.tile(
            boxes[..., :2], 2
        )
        return in_picture

    def from_picture(self, in_picture: Reals, box: Reals) -> Reals:
        """Boxes of the picture, as the window of `box` sees them."""
        corners = (in_picture.reshape(-1, 2, 2) - box[:2]) / self._steps(box) + self.margin
        return np.sort(corners, axis=1).reshape(-1, 4)

    def _steps(self, boxes: Reals) -> Reals:
        """Pixels of the picture to one of the window."""
        return geometry.sizes(boxes) / geometry.sizes(self.body)
