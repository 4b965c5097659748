"""Giving a trained root its first parts."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from findling.arrays import Doubles, Ints
from findling.dpm.training.mixture import Star

_INITIAL_NORM = 0.1
_PART_COST = (0.01, 0, 0.01, 0)
_RESTARTS = 10
_MOVES = 40


def with_parts(star: Star, count: int, side: int | None, random: np.random.Generator) -> Star:
    """The star with parts: the regions of its enlarged root with the most positive weight.

    Without a `side`, the parts together about cover the object.
    """
    side = side or int(np.clip(round(np.sqrt(4 * star.rows * star.cols / count)), 3, 6))
    side = min(side, 2 * star.rows, 2 * star.cols)
    size = (2 * star.cols, 2 * star.rows)
    planes = (Image.fromarray(plane) for plane in star.root.astype(np.float32).transpose(2, 0, 1))
    fine = np.dstack([np.asarray(plane.resize(size, Image.Resampling.BICUBIC)) for plane in planes])
    anchors = place_parts((fine.clip(min=0) ** 2).sum(axis=2), count, side, random)
    parts = np.array([fine[y : y + side, x : x + side].ravel() for y, x in anchors], np.float64)
    parts *= _INITIAL_NORM / np.linalg.norm(parts, axis=1, keepdims=True).clip(min=1e-9)
    rest = star.weights[star.filter_length :]
    weights = np.concatenate([star.root.ravel(), parts.ravel(), np.tile(_PART_COST, count), rest])
    return Star(star.rows, star.cols, side, anchors, weights)


def place_parts(energy: Doubles, count: int, side: int, random: np.random.Generator) -> Ints:
    """(count, 2) corners of squares that cover much energy: greedily, then moved one at a time."""

    def uncovered(anchors: Ints) -> Doubles:
        remaining = energy.copy()
        for y, x in anchors:
            remaining[y : y + side, x : x + side] = 0
        return remaining

    def best_beside(anchors: Ints) -> tuple[np.intp, ...]:
        covered = sliding_window_view(uncovered(anchors), (side, side)).sum(axis=(2, 3))
        covered[tuple(anchors.T)] = -1  # Twin parts would stay twins.
        return np.unravel_index(covered.argmax(), covered.shape)

    greedy = np.zeros((count, 2), np.int64)
    for part in range(count):
        greedy[part] = best_beside(greedy[:part])
    layouts = [greedy.copy() for _ in range(_RESTARTS)]
    for anchors in layouts:
        for part in random.integers(count, size=_MOVES):
            anchors[part] = best_beside(np.delete(anchors, part, axis=0))
    return min(layouts, key=lambda anchors: (uncovered(anchors) ** 2).sum())
