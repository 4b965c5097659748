"""The verifier, which refines and rescores each hypothesis from the HOG and colour of its box."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from findling.arrays import Floats, Pixels, Reals
from findling.core import boxes as geometry
from findling.features.hog import CHANNELS, hog
from findling.features.resample import sample_windows

_CELL = 4  # Samples along a side.
_COLOURS = 3
_COLOUR_GAIN, _SHADE_GAIN, _MIN_CONTRAST = 1 / 100, 0.15, 8.0
_MAX_STEP = 1.5  # Between samples, in pixels. A box that needs more is cut from a smaller copy.
_BATCH = 32
_PASSES, _MAX_DELTA = 2, 0.4


class ImagePyramid:
    """A picture's pyramid of halvings, each made when it is first needed."""

    def __init__(self, picture: Pixels) -> None:
        self._levels = [picture]

    def halved(self, times: int) -> Pixels:
        while len(self._levels) <= times:
            self._levels.append(np.array(Image.fromarray(self._levels[-1]).reduce(2)))
        copy = self._levels[times]
        return copy if copy.size >= 8 else np.pad(copy, ((0, 1), (0, 1), (0, 0)), "edge")


@dataclass(frozen=True)
class HogWindow:
    """A grid of cells, of which a `rim` on every side lies outside the box."""

    rows: int
    cols: int
    rim: int

    @property
    def length(self) -> int:
        return self.rows * self.cols * (CHANNELS + _COLOURS)

    def features(self, picture: ImagePyramid, boxes: Reals, angles: Reals | float = 0.0) -> Floats:
        """(N, length) the HOG and colour of each cell, for boxes rotated by `angles`."""
        cells = geometry.sizes(boxes) / (np.array([self.cols, self.rows]) - 2 * self.rim)
        cosines, sines = np.cos(angles), np.sin(angles)
        steps = cells[:, :, None] * np.transpose([[cosines, -sines], [sines, cosines]])
        steps = np.concatenate([geometry.centres(boxes)[:, None], steps], axis=1)
        halvings = np.ceil(np.log2(cells.prod(axis=1) / (_CELL * _MAX_STEP) ** 2) / 2).clip(min=0)
        result = np.empty((len(boxes), self.rows, self.cols, CHANNELS + _COLOURS), np.float32)
        for times in map(int, np.unique(halvings)):
            own = np.flatnonzero(halvings == times)
            for start in range(0, len(own), _BATCH):
                rows = own[start : start + _BATCH]
                copy, frames = picture.halved(times), steps[rows] / 2**times
                result[rows, :, :, :CHANNELS] = self._gradients(copy, frames)
                result[rows, :, :, CHANNELS:] = self._colours(copy, frames)
        return result.reshape(len(boxes), self.length)

    def _gradients(self, picture: Pixels, frames: Reals) -> Floats:
        """The windows' HOG, from one strip with the cells between them that normalising needs."""
        cells = hog(_strip(picture, frames, self.rows + 2, self.cols + 2, _CELL, 1), _CELL)
        columns = np.arange(len(frames))[:, None] * (self.cols + 2) + np.arange(self.cols)
        return cells.take(columns, axis=1).swapaxes(0, 1)

    def _colours(self, picture: Pixels, frames: Reals) -> Floats:
        strip = _strip(picture, frames, self.rows, self.cols, 1, 2)
        red, green, blue = strip.reshape(3, self.rows, -1, self.cols).swapaxes(1, 2)
        shade = green - green.mean(axis=(1, 2), keepdims=True)
        contrast = np.sqrt(np.square(shade).mean(axis=(1, 2), keepdims=True))
        shade *= _SHADE_GAIN / (contrast + _MIN_CONTRAST)
        return np.stack([shade, (red - green) * _COLOUR_GAIN, (blue - green) * _COLOUR_GAIN], -1)


def _strip(picture: Pixels, frames: Reals, rows: int, cols: int, cell: int, taps: int) -> Floats:
    """Windows side by side. `frames` is (N, 3, 2): a centre, and a cell's steps across and down."""
    grids = frames.astype(np.float64) / cell
    grids[:, 0] = frames[:, 0] - (cols * frames[:, 1] + rows * frames[:, 2]) / 2
    return sample_windows(picture, grids, rows * cell, cols * cell, taps)


@dataclass(frozen=True, eq=False)
class Verifier:
    """Linear models of a window's features. The last row of each is its bias.

    Attributes:
        deltas: (length + 1, 4) to the object's box, for `apply_deltas`. All zero if boxes stay.
        weights: of the features and then of the votes' evidence. They give a margin.
    """

    window: HogWindow
    deltas: Floats
    weights: Floats

    def refine(self, picture: ImagePyramid, boxes: Reals) -> Reals:
        """The boxes after box regression."""
        for _ in range(_PASSES if self.deltas.any() else 0):
            deltas = self.window.features(picture, boxes) @ self.deltas[:-1] + self.deltas[-1]
            boxes = apply_deltas(boxes, deltas.clip(-_MAX_DELTA, _MAX_DELTA))
        return boxes

    def inputs(self, picture: ImagePyramid, boxes: Reals, evidence: Floats) -> Floats:
        """The features that `margins` takes: those of each box, and its votes' evidence."""
        return np.hstack([self.window.features(picture, boxes), evidence])

    def margins(self, inputs: Floats) -> Floats:
        margins: Floats = inputs @ self.weights[:-1] + self.weights[-1]
        return margins


def apply_deltas(boxes: Reals, deltas: Reals) -> Reals:
    """The boxes with deltas applied: shifts in fractions of their sides, and log scale factors."""
    sides = geometry.sizes(boxes)
    centres = geometry.centres(boxes) + deltas[:, :2] * sides
    return geometry.from_centres(centres, sides * np.exp(deltas[:, 2:]))
