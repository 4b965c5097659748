"""Whether the objects of a class have a left and a right, and which way each one faces."""

from dataclasses import replace

import numpy as np

from findling.core.arrays import Bytes, Doubles, Flags
from findling.dpm.training.examples import Examples
from findling.dpm.training.mixture import Mirroring, Star
from findling.dpm.training.pupil import Pupil
from findling.features.hog import CHANNELS, mirror

_RESTARTS = 25
_PASSES = 10
_MOST_COMPARED = 300
_FEWEST_FOR_ONE_WAY = 6  # So many face the same way by chance once in 32 times.
_ONE_WAY_SHARE = 0.95
_ONE_WAY_LIKENESS = 0.15
_TWO_WAY_LIKENESS = 0.15


def choose_mirroring(pupil: Pupil, wanted: Mirroring | None, random: np.random.Generator) -> Pupil:
    """Turn a cache of warped, unmirrored positives to suit `wanted`, or what they show."""
    stars = list(zip(pupil.cache, pupil.mixture.stars, strict=True))
    mirroring = wanted or _evident_mirroring(stars, random)
    cache = []
    for examples, star in stars:
        turned = np.zeros(len(examples), bool)
        if mirroring == "pairs":
            turned[examples.positive] = _facing_away(_lopsidedness(examples, star), random)
        elif mirroring == "symmetric":
            turned[::2] = True
        cells = examples.cells.copy()
        cells[turned] = _mirrored(cells[turned], star)
        cache.append(replace(examples, cells=cells))
    return replace(pupil, mixture=replace(pupil.mixture, mirroring=mirroring), cache=tuple(cache))


def _evident_mirroring(
    stars: list[tuple[Examples, Star]], random: np.random.Generator
) -> Mirroring:
    """Each box is compared with the others of its star: as they are, and turned one way."""
    as_they_are, one_way = [], []
    for examples, star in stars:
        keys = examples.keys[examples.positive]
        lopsided = _lopsidedness(examples, star)[np.unique(keys, return_index=True)[1]][
            :_MOST_COMPARED
        ]
        if len(lopsided) > 1:
            lopsided /= np.linalg.norm(lopsided, axis=1, keepdims=True).clip(min=1e-9)
            likeness = (lopsided @ lopsided.T - np.eye(len(lopsided))) / (len(lopsided) - 1)
            signs = np.where(_facing_away(lopsided, random), -1, 1)
            as_they_are += likeness.sum(axis=1).tolist()
            one_way += (signs * (likeness @ signs)).tolist()
    import os

    if os.environ.get("DBG") and one_way:
        print(
            len(one_way),
            np.mean(np.array(as_they_are) > 0).round(2),
            np.mean(as_they_are).round(3),
            np.mean(one_way).round(3),
        )
    if (
        len(as_they_are) >= _FEWEST_FOR_ONE_WAY
        and np.mean(np.array(as_they_are) > 0) >= _ONE_WAY_SHARE
        and np.mean(as_they_are) > _ONE_WAY_LIKENESS
    ):
        return "none"
    return "pairs" if one_way and np.mean(one_way) > _TWO_WAY_LIKENESS else "symmetric"


def _facing_away(lopsided: Doubles, random: np.random.Generator) -> Flags:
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
        if (splits == before).all():
            break
    best = splits[np.linalg.norm(sums, axis=1).argmax()]
    away: Flags = best * np.copysign(1, best.sum()) < 0
    return away


def _lopsidedness(examples: Examples, star: Star) -> Doubles:
    cells = examples.cells[examples.positive]
    return cells.astype(np.float64) - _mirrored(cells, star)


def _mirrored(cells: Bytes, star: Star) -> Bytes:
    return mirror(cells.reshape(-1, star.rows, star.cols, CHANNELS)).reshape(cells.shape)
