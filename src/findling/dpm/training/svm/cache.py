"""The cache of feature vectors that the SVM learns from."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from findling.arrays import Bytes, Doubles, Flags, Floats, Ints
from findling.dpm.training.mixture import Star
from findling.features.hog import CHANNELS, OUTSIDE
from findling.runtime.kernels.jit import kernel, summing_kernel

BYTE_SCALE = 255
"""HOG values lie in 0..1. As bytes they take a quarter of the memory, and of the solver's time."""


@dataclass(frozen=True, eq=False)
class FeatureCache:
    """One star's examples, column by column, flipped to face as the unmirrored star does.

    The names of the fields are keys in checkpoints.

    Attributes:
        cells: the features under the root and the parts.
        extras: what the star's other weights multiply.
        doubtful: negatives that may be objects which nobody labelled.
        keys: a positive's true box, or a negative's position. Negatives that share a key are
            one example, which scores the best of them.
        folds: which part of the data each came from, for cross-validation.
        boxes: (N, 3 + parts, 4) the true box, the clipped window, and each filter's box.
    """

    cells: Bytes
    extras: Floats
    positive: Flags
    doubtful: Flags
    keys: Ints
    folds: Ints
    boxes: Floats

    @classmethod
    def none(cls, star: Star) -> Self:
        return cls(
            np.zeros((0, star.filter_length), np.uint8),
            np.zeros((0, len(star.weights) - star.filter_length), np.float32),
            np.zeros(0, bool),
            np.zeros(0, bool),
            np.zeros(0, np.int64),
            np.zeros(0, np.int64),
            np.zeros((0, 3 + len(star.anchors), 4), np.float32),
        )

    @classmethod
    def join(cls, groups: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(g, f.name) for g in groups]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def nbytes(self) -> int:
        return sum(getattr(self, field.name).nbytes for field in fields(self))

    def __getitem__(self, which: Ints | Flags) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def scores(self, weights: Doubles) -> Doubles:
        """Each row's margin."""
        length = self.cells.shape[1]
        filters = (weights[:length] / BYTE_SCALE).astype(np.float32)
        return _dot_rows(self.cells, filters) + self.extras @ weights[length:]

    def weighted_sum(self, factors: Doubles) -> Doubles:
        cells = _sum_rows(self.cells, (factors / BYTE_SCALE).astype(np.float32))
        return np.concatenate([cells, factors @ self.extras])


MinedExamples = list[list[FeatureCache]]
"""What one image gave: examples for each class and star."""


def to_bytes(features: Floats) -> Bytes:
    return (features * BYTE_SCALE + 0.5).astype(np.uint8)


@kernel
def gather(level: Floats, corners: Ints, out: Bytes) -> None:
    """Fill (N, rows, cols, 32) with the features at `corners`, which may reach into the padding."""
    for window in range(len(out)):
        for row in range(out.shape[1]):
            for col in range(out.shape[2]):
                y, x = corners[window, 0] + row, corners[window, 1] + col
                cell = out[window, row, col]
                if 0 <= y < level.shape[0] and 0 <= x < level.shape[1]:
                    for channel in range(CHANNELS):
                        cell[channel] = level[y, x, channel] * np.float32(BYTE_SCALE) + 0.5
                else:
                    for channel in range(CHANNELS):
                        cell[channel] = BYTE_SCALE * (channel == OUTSIDE)


@summing_kernel
def _dot_rows(cells: Bytes, weights: Floats) -> Floats:
    products = np.empty(len(cells), np.float32)
    for row in range(len(cells)):
        total = np.float32(0)
        for x in range(len(weights)):
            total += np.float32(cells[row, x]) * weights[x]
        products[row] = total
    return products


@kernel
def _sum_rows(cells: Bytes, factors: Floats) -> Floats:
    total = np.zeros(cells.shape[1], np.float32)
    for row in range(len(cells)):
        factor = factors[row]
        if factor != 0:
            for x in range(len(total)):
                total[x] += factor * np.float32(cells[row, x])
    return total
