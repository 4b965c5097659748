"""Boxes as heat on a grid, and heat as boxes again.

Only the core of a box is hot, so objects that touch stay apart.
"""

from dataclasses import dataclass

import numpy as np

from findling.arrays import Floats, Ints, Pixels, Reals
from findling.core import boxes as geometry
from findling.core.detections import Detections
from findling.neural.inference.detector import NetworkDetector
from findling.runtime.kernels.jit import inline, kernel

STRIDE = 8
_COLDEST = 0.02
_SADDLE = 0.85  # Two peaks are one object if the pass between them is this share of the lower.
_RIM = 0.25  # Cells below this share of their peak say nothing of the object's extent.
_NONE = -1


@dataclass(frozen=True, eq=False)
class HeatmapDetector(NetworkDetector):
    """Its graph gives `heat` (classes, rows, cols)."""

    core: float = 0.5

    def heat(self, picture: Pixels) -> Floats:
        return self.runner(self.fitting.prepare(picture))[0]

    def interpret(self, outputs: list[Floats], threshold: float) -> Detections:
        boxes, scores, kinds = rebuild_boxes(outputs[0], self.core)
        return Detections(boxes, scores, np.array(self.classes)[kinds]).best_first()


def paint_heat(boxes: Reals, kinds: Ints, shape: tuple[int, int, int], core: float) -> Floats:
    """The share of each cell that the cores of a class cover. A core is at least a cell wide."""
    heat = np.zeros(shape, np.float32)
    sizes = (geometry.sizes(boxes) * core / STRIDE).clip(min=1)
    cores = geometry.from_centres(geometry.centres(boxes) / STRIDE, sizes)
    for (x1, y1, x2, y2), kind in zip(cores, kinds, strict=True):
        heat[kind] += np.outer(_covered(y1, y2, shape[1]), _covered(x1, x2, shape[2]))
    return heat.clip(max=1)


def _covered(low: float, high: float, count: int) -> Reals:
    shares: Reals = np.diff(np.arange(count + 1.0).clip(low, high))
    return shares


def rebuild_boxes(heat: Floats, core: float) -> tuple[Reals, Reals, Ints]:
    """Boxes, scores and classes. A box has the centre and the spread of its patch of heat."""
    flat = heat.ravel()
    cells = np.flatnonzero(flat > _COLDEST)
    cells = cells[np.argsort(-flat[cells], kind="stable")]
    peaks = flood(flat, cells, *heat.shape[1:])
    within = flat[cells] >= _RIM * flat[peaks]
    cells, (peaks, patch) = cells[within], np.unique(peaks[within], return_inverse=True)
    _, rows, cols = np.unravel_index(cells, heat.shape)
    weights = flat[cells].astype(np.float64)
    mass = np.bincount(patch, weights, len(peaks))

    def means(values: Reals) -> Reals:
        return np.column_stack([np.bincount(patch, weights * v, len(peaks)) / mass for v in values])

    places = np.array([cols, rows]) + 0.5
    centres = means(places)
    # An even patch n cells wide has a variance of n^2 / 12, to which the grid adds about 1 / 12.
    spreads = np.sqrt((12 * (means(places**2) - centres**2) - 1).clip(min=1))
    boxes = geometry.from_centres(centres, spreads / core) * STRIDE
    return boxes, flat[peaks], peaks // heat[0].size


@kernel
def flood(heat: Floats, cells: Ints, rows: int, cols: int) -> Ints:
    """The peak that each of `cells`, given hottest first, belongs to: a watershed of each plane."""
    uphill = np.full(len(heat), _NONE, np.int64)
    for cell in cells:
        row, col = cell // cols % rows, cell % cols
        around = (
            cell - 1 if col > 0 else cell,
            cell + 1 if col < cols - 1 else cell,
            cell - cols if row > 0 else cell,
            cell + cols if row < rows - 1 else cell,
        )
        hottest = cell
        for other in around:
            if uphill[other] != _NONE and (hottest == cell or heat[other] > heat[hottest]):
                hottest = other
        uphill[cell] = hottest
        for other in around:
            if uphill[other] != _NONE:
                ours, theirs = _summit(uphill, cell), _summit(uphill, other)
                low, high = (ours, theirs) if heat[ours] < heat[theirs] else (theirs, ours)
                if heat[cell] >= _SADDLE * heat[low]:
                    uphill[low] = high
    peaks = np.empty(len(cells), np.int64)
    for index in range(len(cells)):
        peaks[index] = _summit(uphill, cells[index])
    return peaks


@inline
def _summit(uphill: Ints, cell: int) -> int:
    while uphill[cell] != cell:
        uphill[cell] = uphill[uphill[cell]]
        cell = uphill[cell]
    return cell
