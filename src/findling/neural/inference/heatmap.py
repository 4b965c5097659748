"""Boxes as a heatmap, and a heatmap as boxes.

Only the centre of a box (its `core`) is positive, so objects that touch stay apart.
"""

from dataclasses import dataclass

import numpy as np

from findling.arrays import Floats, Ints, Pixels, Reals
from findling.core import boxes as geometry
from findling.core.detections import Detections
from findling.neural.inference.detector import NetworkDetector
from findling.runtime.kernels.jit import inline, kernel

STRIDE = 8
_MIN_HEAT = 0.02
_SADDLE = 0.85  # Two peaks are one object if their saddle is this fraction of the lower one.
_MIN_RELATIVE_HEAT = 0.25  # Of its peak. A cell below this does not count towards a box.
_NONE = -1


@dataclass(frozen=True, eq=False)
class HeatmapDetector(NetworkDetector):
    """A detector whose graph gives `heat` (classes, rows, cols)."""

    core: float = 0.5

    def heat(self, picture: Pixels) -> Floats:
        return self.runner(self.transform.prepare(picture))[0]

    def interpret(self, outputs: list[Floats], threshold: float) -> Detections:
        boxes, scores, class_ids = heatmap_to_boxes(outputs[0], self.core)
        return Detections(boxes, scores, np.array(self.classes)[class_ids]).best_first()


def draw_heatmap(boxes: Reals, class_ids: Ints, shape: tuple[int, int, int], core: float) -> Floats:
    """The fraction of each cell that the cores of a class cover. A core is at least a cell wide."""
    heat = np.zeros(shape, np.float32)
    sizes = (geometry.sizes(boxes) * core / STRIDE).clip(min=1)
    cores = geometry.from_centres(geometry.centres(boxes) / STRIDE, sizes)
    for (x1, y1, x2, y2), class_id in zip(cores, class_ids, strict=True):
        heat[class_id] += np.outer(_covered(y1, y2, shape[1]), _covered(x1, x2, shape[2]))
    return heat.clip(max=1)


def _covered(low: float, high: float, count: int) -> Reals:
    fractions: Reals = np.diff(np.arange(count + 1.0).clip(low, high))
    return fractions


def heatmap_to_boxes(heat: Floats, core: float) -> tuple[Reals, Reals, Ints]:
    """Boxes, scores and classes. A box has the centre and the spread of its patch of heat."""
    flat = heat.ravel()
    cells = np.flatnonzero(flat > _MIN_HEAT)
    cells = cells[np.argsort(-flat[cells], kind="stable")]
    peaks = watershed(flat, cells, *heat.shape[1:])
    within = flat[cells] >= _MIN_RELATIVE_HEAT * flat[peaks]
    cells, (peaks, blob) = cells[within], np.unique(peaks[within], return_inverse=True)
    _, rows, cols = np.unravel_index(cells, heat.shape)
    weights = flat[cells].astype(np.float64)
    mass = np.bincount(blob, weights, len(peaks))

    def means(values: Reals) -> Reals:
        return np.column_stack([np.bincount(blob, weights * v, len(peaks)) / mass for v in values])

    places = np.array([cols, rows]) + 0.5
    centres = means(places)
    # An even patch n cells wide has a variance of n^2 / 12, to which the grid adds about 1 / 12.
    spreads = np.sqrt((12 * (means(places**2) - centres**2) - 1).clip(min=1))
    boxes = geometry.from_centres(centres, spreads / core) * STRIDE
    return boxes, flat[peaks], peaks // heat[0].size


@kernel
def watershed(heat: Floats, cells: Ints, rows: int, cols: int) -> Ints:
    """The peak that each of `cells`, given highest first, belongs to: a watershed of each plane."""
    parent = np.full(len(heat), _NONE, np.int64)
    for cell in cells:
        row, col = cell // cols % rows, cell % cols
        neighbours = (
            cell - 1 if col > 0 else cell,
            cell + 1 if col < cols - 1 else cell,
            cell - cols if row > 0 else cell,
            cell + cols if row < rows - 1 else cell,
        )
        highest = cell
        for other in neighbours:
            if parent[other] != _NONE and (highest == cell or heat[other] > heat[highest]):
                highest = other
        parent[cell] = highest
        for other in neighbours:
            if parent[other] != _NONE:
                ours, theirs = _find_peak(parent, cell), _find_peak(parent, other)
                low, high = (ours, theirs) if heat[ours] < heat[theirs] else (theirs, ours)
                if heat[cell] >= _SADDLE * heat[low]:
                    parent[low] = high
    peaks = np.empty(len(cells), np.int64)
    for index in range(len(cells)):
        peaks[index] = _find_peak(parent, cells[index])
    return peaks


@inline
def _find_peak(parent: Ints, cell: int) -> int:
    while parent[cell] != cell:
        parent[cell] = parent[parent[cell]]
        cell = parent[cell]
    return cell
