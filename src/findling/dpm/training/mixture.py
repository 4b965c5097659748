"""A mixture of star models: its weights as vectors, and the grammar that they make."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from findling.arrays import Doubles, Floats, Ints
from findling.dpm.grammar import Anchor, Deformation, Grammar, Structure
from findling.features.hog import CHANNELS, mirror

SIZE_TERMS = 2
_COARSEST_OCTAVE = 12


@dataclass(frozen=True, eq=False)
class Star:
    """A root filter, and square parts at twice its resolution.

    Attributes:
        anchors: (parts, 2) the row and column of each part, in its own cells.
        weights: the root, the parts, four costs a part, the size terms and the bias.
    """

    rows: int
    cols: int
    part_side: int
    anchors: Ints
    weights: Doubles

    @classmethod
    def blank(cls, rows: int, cols: int) -> Self:
        weights = np.zeros(rows * cols * CHANNELS + SIZE_TERMS + 1)
        return cls(rows, cols, 0, np.zeros((0, 2), np.int64), weights)

    @property
    def filter_length(self) -> int:
        return (self.rows * self.cols + len(self.anchors) * self.part_side**2) * CHANNELS

    @property
    def root(self) -> Doubles:
        return self.weights[: self.rows * self.cols * CHANNELS].reshape(self.rows, self.cols, -1)

    @property
    def parts(self) -> Doubles:
        shape = (len(self.anchors), self.part_side, self.part_side, CHANNELS)
        return self.weights[self.root.size : self.filter_length].reshape(shape)

    @property
    def costs(self) -> Doubles:
        return self.weights[self.filter_length : -SIZE_TERMS - 1].reshape(-1, 4)


@dataclass(frozen=True, eq=False)
class Mixture:
    """The stars of one class. Sizes are in octaves of the pyramid.

    Attributes:
        mirrored: whether each star has a mirror twin.
        finest: where roots start.
        usual: the range of the training objects, beyond which a star learns a penalty. Without
            it, a star with parts learns the original's two terms: for the first octave and for
            the rest.
    """

    stars: tuple[Star, ...]
    mirrored: bool = True
    finest: float = 1.0
    usual: tuple[float, float] | None = None

    @property
    def sides(self) -> int:
        """Components a star. Component `c` is star `c // sides`, mirrored if `c % sides`."""
        return 2 if self.mirrored else 1

    @property
    def has_parts(self) -> bool:
        return len(self.stars[0].anchors) > 0

    def size_terms(self, octaves: Doubles) -> Doubles:
        """(N, SIZE_TERMS) the features of an object's size, for roots at these octaves."""
        if self.usual is None:
            return (np.column_stack([octaves < 2, octaves >= 2]) & self.has_parts).astype(float)
        return -np.column_stack([self.usual[0] - octaves, octaves - self.usual[1]]).clip(0, 1)

    def grammar(self, interval: int) -> Grammar:
        """The mixture as a grammar, for a pyramid with `interval` levels an octave."""
        octaves = np.arange(_COARSEST_OCTAVE * interval) / interval
        size_terms = self.size_terms(octaves)
        terminals = self.sides * sum(1 + len(star.anchors) for star in self.stars)
        filters: list[Floats] = []
        moves: list[tuple[Deformation]] = []
        components = []
        for star in self.stars:
            bias = size_terms @ star.weights[-SIZE_TERMS - 1 : -1] + star.weights[-1]
            bias[octaves < self.finest] = -np.inf
            for mirrored in range(self.sides):
                children = [Anchor(len(filters))]
                for (y, x), (dx2, dx, dy2, dy) in zip(
                    star.anchors.tolist(), star.costs.tolist(), strict=True
                ):
                    if mirrored:
                        x, dx = 2 * star.cols - x - star.part_side, -dx
                    moves.append((Deformation(len(filters) + len(children), (dx2, dx, dy2, dy)),))
                    children.append(Anchor(terminals + len(moves) - 1, x, y, octaves=1))
                own = [weights.astype(np.float32) for weights in (star.root, *star.parts)]
                filters += map(mirror, own) if mirrored else own
                window = (0, 0, star.cols, star.rows)
                components.append(Structure(tuple(children), tuple(bias.tolist()), window))
        # Parts use up the padding twice as fast, so half of a window can leave the picture.
        divisor = 1 if self.has_parts or self.usual is None else 2
        rows, cols = max(s.rows for s in self.stars), max(s.cols for s in self.stars)
        padding = rows // divisor, cols // divisor
        return Grammar(tuple(filters), tuple(moves), tuple(components), padding)
