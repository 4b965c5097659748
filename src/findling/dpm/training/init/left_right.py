"""Whether the objects of a class have a left and a right, and which way each one faces."""

from dataclasses import replace

import numpy as np

from findling.arrays import Bytes, Doubles, Flags
from findling.dpm.training.class_state import ClassState
from findling.dpm.training.mixture import Star
from findling.dpm.training.svm.cache import FeatureCache
from findling.dpm.training.svm.solver import MustStop
from findling.features.hog import CHANNELS, mirror
from findling.training.left_right import agreements, face_one_way

_RESTARTS = 25
_PASSES = 10
_ONE_WAY_FRACTION, _ONE_WAY_COSINE = 0.95, 0.15


def split_left_right(
    state: ClassState, wanted: bool | None, random: np.random.Generator, must_stop: MustStop
) -> ClassState:
    """Give each star a mirror twin, and flip its warped positives to face one way.

    If `wanted` is None, a class whose objects plainly all face one way gets no twins, so that it
    can be told from its mirror image.
    """
    stars = list(zip(state.cache, state.mixture.stars, strict=True))
    if wanted is False or (wanted is None and _all_face_one_way(stars)):
        return replace(state, mixture=replace(state.mixture, mirrored=False))
    cache = []
    for examples, star in stars:
        away = _facing_away(_asymmetries(examples, star), random, must_stop)
        flipped = np.flatnonzero(examples.positive)[away]
        cells = examples.cells.copy()
        cells[flipped] = _mirrored(cells[flipped], star)
        cache.append(replace(examples, cells=cells))
    return replace(state, cache=tuple(cache))


def _all_face_one_way(stars: list[tuple[FeatureCache, Star]]) -> bool:
    """Whether nearly every box is asymmetric in the same way as the others of its star."""
    cosines: Doubles = np.zeros(0)
    for examples, star in stars:
        _, distinct = np.unique(examples.keys[examples.positive], return_index=True)
        asymmetries = _asymmetries(examples, star)[distinct]
        if len(asymmetries) > 1:
            asymmetries /= np.linalg.norm(asymmetries, axis=1, keepdims=True).clip(min=1e-9)
            cosines = np.append(cosines, agreements(asymmetries))
    return face_one_way(cosines, _ONE_WAY_FRACTION) and bool(cosines.mean() > _ONE_WAY_COSINE)


def _facing_away(asymmetries: Doubles, random: np.random.Generator, must_stop: MustStop) -> Flags:
    """The positives that face the other way from most.

    This is 2-means on the positives and their mirror images, with each pair forced apart. Only
    what mirroring negates matters to that, and the best split makes its sum the longest.
    """
    splits = random.choice([-1.0, 1.0], (_RESTARTS, len(asymmetries)))
    sums = splits @ asymmetries
    for _ in range(_PASSES):
        before = splits.copy()
        for row, vector in enumerate(asymmetries):
            swapped = splits[:, row] * (sums @ vector) < vector @ vector
            splits[swapped, row] *= -1
            sums[swapped] += 2 * splits[swapped, row, None] * vector
        if (splits == before).all() or must_stop():
            break
    best = splits[np.linalg.norm(sums, axis=1).argmax()]
    away: Flags = best * np.copysign(1, best.sum()) < 0
    return away


def _asymmetries(examples: FeatureCache, star: Star) -> Doubles:
    cells = examples.cells[examples.positive]
    return cells.astype(np.float64) - _mirrored(cells, star)


def _mirrored(cells: Bytes, star: Star) -> Bytes:
    return mirror(cells.reshape(-1, star.rows, star.cols, CHANNELS)).reshape(cells.shape)
