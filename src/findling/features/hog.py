"""The 32-value HOG of voc-release5.

A cell holds 18 signed orientations, 9 unsigned ones, 4 texture energies, and a last value that
is 0 inside the picture and 1 in the padding around it.
"""

from itertools import pairwise
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from findling.arrays import Bytes, Floats, Index, Number
from findling.runtime.kernels.jit import inline, kernel, subroutine
from findling.runtime.kernels.simd import (
    LANES,
    Vector,
    full,
    load,
    load4,
    minimum,
    sqrt,
    store,
    transpose,
    whole_vectors,
)

CHANNELS = 32
SIGNED, UNSIGNED = 18, 9
TEXTURE = SIGNED + UNSIGNED
OUTSIDE = 31

Gradient: TypeAlias = tuple[float, float, float]

_CLIP = 0.2
_EPSILON = 1e-4
_TEXTURE_GAIN = 0.2357
# The original's rounded directions from 0 to 80 degrees, and the slopes at which two of them tie.
_DIRECTIONS = [(1, 0), (0.9397, 0.3420), (0.7660, 0.6428), (0.5, 0.8660), (0.1736, 0.9848)]
_BORDERS = tuple(np.float32((a[0] - b[0]) / (b[1] - a[1])) for a, b in pairwise(_DIRECTIONS))
_MIRRORED = np.r_[9:-1:-1, 17:9:-1, 18, 26:18:-1, 29, 30, 27, 28, 31]


def hog(planes: Floats, cell: int) -> Floats:
    """(rows, cols, 32) features of grey or colour planes in 0..255, less the outermost cells."""
    return cell_features(*gradients(planes), cell)


def mirror(features: NDArray[Number]) -> NDArray[Number]:
    """The (..., rows, cols, 32) features, or filter, of the picture flipped left to right."""
    return np.ascontiguousarray(features[..., ::-1, _MIRRORED])


@kernel
def gradients(planes: Floats) -> tuple[Floats, Bytes]:
    """Magnitude and orientation bin of each inner pixel, in its strongest channel.

    They are apart from `cell_features` so that several cell sizes can share them.
    """
    channels, height, width = planes.shape
    rows, cols = max(height - 2, 0), max(width - 2, 0)
    magnitudes = np.empty((rows, cols), np.float32)
    bins = np.empty((rows, cols), np.uint8)
    best_dx, best_dy = np.empty(cols, np.float32), np.empty(cols, np.float32)
    green, blue = min(1, channels - 1), channels - 1
    for y in range(rows):
        for x in range(cols):
            best = _gradient(planes, np.intp(0), y, x)
            best = _stronger(best, _gradient(planes, green, y, x))
            best = _stronger(best, _gradient(planes, blue, y, x))
            magnitudes[y, x], best_dx[x], best_dy[x] = np.sqrt(best[0]), best[1], best[2]
        for x in range(cols):
            bins[y, x] = np.int32(_orientation(best_dx[x], best_dy[x]))
    return magnitudes, bins


@inline
def _gradient(planes: Floats, channel: Index, y: int, x: int) -> Gradient:
    """Its squared length, dx and dy. Unsigned indices need no test that would break up vectors."""
    plane, row, col = np.uintp(channel), np.uintp(y), np.uintp(x)
    one, two = np.uintp(1), np.uintp(2)
    dx = planes[plane, row + one, col + two] - planes[plane, row + one, col]
    dy = planes[plane, row + two, col + one] - planes[plane, row, col + one]
    return dx * dx + dy * dy, dx, dy


@inline
def _stronger(first: Gradient, second: Gradient) -> Gradient:
    wins = second[0] > first[0]
    return (
        second[0] if wins else first[0],
        second[1] if wins else first[1],
        second[2] if wins else first[2],
    )


@inline
def _orientation(dx: float, dy: float) -> np.float32:
    """The nearest of 18 directions. A vertical gradient ties, and goes to 80 or 260 degrees.

    It counts in float32, since Numba's integers are twice as wide.
    """
    run, rise, half_turn = abs(dx), abs(dy), np.float32(UNSIGNED)
    steps = (
        np.float32(rise > _BORDERS[0] * run)
        + np.float32(rise > _BORDERS[1] * run)
        + np.float32(rise > _BORDERS[2] * run)
        + np.float32(rise > _BORDERS[3] * run)
    )
    upper_half = steps if dx >= 0 else half_turn - steps
    lower_half = half_turn + steps if dx <= 0 else (np.float32(SIGNED) - steps if steps else steps)
    return upper_half if dy >= 0 else lower_half


