"""The PCA projection of HOG onto the few directions that matter most to a model's filters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from findling.arrays import Floats
from findling.dpm.grammar import REACH
from findling.features.hog import CHANNELS, OUTSIDE
from findling.runtime.kernels.jit import kernel
from findling.runtime.kernels.simd import LANES, aligned, broadcast, full, load, store


class PcaProjection(NamedTuple):
    """Projects a cell to one SIMD vector, whose last lane still marks the padding.

    A PCA filter's response to PCA features is near the exact response, less a constant.

    Attributes:
        mean: (32,) of the cells inside pictures.
        for_features, for_filters: (32, LANES) projections.
    """

    mean: Floats
    for_features: Floats
    for_filters: Floats


def fit_pca(levels: Sequence[Floats], filters: Sequence[Floats]) -> PcaProjection:
    """PCA of the filters' cells, in the space that whitens the levels' cells."""
    cells = np.concatenate([level.reshape(-1, CHANNELS) for level in levels])
    weights = np.concatenate([own.reshape(-1, CHANNELS) for own in filters])
    variances, axes = np.linalg.eigh(np.cov(cells.T))
    spreads = np.sqrt(variances.clip(min=1e-6))
    whitened = weights @ axes * spreads
    best = np.linalg.eigh(whitened.T @ whitened)[1][:, -(LANES - 1) :]
    mean = cells.mean(axis=0, dtype=float)
    for_features = np.column_stack([axes / spreads @ best, np.zeros(CHANNELS)])
    for_filters = np.column_stack([axes * spreads @ best, (np.arange(CHANNELS) == OUTSIDE) - mean])
    arrays = mean, for_features, for_filters
    return PcaProjection(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def project(levels: Sequence[Floats], pca: PcaProjection, padding: Sequence[int]) -> list[Floats]:
    """The levels' PCA features. They are padded, which spares most responses the edge case."""
    top, left = (side + 1 + REACH for side in padding)
    return [_project(level, pca, top, left) for level in levels]


@kernel
def _project(features: Floats, pca: PcaProjection, top: int, left: int) -> Floats:
    """(rows, cols, LANES) for a level, with `top` rows and `left` columns of padding all round."""
    rows, cols, _ = features.shape
    mean, projection, _ = pca
    step = cols + 2 * left
    projected = aligned((rows + 2 * top) * step * LANES).reshape(-1, step, LANES)
    for lane in range(LANES):
        projected[0, 0, lane] = lane == LANES - 1
    marker = load(projected, 0)
    for at in range(0, projected.size, LANES):
        store(projected, at, marker)
    start = full(0.0)
    for channel in range(CHANNELS):
        start -= broadcast(mean, channel) * load(projection, channel * LANES)
    for y in range(rows):
        for x in range(0, cols, 2):  # Two cells share each load of the projection.
            other = min(x + 1, cols - 1)
            one = two = start
            for channel in range(CHANNELS):
                weights = load(projection, channel * LANES)
                one += broadcast(features, (y * cols + x) * CHANNELS + channel) * weights
                two += broadcast(features, (y * cols + other) * CHANNELS + channel) * weights
            store(projected, ((top + y) * step + left + x) * LANES, one)
            store(projected, ((top + y) * step + left + other) * LANES, two)
    return projected
