"""Correlation filters: regression from every cyclic shift of a feature map to a Gaussian peak."""

import math
from typing import NamedTuple, Self

import numpy as np

from findling.arrays import Floats
from findling.runtime.kernels.jit import inline, kernel
from findling.tracking.single.fourier import correlate, forward, inverse


class FeatureMap(NamedTuple):
    """A (rows, cols, channels) feature map with its spectrum and its sum of squares."""

    features: Floats
    spectrum: Floats
    energy: float

    @classmethod
    def of(cls, features: Floats, spectrum: Floats | None = None) -> Self:
        spectrum = forward(features) if spectrum is None else spectrum
        return cls(features, spectrum, float(np.vdot(features, features)))


class KernelFilter:
    """Ridge regression with a Gaussian kernel, solved in the Fourier domain.

    From Henriques, Caseiro, Martins and Batista: CSK (ECCV 2012) and KCF (TPAMI 2015).
    """

    def __init__(self, sample: FeatureMap, labels: Floats, bandwidth: float, ridge: float) -> None:
        self.rows = len(labels)
        self.labels = forward(labels[..., None])
        self.labels[1] *= -1  # The conjugate, as `_solve` wants it.
        self.sharpness = 1 / (bandwidth**2 * sample.features.size)
        self.ridge = ridge
        self.template = FeatureMap.of(sample.features.copy(), sample.spectrum.copy())
        self.duals = self._solve(sample)

    def respond(self, sample: FeatureMap) -> Floats:
        """(rows, cols) scores of each placement; the target has not moved at the labels' peak."""
        similarities = self._kernel(self.template, sample)
        return inverse(correlate(self.duals, similarities), self.rows)[..., 0]

    def learn(self, sample: FeatureMap, rate: float) -> None:
        blend(self.duals, self._solve(sample), rate)
        features, spectrum, _ = self.template
        blend(features, sample.features, rate)
        blend(spectrum, sample.spectrum, rate)
        self.template = FeatureMap.of(features, spectrum)

    def _solve(self, sample: FeatureMap) -> Floats:
        """The conjugate of the dual weights' spectrum, so that correlating with it convolves."""
        # A map's kernel with itself is symmetric, so its spectrum is real.
        eigenvalues = self._kernel(sample, sample)[0]
        return _divided(self.labels, eigenvalues, self.ridge)

    def _kernel(self, a: FeatureMap, b: FeatureMap) -> Floats:
        """The spectrum of the kernel between `a` and every cyclic shift of `b`."""
        products = inverse(correlate(a.spectrum, b.spectrum), self.rows)
        # The transform of exp - 1 is far more exact, and differs only in its constant term.
        spectrum = forward(gaussian_less_one(products, a.energy + b.energy, self.sharpness))
        spectrum[0, 0, 0, 0] += products.size
        return spectrum


@kernel
def _divided(spectrum: Floats, eigenvalues: Floats, ridge: float) -> Floats:
    """Eigenvalues that rounding has made negative count as 0."""
    count = eigenvalues.size
    parts, divisors = spectrum.reshape(2, count), eigenvalues.reshape(count)
    quotient = np.empty((2, count), np.float32)
    for at in range(count):
        gain = np.float32(1) / (max(divisors[at], np.float32(0)) + np.float32(ridge))
        quotient[0, at], quotient[1, at] = parts[0, at] * gain, parts[1, at] * gain
    return quotient.reshape(spectrum.shape)


@kernel
def gaussian_less_one(products: Floats, energy: float, sharpness: float) -> Floats:
    """`expm1(sharpness * (2 * products - energy))` in place, where the exponents are 0 or less.

    NumPy's is not vectorised on most processors, and would be a third of CSK's step.
    """
    values = products.reshape(products.size)
    one, half_energy, gain = np.float32(1), np.float32(energy / 2), np.float32(sharpness / 32)
    for at in range(len(values)):
        # A short series for a 64th of the exponent, which is then doubled six times.
        x = max((values[at] - half_energy) * gain, np.float32(-0.3))
        series = one
        for order in range(6, 1, -1):
            series = one + series * x * np.float32(1 / order)
        series *= x
        for _ in range(6):
            series *= series + np.float32(2)
        values[at] = series
    return products


def gaussian_labels(rows: int, cols: int, sigma: float) -> Floats:
    """A peak of 1 at `rows // 2, cols // 2`."""
    down, across = np.ogrid[-(rows // 2) : (rows + 1) // 2, -(cols // 2) : (cols + 1) // 2]
    return np.asarray(np.exp(-(down**2 + across**2) / (2 * sigma**2)), np.float32)


def hann(rows: int, cols: int) -> Floats:
    return np.outer(np.hanning(rows), np.hanning(cols)).astype(np.float32)


@kernel
def tapered(features: Floats, gain: float, offset: float, taper: Floats) -> Floats:
    """`(features * gain + offset) * taper[..., None]`, in place."""
    channels = features.shape[2]
    values, weights = features.reshape(taper.size, channels), taper.reshape(taper.size)
    times, plus = np.float32(gain), np.float32(offset)
    if channels == 1:  # The innermost loop must be the long one, to be vectorised.
        pixels = values.reshape(taper.size)
        for at in range(taper.size):
            pixels[at] = (pixels[at] * times + plus) * weights[at]
    else:
        for at in range(taper.size):
            weight = weights[at]
            for channel in range(channels):
                values[at, channel] = (values[at, channel] * times + plus) * weight
    return features


def learning_rate(memory: float, fps: float) -> float:
    """The weight of one frame, when a frame's influence falls to 1/e in `memory` seconds."""
    return -math.expm1(-1 / (memory * fps))


@kernel
def blend(average: Floats, latest: Floats, rate: float) -> None:
    """Move a running average, in place."""
    old, new = average.reshape(average.size), latest.reshape(average.size)
    for at in range(len(old)):
        old[at] += np.float32(rate) * (new[at] - old[at])


@kernel
def find_peak(response: Floats, between_cells: bool) -> tuple[float, float, float]:
    """How far right of and below the labels' peak the maximum lies, and its height.

    A flat response gives no shift.
    """
    rows, cols = response.shape
    row, col = rows // 2, cols // 2
    height = response[row, col]
    for y in range(rows):
        for x in range(cols):
            if response[y, x] > height:
                row, col, height = y, x, response[y, x]
    right, down = float(col - cols // 2), float(row - rows // 2)
    if between_cells:
        right += _vertex(response[row, col - 1], height, response[row, (col + 1) % cols])
        down += _vertex(response[row - 1, col], height, response[(row + 1) % rows, col])
    return right, down, height


@inline
def _vertex(before: float, peak: float, after: float) -> float:
    """Where the parabola through three neighbouring values has its maximum."""
    bend = 2 * peak - before - after
    return (after - before) / (2 * bend) if bend > 0 else 0.0
