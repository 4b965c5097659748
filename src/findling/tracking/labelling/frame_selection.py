"""Which of a tracker's boxes are reliable, and which frames are the most varied.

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
from findling.tracking.labelling.template import TemplateMatcher, normalised

_MIN_BACKGROUND_SCORE = 0.15  # A true target matches the background less well than this.
_MIN_RETURN_COSINE = 0.22
_MAX_BRIEF_LOSS = 3  # Frames. A target that is lost for no longer has not been away.
_SCALE_STEP = 1.25
_POSITION_WEIGHT, _SIZE_WEIGHT = 0.2, 1.0  # Beside 1 for a wholly new appearance.


def select_frames(frames: Sequence[TrackedFrame], max_count: int) -> list[TrackedFrame]:
    """The frames with a reliable box, in farthest-point order from the first."""
    first = frames[0].pixels()
    matchers = [TemplateMatcher(first, size) for size in geometry.sizes(frames[0].boxes)]

    def describe_targets(frame: TrackedFrame) -> list[Floats]:
        pixels, targets = frame.pixels(), zip(matchers, frame.boxes, strict=True)
        return [matcher.describe(pixels, box) for matcher, box in targets]

    is_label = np.zeros((len(matchers), len(frames)), bool)
    distances = np.zeros((len(frames), len(frames)))
    for target, own in enumerate(zip(*parallel_map(describe_targets, frames), strict=True)):
        descriptors = normalised(np.array(own))
        boxes = np.array([frame.boxes[target] for frame in frames])
        cosines = _cosines(descriptors, descriptors)
        reliable = np.array([frame.reliable[target] for frame in frames])
        reliable[1:] &= ~_has_drifted(matchers[target], first, descriptors, boxes)[1:]
        absences = [frame.absences[target] for frame in frames]
        is_label[target] = _verified(reliable, absences, cosines)
        distances += 1 - cosines + _box_distances(boxes)
    chosen = _farthest_first(distances, is_label.sum(axis=0) > 0, max_count)
    return [replace(frames[index], reliable=is_label[:, index]) for index in chosen]


def _cosines(descriptors: Floats, others: Floats) -> Floats:
    return descriptors.reshape(len(descriptors), -1) @ others.reshape(len(others), -1).T


def _has_drifted(
    matcher: TemplateMatcher, first: Pixels, descriptors: Floats, boxes: Doubles
) -> Flags:
    """Which descriptors match something else in the first frame better than the target there."""
    target = _cosines(descriptors, matcher.rotated_descriptors(first, boxes[0])).max(axis=1)
    background = np.zeros(len(descriptors))
    steps = np.log(geometry.areas(boxes) / geometry.areas(boxes[0])) / np.log(_SCALE_STEP**2)
    steps = steps.round().clip(min=-3)
    for step in np.unique(steps):
        own = steps == step
        scores, centres = matcher.score_map(first, _SCALE_STEP**step, descriptors[own], [0])
        away = (abs(centres - geometry.centres(boxes[0])) > matcher.size / 2).any(axis=2)
        background[own] = scores[away].max(axis=0, initial=0)
    drifted: Flags = background > target.clip(min=_MIN_BACKGROUND_SCORE)
    return drifted


def _verified(reliable: Flags, absences: Sequence[int], cosines: Floats) -> Flags:
    """`reliable`, without boxes after a loss that resemble none of those accepted before it."""
    accepted = [0]
    for index in np.flatnonzero(reliable)[1:].tolist():
        was_lost = absences[index] > absences[accepted[-1]] + _MAX_BRIEF_LOSS
        if not was_lost or cosines[index, accepted].max() >= _MIN_RETURN_COSINE:
            accepted.append(index)
    return np.isin(np.arange(len(reliable)), accepted)


def _box_distances(boxes: Doubles) -> Doubles:
    """(N, N) how much boxes differ in place, and so in background, and in size."""
    logs = np.log(geometry.sizes(boxes))
    resized = abs(logs[:, None] - logs).mean(axis=2)
    moved = 1 - geometry.iou(boxes, boxes)
    return np.asarray(_POSITION_WEIGHT * moved + _SIZE_WEIGHT * resized)


def _farthest_first(distances: Doubles, usable: Flags, max_count: int) -> list[int]:
    chosen: list[int] = []
    nearest = np.where(usable, np.inf, -np.inf)
    for _ in range(min(max_count, usable.sum())):
        chosen.append(index := int(nearest.argmax()))
        nearest = np.minimum(nearest, distances[index])
        nearest[index] = -np.inf
    return chosen
