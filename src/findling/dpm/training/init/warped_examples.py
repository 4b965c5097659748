"""The first examples: positives warped to the root's shape, and random negatives."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from findling.arrays import Bytes, Floats, Ints, Reals
from findling.core import boxes as geometry
from findling.dpm.training.class_state import ClassState
from findling.dpm.training.images import AugmentedImage
from findling.dpm.training.mixture import SIZE_TERMS, Star
from findling.dpm.training.svm.cache import FeatureCache, MinedExamples, gather, to_bytes
from findling.features.hog import CHANNELS, hog
from findling.features.pyramid import Pyramid
from findling.features.resample import resample, resize

_OVERHANG_PROBABILITY = 0.2


def initial_examples(
    classes: Sequence[ClassState],
    pyramid: Pyramid,
    negatives: int,
    seed: int,
    image: AugmentedImage,
) -> MinedExamples:
    """For each class and star, the image's warped boxes and up to `negatives` random windows."""
    random = np.random.default_rng([seed, image.key])
    level = hog(resize(image.planes, pyramid.zoom), pyramid.cell)
    cell = float(pyramid.cell_sizes(pyramid.interval))
    found: MinedExamples = []
    for state in classes:
        targets = state.positive_indices(image)
        found.append([])
        for group, star in enumerate(state.mixture.stars):
            own = targets[state.groups[image.box_keys[targets]] == group]
            positives = _warped(image, own, star, pyramid.cell)
            count = negatives * state.mines(image.labels)
            windows = _random_windows(image, level, cell, star, count, random)
            windows = windows[state.are_negative(image, windows.boxes[:, 1])]
            found[-1].append(FeatureCache.join([positives, windows]))
    return found


def _warped(image: AugmentedImage, rows: Ints, star: Star, cell: int) -> FeatureCache:
    boxes = image.boxes[rows]
    # HOG drops the outermost cells, so the box grows by one on each side.
    grown = geometry.sizes(boxes) * (1 + 2 / np.array([star.cols, star.rows]))
    size = (star.rows + 2) * cell, (star.cols + 2) * cell
    features = [
        hog(resample(image.planes, tuple(box), *size), cell)
        for box in geometry.from_centres(geometry.centres(boxes), grown).tolist()
    ]
    return _examples(image, star, to_bytes(np.array(features)), boxes, True, image.box_keys[rows])


def _random_windows(
    image: AugmentedImage, level: Floats, cell: float, star: Star, count: int, random: Generator
) -> FeatureCache:
    shape = np.array([star.rows, star.cols])
    positions = level.shape[:2] - shape + 1
    # Some reach out of the picture, so that even a close-up has negatives.
    margins = shape * ((random.random((count, 1)) < _OVERHANG_PROBABILITY) | (positions.min() <= 0))
    corners = random.integers(-margins, np.maximum(positions + margins, 1))
    cells = np.empty((count, star.rows, star.cols, CHANNELS), np.uint8)
    gather(level, corners.astype(np.int32), cells)
    boxes = (np.hstack([corners, corners + shape])[:, [1, 0, 3, 2]] + 1) * cell
    return _examples(image, star, cells, boxes, False, random.integers(2**61, size=count))


def _examples(
    image: AugmentedImage, star: Star, cells: Bytes, boxes: Reals, positive: bool, keys: Ints
) -> FeatureCache:
    count = len(boxes)
    return FeatureCache(
        cells.reshape(count, star.filter_length),
        np.tile(np.array([0] * SIZE_TERMS + [1], np.float32), (count, 1)),
        np.full(count, positive),
        np.zeros(count, bool),
        keys,
        image.folds(boxes),
        np.repeat(boxes[:, None], 3, axis=1).astype(np.float32),
    )
