"""Correlation filters: regression from every cyclic shift of a feature map to a Gaussian peak."""

import math

import numpy as np

from findling.core.arrays import Floats
from findling.runtime.jit import inline, kernel
from findling.tracking.single.fourier import correlate, forward, inverse


class KernelFilter:
    """Ridge regression with a Gaussian kernel, solved in the Fourier domain.

    From Henriques, Caseiro, Martins and Batista: CSK (ECCV 2012) and KCF (TPAMI 2015).
    """

    def __init__(self, features: Floats, labels: Floats, bandwidth: float, ridge: float) -> None:
        self.rows = len(labels)
        self.labels = forward(labels[..., None])
        self.sharpness = 1 / (bandwidth**2 * features.size)
        self.ridge = ridge
        self.template = features.copy()
        self.spectrum = forward(features)
        self.duals = self._solve(features, self.spectrum)

    def respond(self, features: Floats) -> Floats:
        """(rows, cols) scores of each placement; the target has not moved at the labels' peak."""
        similarities = self._kernel(self.template, self.spectrum, features, forward(features))
        return inverse(correlate(self.duals, similarities), self.rows)[..., 0]

    def learn(self, features: Floats, rate: float) -> None:
        spectrum = forward(features)
        blend(self.duals, self._solve(features, spectrum), rate)
        blend(self.template, features, rate)
        blend(self.spectrum, spectrum, rate)

    def _solve(self, features: Floats, spectrum: Floats) -> Floats:
        """The conjugate of the dual weights' spectrum, so that correlating with it convolves."""
        # A map's kernel with itself is symmetric, so its spectrum is real.
        eigenvalues = self._kernel(features, spectrum, features, spectrum)[0]
        duals: Floats = self.labels / (np.maximum(eigenvalues, 0) + self.ridge)
        duals[1] *= -1
        return duals

    def _kernel(self, a: Floats, a_spectrum: Floats, b: Floats, b_spectrum: Floats) -> Floats:
        """The spectrum of the kernel between `a` and every cyclic shift of `b`."""
        exponents = inverse(correlate(a_spectrum, b_spectrum), self.rows)
        exponents -= (np.vdot(a, a) + np.vdot(b, b)) / 2
        exponents *= 2 * self.sharpness
        # The transform of exp - 1 is far more exact, and differs only in its constant term.
        spectrum = forward(np.expm1(exponents, out=exponents))
        spectrum[0, 0, 0, 0] += exponents.size
        return spectrum


def gaussian_labels(rows: int, cols: int, sigma: float) -> Floats:
    """A peak of 1 at `rows // 2, cols // 2`."""
    down, across = np.ogrid[-(rows // 2) : (rows + 1) // 2, -(cols // 2) : (cols + 1) // 2]
    return np.asarray(np.exp(-(down**2 + across**2) / (2 * sigma**2)), np.float32)


def hann(rows: int, cols: int) -> Floats:
    return np.outer(np.hanning(rows), np.hanning(cols)).astype(np.float32)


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
