"""Neighbours and rivals among a few (N, 4) places, where no map of their scores is at hand."""

from itertools import product

import numpy as np

from findling.arrays import Flags, Floats, Ints

# A place as one number. Numbers rise with the level, then the node, the row and the column.
_SHIFTS = np.array([42, 56, 21, 0])
_MASKS = (1 << np.array([14, 7, 21, 21])) - 1
_STEPS = np.array([(0, 0, y, x) for y, x in product((-1, 0, 1), repeat=2)])


def with_neighbours(places: Ints) -> Ints:
    """The places and the eight around each, once each, in the order of their levels."""
    around = (places[:, None] + _STEPS).reshape(-1, 4)
    keys = np.unique(_keys(around[(around >= 0).all(axis=1)]))
    grown: Ints = (keys[:, None] >> _SHIFTS & _MASKS).astype(np.int32)
    return grown


def peaks(places: Ints, scores: Floats) -> Flags:
    """As `find_places` picks them. A neighbour that is not among the places is lower."""
    keys, steps = _keys(places), _keys(_STEPS)
    order, wanted = np.argsort(keys), keys[:, None] + steps
    nearest = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    theirs, own = scores[nearest], scores[:, None]
    higher = (keys[nearest] == wanted) & np.where(steps < 0, theirs >= own, theirs > own)
    found: Flags = ~higher.any(axis=1)
    return found


def best_of_each(places: Ints, scores: Floats) -> Ints:
    """Of equal places, the index of the best, or of the first of the best."""
    best_first = np.argsort(-scores, kind="stable")
    return best_first[np.unique(_keys(places)[best_first], return_index=True)[1]]


def _keys(places: Ints) -> Ints:
    keys: Ints = places @ (1 << _SHIFTS)
    return keys
