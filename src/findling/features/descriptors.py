"""Descriptors of the square around each keypoint: its grey patch, or its gradient histogram.

Squares are upright, since objects are learned the way up that they are shown. `radius` is half a
square's side, in scales of its keypoint. A descriptor has length 1, or is zero if all is flat.
"""

import math

import numpy as np

from findling.arrays import Floats, Ints
from findling.features.scale_space import STEPS, ScaleSpace
from findling.runtime.kernels.jit import subroutine, summing_kernel
from findling.runtime.kernels.simd import LANES, broadcast, full, load, maximum, sqrt, store

SIDE = 16
"""Samples along a side of the square."""

_GRID = SIDE + 2  # Gradients need a rim.
_CELLS = 4
_BLUR = 0.7  # Of the level that is sampled, in steps between samples.
_FLAT = 1e-3
_ANGLES = np.arange(LANES) * 2 * np.pi / LANES
_COSINES, _SINES = np.cos(_ANGLES).astype(np.float32), np.sin(_ANGLES).astype(np.float32)
_NEXT_BIN = math.cos(2 * math.pi / LANES)
_POSITIONS = (np.arange(SIDE) + 0.5) * _CELLS / SIDE - 0.5
_CELL_WEIGHTS = (1 - np.abs(_POSITIONS[:, None] - np.arange(_CELLS))).clip(min=0).astype(np.float32)


@summing_kernel
def patches(space: ScaleSpace, points: Floats, radius: float) -> Floats:
    """(N, 256) grey values less their mean. The product of two is their normalised correlation."""
    result = np.empty((len(points), SIDE * SIDE), np.float32)
    grid, scratch = np.empty((_GRID, _GRID), np.float32), _scratch()
    for index in range(len(points)):
        _sample(space, points[index], radius, scratch, grid)
        patch, total, energy = result[index], np.float32(0), np.float32(0)
        for y in range(SIDE):
            for x in range(SIDE):
                patch[y * SIDE + x] = grid[y + 1, x + 1]
                total += grid[y + 1, x + 1]
        for at in range(len(patch)):
            patch[at] -= total / np.float32(len(patch))
            energy += patch[at] * patch[at]
        gain = np.float32(1 / math.sqrt(energy) if energy > _FLAT else 0)
        for at in range(len(patch)):
            patch[at] *= gain
    return result


@summing_kernel
def gradient_histograms(space: ScaleSpace, points: Floats, radius: float) -> Floats:
    """(N, 128) RootSIFT: 4 x 4 cells of 8 orientations, L1-normalised and square-rooted.

    Taking roots keeps one strong edge from deciding a distance (Arandjelović and Zisserman, 2012).
    """
    length = _CELLS * _CELLS * LANES
    result = np.zeros((len(points), length), np.float32)
    grid, scratch = np.empty((_GRID, _GRID), np.float32), _scratch()
    slopes, weights = np.empty((3, SIDE * SIDE), np.float32), _CELL_WEIGHTS.copy()
    cosines, sines = load(_COSINES.copy(), 0), load(_SINES.copy(), 0)
    for index in range(len(points)):
        _sample(space, points[index], radius, scratch, grid)
        for at in range(0, SIDE * SIDE, LANES):
            middle = (at // SIDE + 1) * _GRID + at % SIDE + 1
            dx = load(grid, middle + 1) - load(grid, middle - 1)
            dy = load(grid, middle + _GRID) - load(grid, middle - _GRID)
            store(slopes, at, dx)
            store(slopes, SIDE * SIDE + at, dy)
            store(slopes, 2 * SIDE * SIDE + at, sqrt(dx * dx + dy * dy) * _NEXT_BIN)
        histogram = result[index]
        for y in range(SIDE):
            a = b = c = d = full(0.0)
            for x in range(SIDE):
                # A lane a direction. Only the two nearest to the gradient's get anything.
                at = y * SIDE + x
                along = cosines * broadcast(slopes, at) + sines * broadcast(slopes, SIDE**2 + at)
                votes = maximum(along - broadcast(slopes, 2 * SIDE**2 + at), 0.0)
                a += votes * broadcast(weights, x * _CELLS)
                b += votes * broadcast(weights, x * _CELLS + 1)
                c += votes * broadcast(weights, x * _CELLS + 2)
                d += votes * broadcast(weights, x * _CELLS + 3)
            for row in range(_CELLS):
                weight, at = broadcast(weights, y * _CELLS + row), row * _CELLS * LANES
                for cell in (a, b, c, d):
                    store(histogram, at, load(histogram, at) + cell * weight)
                    at += LANES
        total = np.float32(0)
        for at in range(length):
            total += histogram[at]
        gain = 1 / float(total) if total > _FLAT else 0.0
        for at in range(0, length, LANES):
            store(histogram, at, sqrt(load(histogram, at) * gain))
    return result


@subroutine
def _scratch() -> tuple[Ints, Floats]:
    return np.empty((2, _GRID, 2), np.uintp), np.empty((2, _GRID), np.float32)


@subroutine
def _sample(
    space: ScaleSpace, point: Floats, radius: float, scratch: tuple[Ints, Floats], grid: Floats
) -> None:
    """Bilinear samples, from a level with just enough blur. Beyond it, its edge pixels repeat."""
    values, layout = space
    step = 2 * radius * point[2] / SIDE
    steps = min(max(round(STEPS * math.log2(_BLUR * step)), 0), STEPS * len(layout))
    octave = max(steps - 1, 0) // STEPS
    start, rows, cols = layout[octave, steps - octave * STEPS]
    pixels, fractions = scratch
    for axis in range(2):
        last = (rows if axis else cols) - 1
        for at in range(_GRID):
            position = (point[axis] - 0.5 + (at - (_GRID - 1) / 2) * step) * (1 / (1 << octave))
            position = min(max(position, 0.0), last)
            pixels[axis, at, 0], pixels[axis, at, 1] = int(position), min(int(position) + 1, last)
            fractions[axis, at] = position - int(position)
    for y in range(_GRID):
        upper = np.uintp(start) + pixels[1, y, 0] * np.uintp(cols)
        lower = np.uintp(start) + pixels[1, y, 1] * np.uintp(cols)
        for x in range(_GRID):
            left, right, across = pixels[0, x, 0], pixels[0, x, 1], fractions[0, x]
            above = values[upper + left] + (values[upper + right] - values[upper + left]) * across
            below = values[lower + left] + (values[lower + right] - values[lower + left]) * across
            grid[y, x] = above + (below - above) * fractions[1, y]
