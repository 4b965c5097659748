"""Colour-histogram appearance descriptors, and the likelihood ratio of a distance between two.

A descriptor holds a histogram for each of a box's three horizontal bands, as one unit vector of
square roots, so that a dot product is a Bhattacharyya coefficient. Histograms are kernel- and
background-weighted, after Comaniciu, Ramesh and Meer (PAMI 2003).
"""

import math

import numpy as np

from findling.arrays import Doubles, Floats, Pixels, Reals
from findling.runtime.kernels.jit import inline, kernel

_BANDS, _ROWS, _COLS = 3, 36, 16
_LEVELS = 7
_BINS = _LEVELS**3
_CENTRE_SIGMA = 0.22
"""Samples count by a Gaussian of this fraction of the width, as a box's sides are background."""
_MAX_AGAINST, _MAX_FOR = 6.0, 4.0
"""In log odds. Light and pose change, so appearance alone never settles a match."""


@kernel
def describe(pixels: Pixels, boxes: Doubles) -> Floats:
    """The descriptor of each box, from a fixed number of samples whatever its size."""
    height, width, _ = pixels.shape
    descriptors = np.zeros((len(boxes), _BANDS * _BINS), np.float32)
    for n in range(len(boxes)):
        left, top, right, bottom = boxes[n, 0], boxes[n, 1], boxes[n, 2], boxes[n, 3]
        background = np.zeros(_BINS, np.float32)
        for col in range(-_COLS // 2, _COLS + _COLS // 2):
            across = (col + 0.5) / _COLS
            x = min(max(int(left + across * (right - left)), 0), width - 1)
            centrality = math.exp(-0.5 * ((across - 0.5) / _CENTRE_SIGMA) ** 2)
            for row in range(_ROWS):
                down = (row + 0.5) / _ROWS
                y = min(max(int(top + down * (bottom - top)), 0), height - 1)
                if 0 <= col < _COLS:
                    band = descriptors[n, row * _BANDS // _ROWS * _BINS :]
                    _vote(band, pixels, y, x, centrality * min(0.2 + 4 * min(down, 1 - down), 1.0))
                else:
                    _vote(background, pixels, y, x, 1 / (_ROWS * _COLS))
        _normalise(descriptors[n], background)
    return descriptors


@inline
def _vote(histogram: Floats, pixels: Pixels, y: int, x: int, weight: float) -> None:
    """Spread a pixel over the nearest bins of lightness and of two opponent colours."""
    red, green, blue = float(pixels[y, x, 0]), float(pixels[y, x, 1]), float(pixels[y, x, 2])
    total = red + green + blue
    # Dividing by lightness discounts shadows; the offset keeps dark noise from being colourful.
    gain = 3 / (total + 60)
    light = _level(math.sqrt(total / 765))
    red_blue = _level(0.5 + gain * (red - blue))
    green_magenta = _level(0.5 + gain * (2 * green - red - blue))
    for i in range(int(light), int(light) + 2):
        for j in range(int(red_blue), int(red_blue) + 2):
            for k in range(int(green_magenta), int(green_magenta) + 2):
                part = (1 - abs(i - light)) * (1 - abs(j - red_blue)) * (1 - abs(k - green_magenta))
                histogram[(i * _LEVELS + j) * _LEVELS + k] += weight * part


@inline
def _level(value: float) -> float:
    return min(max(value, 0.0), 0.999) * (_LEVELS - 1)


@inline
def _normalise(descriptor: Floats, background: Floats) -> None:
    """Down-weight the colours that are as common beside the box, then normalise each band."""
    total = 0.0
    for count in descriptor:
        total += count
    for colour in range(_BINS):
        inside = 0.0
        for band in range(_BANDS):
            inside += descriptor[band * _BINS + colour] / total
        weight = (inside / (inside + background[colour] + 1e-9)) ** 2
        for band in range(_BANDS):
            descriptor[band * _BINS + colour] *= weight
    for band in range(_BANDS):
        total = 0.0
        for place in range(band * _BINS, (band + 1) * _BINS):
            total += descriptor[place]
        for place in range(band * _BINS, (band + 1) * _BINS):
            descriptor[place] = math.sqrt(descriptor[place] / (total * _BANDS))


def blend(descriptor: Floats, other: Floats, fraction: float) -> Floats:
    mixture = descriptor + np.float32(fraction) * (other - descriptor)
    return mixture / np.float32(np.linalg.norm(mixture))


def descriptor_distances(first: Floats, second: Floats) -> Reals:
    """(N, M) distances between descriptors, on a log scale where they are roughly Gaussian."""
    distances: Reals = np.log(np.maximum(1 - first @ second.T, 0) + 0.005)
    return distances


class AppearanceModel:
    """Running Gaussians of the descriptor distance within one target, and between targets.

    Where targets look alike, as cells do, the two coincide and appearance counts for nothing.
    """

    def __init__(self) -> None:
        # The count, sum and sum of squares for each Gaussian, from a broad prior.
        self._moments: Doubles = 5 * np.array([[1, -2, 4.5], [1, -2, 4.5]])

    def learn(self, same: Reals, different: Reals) -> None:
        for moments, distances in zip(self._moments, (same, different), strict=True):
            if len(distances):
                moments[:] = 0.998 * moments + (1, distances.mean(), np.square(distances).mean())

    def evidence(self, distances: Reals) -> Doubles:
        """The log odds that descriptors this far apart are of one target."""
        means, squares = (self._moments[:, 1:] / self._moments[:, :1]).T
        variance = (squares - means**2).mean() + 0.02
        slope = max(means[1] - means[0], 0) / variance
        odds: Doubles = np.clip(slope * (means.mean() - distances), -_MAX_AGAINST, _MAX_FOR)
        return odds
