"""The HOG pyramid of voc-release5.

Levels run from fine to coarse. Those that lie whole octaves apart form a chain. A model reads
only from one chain at a time, so chains are built, used and dropped independently.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from findling.arrays import Doubles, Floats
from findling.features.hog import cell_features, gradients
from findling.features.resample import resize

_MIN_CELLS = 5


@dataclass(frozen=True)
class Pyramid:
    """The scales at which a model computes HOG.

    Attributes:
        cell: the side of a cell in pixels. The first octave has half that.
        interval: levels in an octave, and so the number of chains.
        extra_octave: whether an octave with quarter-size cells comes first.
        zoom: how much the picture is enlarged beforehand.
    """

    cell: int = 8
    interval: int = 10
    extra_octave: bool = False
    zoom: float = 1.0

    @property
    def finest_cell(self) -> float:
        """The side of the first level's cells, in pixels of the picture."""
        return self._cells[0] / self.zoom

    def cell_sizes(self, levels: ArrayLike) -> Doubles:
        """The side of each level's cells, in pixels of the picture."""
        sizes: Doubles = self.finest_cell * np.exp2(np.divide(levels, self.interval))
        return sizes

    def chain_levels(self, first: int, octaves: int) -> range:
        """The numbers of the levels in the chain that starts at level `first`."""
        return range(first, first + octaves * self.interval, self.interval)

    def chain(self, planes: Floats, first: int) -> list[Floats]:
        """The unpadded features of the levels `first`, `first + interval` and so on."""
        max_shrink = min(planes.shape[1:]) * self.zoom / (_MIN_CELLS * self.cell)
        scale_count = 1 + math.floor(math.log2(max_shrink) * self.interval)
        planes = resize(planes, self.zoom / 2 ** (first / self.interval))
        edges = gradients(planes)
        levels = [cell_features(*edges, cell) for cell in self._cells]
        for _ in range(first + self.interval, scale_count, self.interval):
            planes = resize(planes, 0.5)
            levels.append(cell_features(*gradients(planes), self.cell))
        return levels

    @property
    def _cells(self) -> list[int]:
        return [self.cell // 4, self.cell // 2, self.cell][0 if self.extra_octave else 1 :]
