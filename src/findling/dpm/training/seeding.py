"""The first examples: positives warped to the root's shape, and random negatives."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from findling.core import boxes as geometry
from findling.core.arrays import Doubles, Flags, Floats, Ints
from findling.dpm.training.examples import Examples, to_bytes
from findling.dpm.training.mixture import SIZE_TERMS, Star
from findling.dpm.training.pupil import Pupil
from findling.dpm.training.views import View
from findling.features.hog import CHANNELS, hog, mirror
from findling.features.pyramid import Pyramid
from findling.features.resample import resample

_RESTARTS = 25
_PASSES = 10


def first_examples(
    pupils: list[Pupil], view: View, pyramid: Pyramid, negatives: int, seed: int
) -> list[list[Examples]]:
    """For each class and star, the view's warped boxes and up to `negatives` random windows."""
    random = np.random.default_rng([seed, view.key])
    level = pyramid.chain(view.planes, 0)[1]
    cell = float(pyramid.cell_sizes(np.array(pyramid.interval)))
    found: list[list[Examples]] = []
    for pupil in pupils:
        lessons = pupil.lessons(view)
        found.append([])
        for group, star in enumerate(pupil.mixture.stars):
            own = lessons[pupil.groups[view.box_keys[lessons]] == group]
            positives = _warped(view, own, star, pyramid.cell)
            count = negatives * pupil.mines(view)
            windows = _random_windows(view, level, cell, star, count, random)
            found[-1].append(Examples.join([positives, windows[pupil.misses(view, windows.boxes[:, 1])]]))
    return found


def facing_one_way(examples: Examples, star: Star, random: np.random.Generator) -> Examples:
    """Mirror the positives that face the other way from most.

    This is 2-means on the positives and their mirror images, with each pair forced apart. Only
    what mirroring negates matters to that, and the best split makes its sum the longest.
    """
    rows = np.flatnonzero(examples.positive)
    if len(rows) == 0:
        return examples
    cells = examples.cells[rows].reshape(len(rows), star.rows, star.cols, CHANNELS)
    mirrored = mirror(cells)
    lopsided = (cells.astype(np.float32) - mirrored).reshape(len(rows), -1)
    likeness = lopsided @ lopsided.T
    np.fill_diagonal(likeness, 0)
    splits = random.choice([-1.0, 1.0], (_RESTARTS, len(rows)))
    for _ in range(_PASSES):
        for row in range(len(rows)):
            splits[:, row] = np.where(splits @ likeness[row] < 0, -1, 1)
    best = splits[((splits @ likeness) * splits).sum(axis=1).argmax()]
    turned = best * np.copysign(1, best.sum()) < 0
    result = examples.cells.copy()
    result[rows[turned]] = mirrored[turned].reshape(-1, result.shape[1])
    return replace(examples, cells=result)


def _warped(view: View, rows: Ints, star: Star, cell: int) -> Examples:
    boxes = view.boxes[rows]
    # HOG drops the outermost cells, so the box grows by one on each side.
    grown = geometry.sizes(boxes) * (1 + 2 / np.array([star.cols, star.rows]))
    size = (star.rows + 2) * cell, (star.cols + 2) * cell
    features = [
        hog(resample(view.planes, tuple(box), *size), cell)
        for box in geometry.from_centres(geometry.centres(boxes), grown).tolist()
    ]
    return _examples(view, star, np.array(features), boxes, True, view.box_keys[rows])


def _random_windows(
    view: View, level: Floats, cell: float, star: Star, count: int, random: np.random.Generator
) -> Examples:
    room = np.subtract(level.shape[:2], (star.rows - 1, star.cols - 1))
    if room.min() <= 0:
        return Examples.none(star)
    y, x = random.integers(room, size=(count, 2)).T
    features = sliding_window_view(level, (star.rows, star.cols, CHANNELS))[y, x, 0]
    boxes = (np.column_stack([x, y, x + star.cols, y + star.rows]) + 1) * cell
    return _examples(view, star, features, boxes, False, random.integers(2**61, size=count))


def _examples(
    view: View, star: Star, features: Floats, boxes: Doubles, positive: bool, keys: Ints
) -> Examples:
    count = len(boxes)
    return Examples(
        to_bytes(features).reshape(count, star.filter_length),
        np.tile(np.float32([0] * SIZE_TERMS + [1]), (count, 1)),
        np.full(count, positive),
        keys,
        view.folds(boxes),
        np.repeat(boxes[:, None], 3, axis=1).astype(np.float32),
    )
