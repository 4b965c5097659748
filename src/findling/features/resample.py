"""Resizing: area averages when shrinking, as in voc-release5, and bilinear when enlarging."""

import math
from typing import TypeAlias

import numpy as np

from findling.arrays import Bytes, Doubles, Floats, Ints, Pixels
from findling.runtime.kernels.jit import inline, kernel, subroutine
from findling.runtime.kernels.simd import (
    LANES,
    broadcast,
    full,
    load,
    load_bytes,
    store,
    transpose,
    whole_vectors,
)

# The original leaves out a pixel of which so little is covered, and does not renormalise.
_MIN_COVERAGE = 1e-3

Taps: TypeAlias = tuple[Ints, Floats]
"""(outputs, taps) source pixels and their weights, along one axis."""


@kernel
def to_planes(picture: Pixels) -> Floats:
    """(height, width, channels) bytes as the (channels, height, width) floats that kernels take."""
    height, width, channels = picture.shape
    planes = np.empty((channels, height, width), np.float32)
    for y in range(height):
        for channel in range(channels):
            for x in range(width):
                planes[channel, y, x] = picture[y, x, channel]
    return planes


def resize(planes: Floats, scale: float) -> Floats:
    """The planes at another scale. Sides round half up."""
    _, height, width = planes.shape
    rows, cols = (max(1, int(side * scale + 0.5)) for side in (height, width))
    if (rows, cols) == (height, width):
        return planes
    return resample(planes, (0.0, 0.0, float(width), float(height)), rows, cols)


@kernel
def resample(
    planes: Floats, box: tuple[float, float, float, float], rows: int, cols: int
) -> Floats:
    """A box of the planes, at `rows` x `cols`. Beyond the picture, its edge pixels repeat."""
    _, height, width = planes.shape
    down, across = _taps(box[1], box[3], rows, height), _taps(box[0], box[2], cols, width)
    return _blend(planes, 1, down, across)


@kernel
def shrink(picture: Pixels, box: tuple[int, int, int, int], rows: int, cols: int) -> Pixels:
    """A box of a picture at `rows` x `cols`, as in `resample`, but from bytes to bytes."""
    height, width, channels = picture.shape
    down = _taps(float(box[1]), float(box[3]), rows, height)
    across = _taps(float(box[0]), float(box[2]), cols, width)
    planes = _blend(picture.reshape(1, height, width * channels), channels, down, across)
    result = np.empty((rows, cols, channels), np.uint8)
    for y in range(rows):
        for channel in range(channels):
            for x in range(cols):
                result[y, x, channel] = np.int32(planes[channel, y, x] + np.float32(0.5))
    return result


@kernel
def sample_upright(
    picture: Pixels, corner: Doubles, steps: Doubles, rows: int, cols: int, taps: int
) -> Floats:
    """One unrotated window as `sample_windows` gives it, sampled an axis at a time."""
    height, width, channels = picture.shape
    down = _bilinear_taps(corner[1], steps[1], rows, height, taps)
    across = _bilinear_taps(corner[0], steps[0], cols, width, taps)
    return _blend(picture.reshape(1, height, width * channels), channels, down, across)


@subroutine
def _blend(planes: Floats | Bytes, depth: int, down: Taps, across: Taps) -> Floats:
    """(planes x depth, rows, cols). Each pixel of a plane is `depth` values in a row."""
    (source_rows, row_weights), (source_cols, col_weights) = down, across
    rows, (cols, col_taps) = len(source_rows), source_cols.shape
    left = source_cols[0, 0] * depth
    span = (source_cols[-1, -1] + 1) * depth - left

    # A strip of LANES rows is transposed so that the horizontal pass is in vectors too.
    strip = np.zeros((LANES, whole_vectors(span)), np.float32)
    transposed = np.empty((whole_vectors(span), LANES), np.float32)
    narrowed = np.zeros((whole_vectors(cols), LANES), np.float32)
    finished = np.empty((LANES, whole_vectors(cols)), np.float32)
    result = np.empty((len(planes) * depth, rows, cols), np.float32)
    for plane in range(len(planes)):
        for top in range(0, rows, LANES):
            strip_rows = min(LANES, rows - top)
            for row in range(strip_rows):
                blend = strip[row]
                for x in range(span):
                    blend[x] = 0
                for tap in range(source_rows.shape[1]):
                    weight = row_weights[top + row, tap]
                    if weight:
                        source = planes[plane, source_rows[top + row, tap], left:]
                        for x in range(span):
                            blend[x] += weight * np.float32(source[x])
            transpose(strip, transposed)
            for channel in range(depth):
                for x in range(cols):
                    total = full(0.0)
                    for tap in range(col_taps):
                        at = (source_cols[x, tap] * depth + channel - left) * LANES
                        total += load(transposed, at) * broadcast(col_weights, x * col_taps + tap)
                    store(narrowed, x * LANES, total)
                transpose(narrowed, finished)
                for row in range(strip_rows):
                    for x in range(cols):
                        result[plane * depth + channel, top + row, x] = finished[row, x]
    return result


