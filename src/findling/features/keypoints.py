"""Hessian-Laplace keypoints (Mikolajczyk and Schmid, 2004): blobs, each at its own scale."""

import numpy as np

from findling.arrays import Flags, Floats
from findling.features.scale_space import STEPS, ScaleSpace
from findling.runtime.kernels.jit import inline, kernel, subroutine
from findling.runtime.kernels.simd import LANES, load, store

_PEAK_RATIO = 0.25  # The root of a Gaussian blob's normalised determinant, over its height.


@kernel
def hessian_laplace(space: ScaleSpace, contrast: float) -> Floats:
    """(N, 3) x, y and scale, in continuous pixels of the picture.

    A keypoint is a peak over space of the Hessian's determinant, and over scale of the Laplacian.
    A Gaussian blob's scale is its standard deviation, and it is found if it stands out by
    `contrast` grey levels.
    """
    (values, layout), threshold = space, (contrast * _PEAK_RATIO) ** 2
    # No two peaks touch. Only the pages that are written cost anything.
    capacity = 0
    for octave in range(len(layout)):
        capacity += STEPS * (layout[octave, 0, 1] // 2) * (layout[octave, 0, 2] // 2)
    found, count = np.empty((capacity, 3), np.float32), 0
    strengths = np.zeros((3, layout[0, 0, 2] + LANES), np.float32)
    peaks = np.zeros(layout[0, 0, 2], np.bool_)
    for octave in range(len(layout)):
        for level in range(1, STEPS + 1):
            start, rows, cols = layout[octave, level]
            cutoff = np.float32(threshold / 2 ** (4 * level / STEPS))
            for y in range(rows - 2):
                _determinants(values, start + (y + 1) * cols, cols, strengths[y % 3])
                if y < 2:
                    continue
                above, here = strengths[(y - 2) % 3], strengths[(y - 1) % 3]
                below = strengths[y % 3]
                _mark_peaks(above, here, below, cutoff, peaks[: max(cols - 4, 0)])
                for x in range(2, cols - 2):
                    if not peaks[x - 2]:
                        continue
                    at, growth = start + y * cols + x, 2 ** (2 / STEPS)
                    finer = _laplacian(values, at - rows * cols, cols) / growth
                    own = _laplacian(values, at, cols)
                    coarser = _laplacian(values, at + rows * cols, cols) * growth
                    if finer < own >= coarser:
                        across = x + _vertex(here[x - 2], here[x - 1], here[x])
                        down = y + _vertex(above[x - 1], here[x - 1], below[x - 1])
                        steps = level + _vertex(finer, own, coarser)
                        found[count, 0] = across * (1 << octave) + 0.5
                        found[count, 1] = down * (1 << octave) + 0.5
                        found[count, 2] = 2 ** (octave + steps / STEPS)
                        count += 1
    return found[:count].copy()


@subroutine
def _determinants(values: Floats, row: int, cols: int, result: Floats) -> None:
    """The Hessian's determinant at the pixels of one row, from the second on."""
    for x in range(0, cols - 2, LANES):
        at = row + x + 1
        twice = load(values, at) * 2.0
        xx = load(values, at - 1) + load(values, at + 1) - twice
        yy = load(values, at - cols) + load(values, at + cols) - twice
        falling = load(values, at - cols - 1) + load(values, at + cols + 1)
        xy = (falling - load(values, at - cols + 1) - load(values, at + cols - 1)) * 0.25
        store(result, x, xx * yy - xy * xy)


@subroutine
def _mark_peaks(
    above: Floats, here: Floats, below: Floats, cutoff: np.float32, peaks: Flags
) -> None:
    """Mark local maxima, the first of equals winning. With no branch, this vectorises."""
    for x in range(len(peaks)):
        own = here[x + 1]
        earlier = (own > above[x]) & (own > above[x + 1]) & (own > above[x + 2]) & (own > here[x])
        later = (own >= below[x]) & (own >= below[x + 1]) & (own >= below[x + 2])
        peaks[x] = earlier & later & (own >= here[x + 2]) & (own > cutoff)


@inline
def _laplacian(values: Floats, at: int, cols: int) -> float:
    around = values[at - 1] + values[at + 1] + values[at - cols] + values[at + cols]
    return float(abs(around - 4.0 * values[at]))


@inline
def _vertex(before: float, peak: float, after: float) -> float:
    """Where the parabola through three values is highest, from -0.5 to 0.5."""
    return (after - before) / (2 * ((peak - before) + (peak - after)))