@kernel
def cell_features(magnitudes: Floats, bins: Bytes, cell: int) -> Floats:
    """(rows, cols, 32) features from `gradients`, for cells of `cell` pixels."""
    grid_rows = int((magnitudes.shape[0] + 2) / cell + 0.5)
    grid_cols = int((magnitudes.shape[1] + 2) / cell + 0.5)
    rows, cols = max(grid_rows - 2, 0), max(grid_cols - 2, 0)
    # Rows are written in whole vectors, so the last one needs room to run over.
    storage = np.empty((rows * cols + LANES) * CHANNELS, np.float32)
    features = storage[: rows * cols * CHANNELS].reshape(rows, cols, CHANNELS)
    if rows == 0 or cols == 0:
        return features

    # The picture streams through by rows of cells, so all of this stays in the cache.
    width = whole_vectors(grid_cols + 1) + LANES
    votes = np.zeros((width, SIGNED * 4), np.float32)
    corners = np.zeros((2, SIGNED * 4, width), np.float32)
    histograms = np.zeros((2, SIGNED, width), np.float32)
    energies = np.zeros((3, width), np.float32)
    planar = np.zeros((CHANNELS, whole_vectors(cols)), np.float32)
    for band in range(grid_rows + 1):
        _vote(magnitudes, bins, cell, band, grid_rows, grid_cols, votes)
        transpose(votes, corners[band % 2])
        row = band - 1
        if row >= 0:
            _collect(corners[row % 2], corners[band % 2], histograms[row % 2], energies[row % 3])
        if row >= 2:
            above, here, below = energies[(row - 2) % 3], energies[(row - 1) % 3], energies[row % 3]
            _normalise(histograms[(row - 1) % 2], above, here, below, planar)
            transpose(planar, storage[(row - 2) * cols * CHANNELS :])
    return features


@subroutine
def _vote(
    magnitudes: Floats, bins: Bytes, cell: int, band: int, rows: int, cols: int, votes: Floats
) -> None:
    """Sum the pixels between the centres of cell rows `band - 1` and `band`.

    The pixels between four cell centres form a square. `votes` is (square, bin x 4 corners), so
    one short vector gives a pixel's bilinear weights to all four cells.
    """
    for at in range(0, votes.size, LANES):
        store(votes, at, full(0.0))
    weights = np.empty(4, np.float32)
    last_y, last_x = magnitudes.shape[0] - 1, magnitudes.shape[1] - 1
    top = band * cell - (cell + 1) // 2
    for y in range(max(top, 1), min(top + cell, rows * cell - 1)):
        down = (y + 0.5) / cell + 0.5 - band
        magnitude, orientation = magnitudes[min(y - 1, last_y)], bins[min(y - 1, last_y)]
        # Consecutive pixels go to different squares, so that no sum waits for the one before.
        for first in range(1, cell + 1):
            position = (first + 0.5) / cell + 0.5
            square = int(position)
            right = position - square
            weights[0], weights[1] = (1 - down) * (1 - right), (1 - down) * right
            weights[2], weights[3] = down * (1 - right), down * right
            weight = load4(weights, 0)
            for x in range(first - 1, cols * cell - 2, cell):
                pixel = np.uintp(min(x, last_x))
                at = (square * SIGNED + orientation[pixel]) * 4
                store(votes, at, load4(votes, at) + weight * magnitude[pixel])
                square += 1


@subroutine
def _collect(above: Floats, below: Floats, histogram: Floats, energy: Floats) -> None:
    """One row of cells, each from the facing corners of the four squares around it."""
    width = len(energy)
    for x in range(0, width - LANES, LANES):
        for signed in range(SIGNED):
            at = signed * 4 * width + x
            from_above = load(above, at + 3 * width) + load(above, at + 2 * width + 1)
            from_below = load(below, at + width) + load(below, at + 1)
            store(histogram, signed * width + x, from_above + from_below)
        total = full(0.0)
        for unsigned in range(UNSIGNED):
            at = unsigned * width + x
            both_ways = load(histogram, at) + load(histogram, at + UNSIGNED * width)
            total += both_ways * both_ways
        store(energy, x, total)


@subroutine
def _normalise(histogram: Floats, above: Floats, here: Floats, below: Floats, out: Floats) -> None:
    """(32, cols) features of one row, from its histograms and three rows of energies."""
    width, cols = len(here), out.shape[1]
    for x in range(0, cols, LANES):
        a, b = _block_gain(here, below, x + 1), _block_gain(above, here, x + 1)
        c, d = _block_gain(here, below, x), _block_gain(above, here, x)
        sum_a = sum_b = sum_c = sum_d = full(0.0)
        for signed in range(SIGNED):
            value = load(histogram, signed * width + x + 1)
            by_a, by_b, by_c, by_d = _clip(value, a, b, c, d)
            store(out, signed * cols + x, (by_a + by_b + by_c + by_d) * 0.5)
            sum_a, sum_b, sum_c, sum_d = sum_a + by_a, sum_b + by_b, sum_c + by_c, sum_d + by_d
        for unsigned in range(UNSIGNED):
            at = unsigned * width + x + 1
            value = load(histogram, at) + load(histogram, at + UNSIGNED * width)
            by_a, by_b, by_c, by_d = _clip(value, a, b, c, d)
            store(out, (SIGNED + unsigned) * cols + x, (by_a + by_b + by_c + by_d) * 0.5)
        store(out, TEXTURE * cols + x, sum_a * _TEXTURE_GAIN)
        store(out, (TEXTURE + 1) * cols + x, sum_b * _TEXTURE_GAIN)
        store(out, (TEXTURE + 2) * cols + x, sum_c * _TEXTURE_GAIN)
        store(out, (TEXTURE + 3) * cols + x, sum_d * _TEXTURE_GAIN)


@inline
def _block_gain(upper: Floats, lower: Floats, x: int) -> Vector:
    energy = load(upper, x) + load(upper, x + 1) + load(lower, x) + load(lower, x + 1)
    return full(1.0) / sqrt(energy + _EPSILON)


@inline
def _clip(x: Vector, a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, ...]:
    """`x` under each of four blocks' gains."""
    a, b, c, d = x * a, x * b, x * c, x * d
    return minimum(a, _CLIP), minimum(b, _CLIP), minimum(c, _CLIP), minimum(d, _CLIP)
