"""Resizing: area averages when shrinking, as in voc-release5, and bilinear when enlarging."""

import math

import numpy as np

from findling.core.arrays import Floats, Ints, Pixels
from findling.runtime.jit import kernel, subroutine
from findling.runtime.simd import LANES, broadcast, full, load, store, transpose, whole_vectors

# The original leaves out a pixel of which so little is covered, and does not renormalise.
_SLIVER = 1e-3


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
    """All of the planes at another scale. Sides round half up."""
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
    channels, height, width = planes.shape
    source_rows, row_weights = _taps(box[1], box[3], rows, height)
    source_cols, col_weights = _taps(box[0], box[2], cols, width)
    left = source_cols[0, 0]
    span = source_cols[-1, -1] + 1 - left
    col_taps = source_cols.shape[1]

    # A strip of LANES rows is turned on its side so that the horizontal pass is in vectors too.
    strip = np.zeros((LANES, whole_vectors(span)), np.float32)
    turned = np.empty((whole_vectors(span), LANES), np.float32)
    narrowed = np.zeros((whole_vectors(cols), LANES), np.float32)
    finished = np.empty((LANES, whole_vectors(cols)), np.float32)
    result = np.empty((channels, rows, cols), np.float32)
    for channel in range(channels):
        for top in range(0, rows, LANES):
            strip_rows = min(LANES, rows - top)
            for row in range(strip_rows):
                blend = strip[row]
                for x in range(span):
                    blend[x] = 0
                for tap in range(source_rows.shape[1]):
                    weight = row_weights[top + row, tap]
                    if weight:
                        source = planes[channel, source_rows[top + row, tap], left:]
                        for x in range(span):
                            blend[x] += weight * source[x]
            transpose(strip, turned)
            for x in range(cols):
                total = full(0.0)
                for tap in range(col_taps):
                    column = load(turned, (source_cols[x, tap] - left) * LANES)
                    total += column * broadcast(col_weights, x * col_taps + tap)
                store(narrowed, x * LANES, total)
            transpose(narrowed, finished)
            for row in range(strip_rows):
                for x in range(cols):
                    result[channel, top + row, x] = finished[row, x]
    return result


@subroutine
def _taps(start: float, end: float, count: int, limit: int) -> tuple[Ints, Floats]:
    """(count, taps) source pixels and their weights, along one axis.

    Each output averages its own footprint, widened to one pixel where it is narrower; that
    widening is bilinear interpolation.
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
            weights[output, tap] = covered / reach if covered > _SLIVER * (step > 1) else 0.0
    return sources, weights
