"""How far to trust the scores of a whole video's detections, whatever their scale."""

from itertools import pairwise

import numpy as np
import scipy  # Its submodules load on first use, and one target needs none.

from findling.arrays import Doubles, Ints, Reals
from findling.data.tracks.record import Tracks
from findling.metrics.assignment import best_pairs
from findling.tracking.multi.motion import to_shapes

_MIN_REACH = 0.55
"""In box sizes. A box that has moved no farther overlaps its old self by an IoU of 0.3."""
_MAX_BINS, MIN_IN_BIN = 20, 30


def by_persistence(detections: Tracks) -> Doubles:
    """Confidences for a whole video's detections, from the order of their scores alone.

    Real objects are detected again in the frames before and after, and false alarms flicker. So
    the share of detections that persist, taken score by score, tells how far to trust a score.
    """
    bins = min(len(detections) // MIN_IN_BIN, _MAX_BINS)
    if len(np.unique(detections.frames)) < 3 or bins < 2:
        return np.ones(len(detections))
    ranks, (moves, _) = _ranks(detections.scores), links(detections)
    persists = moves <= reach(moves[ranks >= np.quantile(ranks, 0.7)])
    _, members, counts = np.unique(
        (ranks - 1) * bins // len(ranks), return_inverse=True, return_counts=True
    )
    shares = np.bincount(members, persists) / counts
    rising = scipy.optimize.isotonic_regression(shares, weights=counts).x
    trust = (rising / rising[-1]) ** 2
    return np.asarray(np.interp(ranks, np.bincount(members, ranks) / counts, trust))


def links(detections: Tracks) -> tuple[Doubles, Ints]:
    """Each row's longer move to the frames around it, and its row in the next; or else itself."""
    frames, shapes = list(detections.rows_by_frame().values()), to_shapes(detections.boxes)
    ahead, behind = np.full((2, len(detections)), np.inf)
    successors = np.arange(len(detections))
    for now, then in pairwise(frames):
        moves = _moves(shapes[now], shapes[then])
        rows, cols = best_pairs(1 / (_MIN_REACH**2 + moves**2))
        ahead[now[rows]] = behind[then[cols]] = moves[rows, cols]
        successors[now[rows]] = then[cols]
    ahead[frames[-1]], behind[frames[0]] = behind[frames[-1]], ahead[frames[0]]
    return np.maximum(ahead, behind), successors


def reach(best_moves: Doubles) -> float:
    """The best detections show how far real objects move, be they fast or the camera unsteady."""
    return max(_MIN_REACH, float(np.quantile(best_moves, 0.75, method="lower")))


def _moves(first: Doubles, second: Doubles) -> Doubles:
    """(N, M) distances between shapes, in their own sizes."""
    changes = first[:, None] - second
    changes[..., :2] /= np.exp((first[:, None, 2:] + second[:, 2:]) / 2)
    return np.asarray(np.linalg.norm(changes, axis=2))


def _ranks(scores: Reals) -> Doubles:
    """From 1. Equal scores share their mean rank."""
    _, members, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return np.asarray(counts.cumsum() - (counts - 1) / 2)[members]
