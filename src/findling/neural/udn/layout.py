"""The twenty parts, in three levels, and where they lie on the map of a window's features."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from findling.arrays import Flags, Ints, Reals
from findling.neural.udn.window import Window

LEVELS = (slice(0, 6), slice(6, 13), slice(13, 20))
CHILDREN = {
    6: (0, 1), 7: (0, 2), 8: (1, 3), 9: (2, 3), 10: (2, 4), 11: (3, 5), 12: (4, 5),
    13: (6,), 14: (6, 7, 8, 9), 15: (7, 10), 16: (8, 11), 17: (6, 7, 8, 9, 10, 11, 12),
    18: (6, 7, 10), 19: (6, 8, 11),
}  # fmt: skip
PARTS = 20
WHOLE = 17
"""The part that fills the map, and so cannot move."""

_PUBLISHED = (  # Rows and columns, and then the row and column of the anchor.
    (3, 3, 2, 0), (3, 3, 2, 2), (6, 3, 5, 0), (6, 3, 5, 2), (7, 2, 10, 1), (7, 2, 10, 3),
    (3, 5, 2, 0), (9, 2, 2, 0), (9, 2, 2, 3), (6, 5, 5, 0), (12, 2, 5, 0), (12, 2, 5, 3),
    (7, 5, 10, 0),
    (3, 5, 2, 0), (9, 5, 2, 0), (15, 2, 2, 0), (15, 2, 2, 3), (19, 5, 0, 0), (15, 5, 2, 0),
    (15, 5, 2, 0),
)  # fmt: skip
_CELL = 8
_SHAPES = np.array([(12, 12), (16, 12), (16, 8), (20, 8)])  # Whole cells at a stride of 32 too.
_BANDS = (0, 0.25, 0.6, 1)  # Of a standing person: head and shoulders, trunk, and legs.


@dataclass(frozen=True, eq=False)
class PartLayout:
    """The parts on the feature map, which lies in the middle of the window.

    Attributes:
        cell: in pixels of the window.
        masks: (parts, rows, cols), the cells that each part covers at its anchor.
    """

    window: Window
    cell: int
    masks: Flags

    @classmethod
    def published(cls) -> Self:
        masks = np.zeros((PARTS, 19, 5), bool)
        for mask, (rows, cols, top, left) in zip(masks, _PUBLISHED, strict=True):
            mask[top : top + rows, left : left + cols] = True
        masks[18, 5:, 3:] = masks[19, 5:, :2] = False
        return cls(Window((28, 84), (4, 12)), 4, masks)

    @classmethod
    def fitted(cls, aspect: float) -> Self:
        """A layout for boxes of this height over width: three bands, each in two halves.

        As in the paper, a larger part covers what its children do.
        """
        shape = _SHAPES[np.abs(np.log(np.divide(*_SHAPES.T)) - abs(np.log(aspect))).argmin()]
        margin = np.rint(shape / 9).astype(int)
        length, width = shape - 2 * margin
        bands = margin[0] + np.rint(np.multiply(_BANDS, length)).astype(int)
        halves = margin[1] + np.array([0, width // 2, width])
        masks = np.zeros((PARTS, *shape), bool)
        for part, (band, half) in enumerate(np.ndindex(3, 2)):
            masks[part, slice(*bands[band : band + 2]), slice(*halves[half : half + 2])] = True
        for part, children in CHILDREN.items():
            masks[part] = masks[list(children)].any(axis=0)
        masks[WHOLE] = True
        if aspect >= 1:
            shape, margin = shape[::-1], margin[::-1]
        else:
            masks = masks.transpose(0, 2, 1).copy()
        size, margins = (tuple((_CELL * cells).tolist()) for cells in (shape, margin))
        return cls(Window(size, margins), _CELL, masks)

    @property
    def anchors(self) -> Ints:
        """(parts, 4): the box of each part, in cells."""
        cells = [np.argwhere(mask)[:, ::-1] for mask in self.masks]
        return np.array([[*spot.min(axis=0), *(spot.max(axis=0) + 1)] for spot in cells])

    @property
    def part_boxes(self) -> Reals:
        """The anchors, in pixels of the window."""
        return self._in_window(self.anchors)

    @property
    def cells(self) -> Reals:
        """(rows x cols, 4): the box of each cell, in pixels of the window."""
        corners = np.argwhere(self.masks[WHOLE])[:, ::-1]
        return self._in_window(np.hstack([corners, corners + 1]))

    def _in_window(self, boxes: Ints) -> Reals:
        origin = (self.window.size - self.cell * np.array(self.masks.shape[:0:-1])) / 2
        placed: Reals = self.cell * boxes + np.tile(origin, 2)
        return placed
