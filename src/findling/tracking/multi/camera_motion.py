"""Camera motion compensation: the global shift between two frames."""

import math

import numpy as np
import scipy  # Its submodules load on first use, and one target needs none.

from findling.arrays import Doubles, Floats, Pixels

_SIDE = 160
_BLOCK = 8


class CameraMotion:
    """Phase correlation (Kuglin and Hines, 1975) of small grey copies of the frames."""

    def __init__(self) -> None:
        self._grey: Floats = np.zeros((0, 0), np.float32)
        self._spectrum = np.zeros((0, 0), np.complex64)

    def measure(self, pixels: Pixels) -> Doubles:
        """The shift in x and y since the last frame; zero unless much of the picture agrees."""
        step = math.ceil(max(pixels.shape[:2]) / (2 * _SIDE))
        grey = _pooled(pixels[::step, ::step, 1].astype(np.float32), 2)
        if min(grey.shape) < 4 * _BLOCK:
            return np.zeros(2)
        window = np.outer(*(np.hanning(side).astype(np.float32) for side in grey.shape))
        earlier_grey, earlier_spectrum = self._grey, self._spectrum
        self._grey, self._spectrum = grey, scipy.fft.rfft2((grey - grey.mean()) * window)
        if earlier_grey.shape != grey.shape:
            return np.zeros(2)
        cross = self._spectrum * earlier_spectrum.conj()
        down, across = _peak(scipy.fft.irfft2(cross / (np.abs(cross) + 1e-3), grey.shape))
        if not _moves_the_scene(earlier_grey, grey, round(down), round(across)):
            return np.zeros(2)
        return np.array([2 * step * across, 2 * step * down])


def _peak(surface: Floats) -> tuple[float, float]:
    """The signed row and column of a wrapped surface's top, to a fraction of a pixel."""
    row, col = np.unravel_index(surface.argmax(), surface.shape)
    places = []
    for line, top in ((surface[:, col], row), (surface[row], col)):
        before, at, after = line.take([top - 1, top, top + 1], mode="wrap").clip(min=0)
        place = top + (after - before) / (before + at + after + 1e-9)
        places.append(float((place + len(line) / 2) % len(line) - len(line) / 2))
    return places[0], places[1]


def _moves_the_scene(earlier: Floats, later: Floats, down: int, across: int) -> bool:
    """Whether most blocks agree with the shift. On a plain background, the peak is any object."""
    height, width = later.shape
    shared = np.s_[max(down, 0) : height + min(down, 0), max(across, 0) : width + min(across, 0)]
    still, moved = (
        _pooled(np.abs(later - guess)[shared], _BLOCK) + 1
        for guess in (earlier, np.roll(earlier, (down, across), (0, 1)))
    )
    better, worse = (moved < 0.8 * still).mean(), (still < 0.8 * moved).mean()
    return bool(better > max(0.2, 2 * worse))


def _pooled(grey: Floats, side: int) -> Floats:
    """The means of whole squares."""
    rows, cols = grey.shape[0] // side, grey.shape[1] // side
    strips = grey[: rows * side, : cols * side].reshape(rows, side, cols * side).sum(axis=1)
    return np.asarray(sum(strips[:, n::side] for n in range(side)) / side**2, np.float32)
