"""Which of a tracker's boxes to believe, and which frames teach the most.

A tracker's score compares with what it learnt lately, so it is high again after a drift. These
tests compare with the first frame, and with the boxes that have passed already.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from findling.arrays import Doubles, Flags, Floats, Pixels
from findling.core import boxes as geometry
from findling.runtime.parallel.threads import parallel_map
from findling.tracking.labelling.reservoir import TrackedFrame
from findling.tracking.labelling.template import Lens, unit

_MIN_SCENERY = 0.15  # A true target's look matches the scenery less well than this.
_MIN_ON_RETURN = 0.22
_BLINK = 3  # Frames. A target that is lost for no longer has not been away.
_ZOOM_STEP = 1.25
_PLACE_WEIGHT, _SIZE_WEIGHT = 0.2, 1.0  # Beside 1 for a wholly new look.


def select_frames(shots: Sequence[TrackedFrame], most: int) -> list[TrackedFrame]:
    """Those with a box to believe. After the first, each differs most from all before it."""
    first = shots[0].pixels()
    lenses = [Lens(first, size) for size in geometry.sizes(shots[0].boxes)]

    def looks_in(shot: TrackedFrame) -> list[Floats]:
        pixels = shot.pixels()
        return [lens.look(pixels, box) for lens, box in zip(lenses, shot.boxes, strict=True)]

    sure = np.zeros((len(lenses), len(shots)), bool)
    distances = np.zeros((len(shots), len(shots)))
    for target, own in enumerate(zip(*parallel_map(looks_in, shots), strict=True)):
        looks, boxes = unit(np.array(own)), np.array([shot.boxes[target] for shot in shots])
        cosines = _cosines(looks, looks)
        held = np.array([shot.sure[target] for shot in shots])
        held[1:] &= ~_on_scenery(lenses[target], first, looks, boxes)[1:]
        sure[target] = _unbroken(held, [shot.absences[target] for shot in shots], cosines)
        distances += 1 - cosines + _apart(boxes)
    chosen = _farthest_first(distances, sure.sum(axis=0) > 0, most)
    return [replace(shots[index], sure=sure[:, index]) for index in chosen]


def _cosines(looks: Floats, others: Floats) -> Floats:
    return looks.reshape(len(looks), -1) @ others.reshape(len(others), -1).T


def _on_scenery(lens: Lens, first: Pixels, looks: Floats, boxes: Doubles) -> Flags:
    """Which looks are more like something else in the first frame than like the target there."""
    target = _cosines(looks, lens.turned_looks(first, boxes[0])).max(axis=1)
    scenery = np.zeros(len(looks))
    steps = np.log(geometry.areas(boxes) / geometry.areas(boxes[0])) / np.log(_ZOOM_STEP**2)
    steps = steps.round().clip(min=-3)
    for step in np.unique(steps):
        matches, centres = lens.compare(first, _ZOOM_STEP**step, looks[steps == step], [0])
        away = (abs(centres - geometry.centres(boxes[0])) > lens.size / 2).any(axis=2)
        scenery[steps == step] = matches[away].max(axis=0, initial=0)
    drifted: Flags = scenery > target.clip(min=_MIN_SCENERY)
    return drifted


def _unbroken(held: Flags, absences: Sequence[int], cosines: Floats) -> Flags:
    """What a tracker finds after a loss must look like something that was believed before."""
    believed = [0]
    for index in np.flatnonzero(held)[1:].tolist():
        was_lost = absences[index] > absences[believed[-1]] + _BLINK
        if not was_lost or cosines[index, believed].max() >= _MIN_ON_RETURN:
            believed.append(index)
    return np.isin(np.arange(len(held)), believed)


def _apart(boxes: Doubles) -> Doubles:
    """(N, N) how much boxes differ in place, and so in background, and in size."""
    logs = np.log(geometry.sizes(boxes))
    resized = abs(logs[:, None] - logs).mean(axis=2)
    apart: Doubles = _PLACE_WEIGHT * (1 - geometry.iou(boxes, boxes)) + _SIZE_WEIGHT * resized
    return apart


def _farthest_first(distances: Doubles, usable: Flags, most: int) -> list[int]:
    chosen: list[int] = []
    nearest = np.where(usable, np.inf, -np.inf)
    for _ in range(min(most, usable.sum())):
        chosen.append(index := int(nearest.argmax()))
        nearest = np.minimum(nearest, distances[index])
        nearest[index] = -np.inf
    return chosen
