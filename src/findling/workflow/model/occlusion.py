"""Occlusion sensitivity: how a detection's score falls when a part of its object is covered.

The method is that of Zeiler and Fergus (ECCV 2014). It needs only boxes and scores, so it works
with every detector.
"""

from dataclasses import dataclass
from itertools import groupby, product
from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles, Flags, Floats, Pixels
from findling.core import boxes as geometry
from findling.core.classes import relabel_detections
from findling.core.detections import Detections
from findling.runtime.parallel.threads import parallel_map
from findling.workflow.model.model import Model
from findling.workflow.scaling.tiling import Region, Tiling

_STEPS = 5  # Positions of the occluder along each side. Each costs a search.
_OCCLUDER = 2  # Its side, in steps.
_CONTEXTS = 2.5, 5, 10  # The sides of the windows that are tried, against the object's length.
_MATCH_IOU = 0.5


class Sensitivity(NamedTuple):
    """The scores of one detection.

    Attributes:
        score: with nothing covered.
        occluded: (rows, cols), with the occluder centred on each cell of a grid over the `box`.
    """

    label: str
    box: Floats
    score: float
    occluded: Doubles


def occlusion_sensitivity(model: Model, pixels: Pixels, found: Detections) -> list[Sensitivity]:
    """The sensitivity of each of the model's detections in these pixels, in order."""
    windows = [_Window.holding(model, pixels, found[row]) for row in range(len(found))]
    measured: dict[int, Sensitivity] = {}
    # A detector that rescales gives many objects the same window. They share its searches.
    order = sorted(range(len(found)), key=lambda row: windows[row].key)
    for _, group in groupby(order, lambda row: windows[row].key):
        for rows in _disjoint_groups(list(group), found.boxes):
            measured |= zip(rows, windows[rows[0]].sensitivities(found[rows]), strict=True)
    return [measured[row] for row in range(len(found))]


@dataclass(frozen=True)
class _Window:
    """The part of a picture that is searched again and again, at the zoom of a `tiling`."""

    model: Model
    pixels: Pixels
    region: Region
    tiling: Tiling

    @staticmethod
    def holding(model: Model, pixels: Pixels, one: Detections) -> "_Window":
        """The smallest window in which the model still finds this detection, or else the best."""
        tilings = [Tiling.whole(pixels)]
        if sizes := model.training_sizes:
            tilings = sizes.tilings(model.detector, pixels, model.object_size, model.rescale)
        if model.detector.rescales:  # Any other size would change the magnification.
            candidates = [(np.array(tiling.size), tiling) for tiling in tilings]
        else:
            sides = np.multiply(_CONTEXTS, geometry.sizes(one.boxes).max())
            candidates = [(np.full(2, side), tiling) for side, tiling in product(sides, tilings)]
        tried = []
        for size, tiling in candidates:
            left, top, right, bottom = region = _region_around(one.boxes[0], size, pixels)
            window = _Window(model, pixels[top:bottom, left:right], region, tiling)
            if (score := window.scores(window.pixels.copy(), one)[0]) >= model.threshold:
                return window
            tried.append((score, window))
        return max(tried, key=lambda pair: pair[0])[1]

    @property
    def key(self) -> tuple[Region, float]:
        return self.region, self.tiling.zoom

    def sensitivities(self, objects: Detections) -> list[Sensitivity]:
        """Cover the same part of each object at once, in the window's median colour."""
        boxes, fill = self._inside(objects), np.median(self.pixels, axis=(0, 1))
        steps = geometry.sizes(boxes) / _STEPS

        def occluded_scores(cell: tuple[int, ...]) -> Doubles:
            centres, covered = boxes[:, :2] + np.add(cell[::-1], 0.5) * steps, self.pixels.copy()
            occluders = geometry.from_centres(centres, (_OCCLUDER * steps).clip(min=1))
            for left, top, right, bottom in np.rint(occluders).clip(min=0).astype(int):
                covered[top:bottom, left:right] = fill
            return self.scores(covered, objects)

        grids = np.array([*parallel_map(occluded_scores, product(range(_STEPS), repeat=2))]).T
        scores = self.scores(self.pixels.copy(), objects).tolist()
        grids = grids.reshape(-1, _STEPS, _STEPS)
        return list(map(Sensitivity, objects.labels.tolist(), objects.boxes, scores, grids))

    def scores(self, pixels: Pixels, objects: Detections) -> Doubles:
        """For each object, the best score of its class at its place, or 0."""
        model, (height, width, _) = self.model, pixels.shape
        found = self.tiling.search_window(model.detector, pixels, (0, 0, width, height), 0)
        found = model.calibration.apply(found) if model.calibration else found
        found = relabel_detections(found, model.class_names) if model.class_names else found
        matches = geometry.iou(self._inside(objects), found.boxes) >= _MATCH_IOU
        matches &= objects.labels[:, None] == found.labels
        best: Doubles = (matches * found.scores).max(axis=1, initial=0).astype(np.float64)
        return best

    def _inside(self, objects: Detections) -> Doubles:
        boxes: Doubles = objects.boxes.astype(np.float64) - np.tile(self.region[:2], 2)
        return boxes


def _region_around(box: Floats, size: Doubles, pixels: Pixels) -> Region:
    """A region of that width and height on the box's centre, moved to lie within the picture."""
    extent = np.array(pixels.shape[1::-1])
    whole = np.minimum(np.ceil(size), extent).astype(int)
    corner = np.clip(geometry.centres(box) - whole / 2, 0, extent - whole).astype(int)
    left, top, right, bottom = np.append(corner, corner + whole).tolist()
    return left, top, right, bottom


def _disjoint_groups(rows: list[int], boxes: Floats) -> list[list[int]]:
    """The rows, in groups within which no occluder reaches another object."""
    reach = geometry.from_centres(
        geometry.centres(boxes), geometry.sizes(boxes) * (1 + (_OCCLUDER - 1) / _STEPS)
    )
    touches: Flags = geometry.intersections(reach, reach) > 0
    groups: list[list[int]] = []
    for row in rows:
        if group := next((group for group in groups if not touches[row, group].any()), None):
            group.append(row)
        else:
            groups.append([row])
    return groups
