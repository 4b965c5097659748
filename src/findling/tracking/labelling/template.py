"""Template matching on whitened HOG and colour cells, which needs no training.

Whitening makes what is common everywhere count for little (Hariharan, Malik and Ramanan, ECCV
2012). Two descriptors are then compared by the cosine between them.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from findling.arrays import Doubles, Floats, Pixels, Reals
from findling.features.hog import hog
from findling.features.resample import sample_windows
from findling.tracking.single.windows import RotatedBox

ANGLES = np.radians(np.arange(0, 360, 30)).tolist()

_CELL = 4
_CELLS_ACROSS, _MAX_CELLS_ALONG, _MIN_CELLS_ACROSS = 6.0, 12, 3.0
_MAX_CELLS = 40_000  # Of a frame. A tiny object in a large one is described more coarsely.
_CHANNELS = 28
_COLOUR_GAIN = 1 / 255
_RIDGE = 0.5
_NEIGHBOUR_WEIGHT = 0.6  # How much of a cell its neighbours predict.
_BORDER = 2  # Cells. The HOG takes one, and the neighbours another.
_MARGIN = 1.0  # Cells around the box, so that its outline counts.
_ENERGY_FLOOR = 1.5  # Of a usual cell's energy. It keeps a blank wall from resembling anything.


class TemplateMatcher:
    """Describes objects of about one `size`, in footage like `picture`."""

    def __init__(self, picture: Pixels, size: Reals) -> None:
        self.size = size
        side = math.sqrt(size.prod())
        coarsest = math.sqrt(math.prod(picture.shape[:2]) / _MAX_CELLS)
        self.cell = max(
            side / _CELLS_ACROSS,
            size.max() / _MAX_CELLS_ALONG,
            min(coarsest, side / _MIN_CELLS_ACROSS),
            2.0,
        )
        self.span = math.ceil(size.max() / self.cell + _MARGIN)
        cells = self._picture_cells(picture, self.cell)[0]
        cells = cells.reshape(-1, cells.shape[2])
        self._mean = cells.mean(axis=0)
        variances, axes = (each[..., -_CHANNELS:] for each in np.linalg.eigh(np.cov(cells.T)))
        spreads = np.sqrt(_CHANNELS * (variances + _RIDGE * variances.mean() + 1e-6))
        self._whitening = (axes / spreads).astype(np.float32)

    def describe(
        self, picture: Pixels, box: Reals, angle: float = 0, mirrored: bool = False
    ) -> Floats:
        """(span, span, channels) features of the object in `box`, rotated by `angle`."""
        pose = RotatedBox.of(box)
        cell = self.cell * pose.side / math.sqrt(self.size.prod())
        cells = _cells(picture, pose.rotated(-angle), cell, self.span, self.span, mirrored)
        return self._whitened(cells) * self.mask(angle)[..., None]

    def rotated_descriptors(self, picture: Pixels, box: Reals, mirrored: bool = False) -> Floats:
        """Descriptors of unit length, one for each of the `ANGLES`."""
        return normalised(
            np.array([self.describe(picture, box, angle, mirrored) for angle in ANGLES])
        )

    def mask(self, angle: float) -> Floats:
        """(span, span) how much of each cell the rotated object covers."""
        down, across = np.indices((self.span, self.span)) - (self.span - 1) / 2
        cos, sin = math.cos(angle), math.sin(angle)
        reach = (self.size / self.cell + _MARGIN + 1) / 2
        along = reach[0] - abs(across * cos + down * sin), reach[1] - abs(down * cos - across * sin)
        return np.asarray(np.minimum(*along).clip(0, 1), np.float32)

    def score_map(
        self, picture: Pixels, scale: float, descriptors: Floats, angles: Sequence[float]
    ) -> tuple[Floats, Doubles]:
        """(rows, cols, descriptors) scores for objects `scale` times the size, and the centres.

        `angles` are those of the descriptors, or one for all. A score is a damped cosine.
        """
        cells, centres = self._picture_cells(picture, self.cell * scale)
        cells = self._whitened(cells)
        masks = np.array([self.mask(angle) for angle in angles])[..., None]
        energies = _correlate((cells**2).sum(axis=2, keepdims=True) + _ENERGY_FLOOR, masks**2)
        scores = _correlate(cells, normalised(descriptors) * masks)
        scores /= np.sqrt(energies)
        return scores, centres

    def score(self, template: Floats, descriptor: Floats) -> float:
        """What `score_map` would give for an upright template, at a descriptor's exact place."""
        energy = (descriptor**2).sum() + _ENERGY_FLOOR * (self.mask(0) ** 2).sum()
        return float((normalised(template) * descriptor).sum() / math.sqrt(energy))

    def _picture_cells(self, picture: Pixels, cell: float) -> tuple[Floats, Doubles]:
        """The cells for windows that are centred all over the picture, and those centres."""
        height, width, _ = picture.shape
        rows, cols = math.ceil(height / cell), math.ceil(width / cell)
        middle = RotatedBox(width / 2, height / 2, width, height)
        places = np.indices((rows, cols))[::-1].transpose(1, 2, 0)
        centres = (places - np.array([cols - 1, rows - 1]) / 2) * cell + middle[:2]
        return _cells(picture, middle, cell, rows + self.span - 1, cols + self.span - 1), centres

    def _whitened(self, cells: Floats) -> Floats:
        x = (cells - self._mean) @ self._whitening
        around = (x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]) / 4
        whitened: Floats = x[1:-1, 1:-1] - _NEIGHBOUR_WEIGHT * around
        return whitened


