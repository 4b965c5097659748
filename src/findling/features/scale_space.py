"""A Gaussian scale space of a grey picture, in one array so that a kernel can reach every level."""

import math
from typing import NamedTuple

import numpy as np

from findling.arrays import Floats, Ints, Pixels
from findling.runtime.kernels.jit import kernel, subroutine
from findling.runtime.kernels.simd import LANES, broadcast, load, store

STEPS = 3
"""Levels over which the blur doubles. Level k of an octave has 2 ** (k / STEPS) of its pixels."""
LEVELS = STEPS + 2
"""Levels in each octave: a peak over scale needs a level on either side."""

_INITIAL_BLUR = 0.5  # The blur that any picture is assumed to have already.
_MIN_SIDE = 8  # Of an octave after the first.
_TRUNCATION = 3.0  # Of a Gaussian, in standard deviations.


class ScaleSpace(NamedTuple):
    """All the levels. Pixel (y, x) of an octave is pixel (y, x) * 2 ** octave of the first.

    Attributes:
        layout: (octaves, LEVELS, 3): where each level starts in `values`, its rows and its columns.
    """

    values: Floats
    layout: Ints


def scale_space(picture: Pixels) -> ScaleSpace:
    grey = _luma(np.ascontiguousarray(picture))
    octaves = 1 + max(math.floor(math.log2(min(grey.shape) / _MIN_SIDE)), 0)
    shapes = -(-np.array(grey.shape) // 2 ** np.arange(octaves).repeat(LEVELS)[:, None])
    ends = shapes.prod(axis=1).cumsum() + grey.size
    layout = np.column_stack([ends - shapes.prod(axis=1), shapes]).reshape(octaves, LEVELS, 3)
    values = np.empty(ends[-1] + LANES, np.float32)
    values[: grey.size], values[-LANES:] = grey.ravel(), 0
    _fill(values, layout)
    return ScaleSpace(values, layout)


@kernel
def _luma(picture: Pixels) -> Floats:
    rows, cols, _ = picture.shape
    channels, grey = picture.reshape(-1), np.empty(rows * cols, np.float32)
    for at in range(len(grey)):
        total = 77 * channels[3 * at] + 150 * channels[3 * at + 1] + 29 * channels[3 * at + 2]
        grey[at] = np.float32(np.int32(total)) * np.float32(1 / 256)
    return grey.reshape(rows, cols)


@kernel
def _fill(values: Floats, layout: Ints) -> None:
    """`values` starts with the picture. Each level is made from the one before."""
    source, blur = 0, _INITIAL_BLUR
    for octave in range(len(layout)):
        for level in range(LEVELS):
            start, rows, cols = layout[octave, level]
            wanted = 2 ** (level / STEPS)
            if octave and not level:
                finer, _, width = layout[octave - 1, STEPS]
                for y in range(rows):
                    halved, whole = values[start + y * cols :], values[finer + 2 * y * width :]
                    for x in range(cols):
                        halved[x] = whole[2 * x]
            else:
                _blur(values, source, start, rows, cols, math.sqrt(wanted**2 - blur**2))
            source, blur = start, wanted


@subroutine
def _blur(values: Floats, source: int, target: int, rows: int, cols: int, sigma: float) -> None:
    """Edge pixels repeat. A row's last vector runs over into what is written later."""
    reach = math.ceil(_TRUNCATION * sigma)
    taps, total = np.empty(reach + 1, np.float32), -1.0
    for tap in range(reach + 1):
        taps[tap] = math.exp(-((tap / sigma) ** 2) / 2)
        total += 2 * taps[tap]
    for tap in range(reach + 1):
        taps[tap] /= total
    line = np.zeros(cols + 2 * (reach + LANES), np.float32)
    for y in range(rows):
        for x in range(0, cols, LANES):
            blend = load(values, source + y * cols + x) * broadcast(taps, 0)
            for tap in range(1, reach + 1):
                above = load(values, source + max(y - tap, 0) * cols + x)
                below = load(values, source + min(y + tap, rows - 1) * cols + x)
                blend += (above + below) * broadcast(taps, tap)
            store(line, reach + x, blend)
        for tap in range(reach):
            line[tap], line[reach + cols + tap] = line[reach], line[reach + cols - 1]
        for x in range(0, cols, LANES):
            blend = load(line, reach + x) * broadcast(taps, 0)
            for tap in range(1, reach + 1):
                pair = load(line, reach + x - tap) + load(line, reach + x + tap)
                blend += pair * broadcast(taps, tap)
            store(values, target + y * cols + x, blend)
