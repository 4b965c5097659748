"""The first examples: positives warped to the root's shape, and random negatives."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from findling.arrays import Bytes, Floats, Ints, Reals
from findling.core import boxes as geometry
from findling.dpm.training.images import View
from findling.dpm.training.mixture import SIZE_TERMS, Star
from findling.dpm.training.runner import Classroom, Finds, extend
from findling.dpm.training.state import Pupil
from findling.dpm.training.svm.cache import Examples, gather, to_bytes
from findling.features.hog import CHANNELS, hog
from findling.features.pyramid import Pyramid
from findling.features.resample import resample, resize

_OVERHANGING = 0.2


def first_lesson(
    room: Classroom,
    pupils: Sequence[Pupil],
    views: Sequence[tuple[int, int]],
    pyramid: Pyramid,
    negatives: int,
) -> list[Pupil]:
    """Fill the caches. Of a budget, this takes half at most."""
    search = partial(_first_examples, pupils, pyramid, negatives, room.ctx.seed)
    reserve = room.ctx.budget.seconds_left() / 2 if room.ctx.budget.is_limited else 0
    return extend(pupils, list(room.show(search, views, reserve)))


def _first_examples(
    pupils: Sequence[Pupil], pyramid: Pyramid, negatives: int, seed: int, view: View
) -> Finds:
    """For each class and star, the view's warped boxes and up to `negatives` random windows."""
    random = np.random.default_rng([seed, view.key])
    level = hog(resize(view.planes, pyramid.zoom), pyramid.cell)
    cell = float(pyramid.cell_sizes(pyramid.interval))
    found: Finds = []
    for pupil in pupils:
        lessons = pupil.lessons(view)
        found.append([])
        for group, star in enumerate(pupil.mixture.stars):
            own = lessons[pupil.groups[view.box_keys[lessons]] == group]
            positives = _warped(view, own, star, pyramid.cell)
            count = negatives * pupil.mines(view.labels)
            windows = _random_windows(view, level, cell, star, count, random)
            found[-1].append(
                Examples.join([positives, windows[pupil.misses(view, windows.boxes[:, 1])]])
            )
    return found


def _warped(view: View, rows: Ints, star: Star, cell: int) -> Examples:
    boxes = view.boxes[rows]
    # HOG drops the outermost cells, so the box grows by one on each side.
    grown = geometry.sizes(boxes) * (1 + 2 / np.array([star.cols, star.rows]))
    size = (star.rows + 2) * cell, (star.cols + 2) * cell
    features = [
        hog(resample(view.planes, tuple(box), *size), cell)
        for box in geometry.from_centres(geometry.centres(boxes), grown).tolist()
    ]
    return _examples(view, star, to_bytes(np.array(features)), boxes, True, view.box_keys[rows])


def _random_windows(
    view: View, level: Floats, cell: float, star: Star, count: int, random: np.random.Generator
) -> Examples:
    shape = np.array([star.rows, star.cols])
    room = level.shape[:2] - shape + 1
    # Some reach out of the picture, so that even a close-up has negatives.
    margins = shape * ((random.random((count, 1)) < _OVERHANGING) | (room.min() <= 0))
    corners = random.integers(-margins, np.maximum(room + margins, 1))
    cells = np.empty((count, star.rows, star.cols, CHANNELS), np.uint8)
    gather(level, corners.astype(np.int32), cells)
    boxes = (np.hstack([corners, corners + shape])[:, [1, 0, 3, 2]] + 1) * cell
    return _examples(view, star, cells, boxes, False, random.integers(2**61, size=count))


def _examples(
    view: View, star: Star, cells: Bytes, boxes: Reals, positive: bool, keys: Ints
) -> Examples:
    count = len(boxes)
    return Examples(
        cells.reshape(count, star.filter_length),
        np.tile(np.array([0] * SIZE_TERMS + [1], np.float32), (count, 1)),
        np.full(count, positive),
        np.zeros(count, bool),
        keys,
        view.folds(boxes),
        np.repeat(boxes[:, None], 3, axis=1).astype(np.float32),
    )
