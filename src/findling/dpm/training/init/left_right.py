"""Whether the objects of a class have a left and a right, and which way each one faces."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from findling.arrays import Bytes, Doubles, Flags
from findling.dpm.training.mixture import Star
from findling.dpm.training.state import Pupil
from findling.dpm.training.svm.cache import Examples
from findling.features.hog import CHANNELS, mirror

_RESTARTS = 25
_PASSES = 10
_MIN_FOR_ONE_WAY = 6  # So many face the same way by chance once in 32 times.
_ONE_WAY_SHARE = 0.95
_ONE_WAY_LIKENESS = 0.15


def split_by_facing(
    pupil: Pupil,
    wanted: bool | None,
    random: np.random.Generator,
    must_stop: Callable[[], bool] = lambda: False,
) -> Pupil:
    """Give each star a mirror twin, and turn its warped positives to face one way.

    If `wanted` is None, a class whose objects plainly all face one way gets no twins, so that it
    can be told from its mirror image.
    """
    stars = list(zip(pupil.cache, pupil.mixture.stars, strict=True))
    if wanted is False or (wanted is None and _all_face_one_way(stars)):
        return pupil.having(replace(pupil.mixture, mirrored=False))
    cache = []
    for examples, star in stars:
        away = _facing_away(_lopsidedness(examples, star), random, must_stop)
        turned = np.flatnonzero(examples.positive)[away]
        cells = examples.cells.copy()
        cells[turned] = _mirrored(cells[turned], star)
        cache.append(replace(examples, cells=cells))
    return replace(pupil, cache=tuple(cache))


def _all_face_one_way(stars: list[tuple[Examples, Star]]) -> bool:
    """Whether nearly every box is lopsided as the others of its star are."""
    likenesses: list[float] = []
    for examples, star in stars:
        _, one_a_box = np.unique(examples.keys[examples.positive], return_index=True)
        lopsided = _lopsidedness(examples, star)[one_a_box]
        if len(lopsided) > 1:
            lopsided /= np.linalg.norm(lopsided, axis=1, keepdims=True).clip(min=1e-9)
            likenesses += ((lopsided @ lopsided.sum(axis=0) - 1) / (len(lopsided) - 1)).tolist()
    return bool(
        len(likenesses) >= _MIN_FOR_ONE_WAY
        and np.mean(np.greater(likenesses, 0)) >= _ONE_WAY_SHARE
        and np.mean(likenesses) > _ONE_WAY_LIKENESS
    )


def _facing_away(
    lopsided: Doubles, random: np.random.Generator, must_stop: Callable[[], bool]
) -> Flags:
    """The positives that face the other way from most.

    This is 2-means on the positives and their mirror images, with each pair forced apart. Only
    what mirroring negates matters to that, and the best split makes its sum the longest.
    """
    splits = random.choice([-1.0, 1.0], (_RESTARTS, len(lopsided)))
    sums = splits @ lopsided
    for _ in range(_PASSES):
        before = splits.copy()
        for row, vector in enumerate(lopsided):
            swapped = splits[:, row] * (sums @ vector) < vector @ vector
            splits[swapped, row] *= -1
            sums[swapped] += 2 * splits[swapped, row, None] * vector
        if (splits == before).all() or must_stop():
            break
    best = splits[np.linalg.norm(sums, axis=1).argmax()]
    away: Flags = best * np.copysign(1, best.sum()) < 0
    return away


def _lopsidedness(examples: Examples, star: Star) -> Doubles:
    cells = examples.cells[examples.positive]
    return cells.astype(np.float64) - _mirrored(cells, star)


def _mirrored(cells: Bytes, star: Star) -> Bytes:
    return mirror(cells.reshape(-1, star.rows, star.cols, CHANNELS)).reshape(cells.shape)