def normalised(descriptors: Floats) -> Floats:
    lengths = np.sqrt((descriptors**2).sum(axis=(-3, -2, -1), keepdims=True))
    result: Floats = descriptors / lengths.clip(min=1e-9)
    return result


def _cells(
    picture: Pixels, around: RotatedBox, cell: float, rows: int, cols: int, mirrored: bool = False
) -> Floats:
    """HOG and mean colour of so many cells, and of one more on every side."""
    rows, cols = rows + 2 * _BORDER, cols + 2 * _BORDER
    cos, sin = np.array([math.cos(around.angle), math.sin(around.angle)]) * cell / _CELL
    corner = around.moved(-cols * cell / 2, -rows * cell / 2)
    grid = np.array([[corner[:2], (cos, sin), (-sin, cos)]])
    if mirrored:  # About the upright through the middle.
        grid[..., 0] = np.array([2 * around.x, 0, 0]) - grid[..., 0]
    taps = min(math.ceil(cell / _CELL / 1.5), 3)
    planes = sample_windows(picture, grid, rows * _CELL, cols * _CELL, taps)
    strips = planes.reshape(3, rows, _CELL, -1).sum(axis=2)
    colours = np.sum([strips[:, 1:-1, _CELL + x : -_CELL : _CELL] for x in range(_CELL)], axis=0)
    colours = np.moveaxis(colours, 0, 2) * (_COLOUR_GAIN / _CELL**2)
    return np.concatenate([hog(planes, _CELL), colours], axis=2)


def _correlate(cells: Floats, templates: Floats) -> Floats:
    """(rows, cols, templates), from one matrix product for each row of the templates."""
    count, span, _, channels = templates.shape
    rows, cols = len(cells) - span + 1, cells.shape[1] - span + 1
    runs = sliding_window_view(cells.reshape(len(cells), -1), span * channels, axis=1)
    runs = runs[:, ::channels].reshape(-1, span * channels)
    total = np.zeros((rows * cols, count), np.float32)
    for row in range(span):
        total += runs[row * cols : (row + rows) * cols] @ templates[:, row].reshape(count, -1).T
    return total.reshape(rows, cols, count)