@subroutine
def _taps(start: float, end: float, count: int, limit: int) -> Taps:
    """Each output averages its own footprint, widened to one pixel where it is narrower.

    That widening is bilinear interpolation.
    """
    step = (end - start) / count
    reach = max(step, 1.0)
    taps = math.ceil(reach) + 1
    sources = np.empty((count, taps), np.int64)
    weights = np.empty((count, taps), np.float32)
    for output in range(count):
        low = start + output * step + (step - reach) / 2
        for tap in range(taps):
            pixel = math.floor(low) + tap
            covered = min(pixel + 1.0, low + reach) - max(float(pixel), low)
            sources[output, tap] = min(max(pixel, 0), limit - 1)
            weights[output, tap] = covered / reach if covered > _MIN_COVERAGE * (step > 1) else 0.0
    return sources, weights


@subroutine
def _bilinear_taps(start: float, step: float, count: int, limit: int, samples: int) -> Taps:
    """Each output averages so many evenly spaced samples, each between two pixels."""
    sources = np.empty((count, 2 * samples), np.int64)
    weights = np.empty((count, 2 * samples), np.float32)
    for output in range(count):
        for sample in range(samples):
            position = start + (output + (sample + 0.5) / samples) * step - 0.5
            position = min(max(position, 0.0), limit - 1.0)
            pixel, tap = int(position), 2 * sample
            sources[output, tap], sources[output, tap + 1] = pixel, min(pixel + 1, limit - 1)
            weights[output, tap + 1] = (position - pixel) / samples
            weights[output, tap] = 1 / samples - weights[output, tap + 1]
    return sources, weights


@kernel
def sample_windows(picture: Bytes, grids: Doubles, rows: int, cols: int, taps: int) -> Floats:
    """Windows of a picture's bytes, which may be rotated, side by side: (3, rows, N x cols).

    `picture` is (height, width, 1 or 3), of LANES bytes or more; its edge pixels repeat. `grids` is
    (N, 3, 2): each window's top left corner, its step across and its step down, as x and y. An
    output averages `taps` x `taps` bilinear samples, so the work depends on the output alone.
    """
    height, width, channels = picture.shape
    length = len(grids) * cols
    span = whole_vectors(length)
    result = np.empty((3, rows, length), np.float32)
    lefts, tops = np.zeros(span, np.int32), np.zeros(span, np.int32)
    rightward, downward = np.zeros(span, np.float32), np.zeros(span, np.float32)
    pairs, transposed = np.empty((span, LANES), np.float32), np.empty((LANES, span), np.float32)
    totals = np.zeros((3, span), np.float32)
    gain = np.float32(1 / taps**2)
    for row in range(rows):
        for tap in range(taps * taps):
            across, down = (tap % taps + 0.5) / taps, row + (tap // taps + 0.5) / taps
            _walk(grids, 0, cols, across, down, width, lefts, rightward)
            _walk(grids, 1, cols, across, down, height, tops, downward)
            # One vector holds the channels of a pixel and those of its right-hand neighbour.
            for col in range(span):
                at = (tops[col] * width + lefts[col]) * channels
                above = load_bytes(picture, at)
                below = load_bytes(picture, at + width * channels * (tops[col] < height - 1))
                store(pairs, col * LANES, above + (below - above) * broadcast(downward, col))
            transpose(pairs, transposed)
            for plane in range(3):
                lane = min(plane, channels - 1)
                for col in range(0, span, LANES):
                    left = load(transposed, lane * span + col)
                    right = load(transposed, (lane + channels) * span + col)
                    value = left + (right - left) * load(rightward, col)
                    store(totals, plane * span + col, load(totals, plane * span + col) + value)
        for plane in range(3):
            for col in range(length):
                result[plane, row, col] = totals[plane, col] * gain
                totals[plane, col] = 0
    return result


@inline
def _walk(
    grids: Doubles,
    axis: int,
    cols: int,
    across: float,
    down: float,
    limit: int,
    pixels: Ints,
    fractions: Floats,
) -> None:
    """One coordinate of a row of samples: the pixel before each, and how far on the sample is."""
    for window in range(len(grids)):
        step = grids[window, 1, axis]
        start = grids[window, 0, axis] + across * step + down * grids[window, 2, axis] - 0.5
        for col in range(cols):
            position = np.float32(start) + np.float32(step) * np.float32(np.int32(col))
            position = min(max(position, np.float32(0)), np.float32(limit - 1))
            at = np.uintp(window * cols + col)
            pixels[at] = np.int32(position)
            fractions[at] = position - np.floor(position)
