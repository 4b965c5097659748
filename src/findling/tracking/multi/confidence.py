"""From a detector's scores to confidences: probabilities that the detections are real."""

from itertools import pairwise

import numpy as np
import scipy  # Its submodules load on first use, and one target needs none.

from findling.arrays import Doubles, Ints, Reals
from findling.core.logistic import logistic, logit
from findling.data.tracks.record import Tracks
from findling.metrics.matching import max_weight_matching
from findling.tracking.multi.motion import to_log_boxes

_MIN_MOVE_LIMIT = 0.55
"""In box sizes. A box that has moved no farther overlaps its old self by an IoU of 0.3."""
_MAX_BINS, MIN_IN_BIN = 20, 30

# A score's log odds above the model's threshold, and the confidence that each is worth.
_MARGINS = (-0.4, 0.0, 0.5, 1.5)
_CONFIDENCES = (0.1, 0.55, 0.85, 0.98)


def confidences_from_persistence(detections: Tracks) -> Doubles:
    """Confidences for a whole video's detections, from the order of their scores alone.

    Real objects are detected again in the frames before and after, and false alarms flicker. So the
    fraction of detections that persist, as an isotonic function of the score, calibrates it.
    """
    bins = min(len(detections) // MIN_IN_BIN, _MAX_BINS)
    if len(np.unique(detections.frames)) < 3 or bins < 2:
        return np.ones(len(detections))
    ranks, (moves, _) = _ranks(detections.scores), link_frames(detections)
    persists = moves <= max_move(moves[ranks >= np.quantile(ranks, 0.7)])
    _, members, counts = np.unique(
        (ranks - 1) * bins // len(ranks), return_inverse=True, return_counts=True
    )
    fractions = np.bincount(members, persists) / counts
    rising = scipy.optimize.isotonic_regression(fractions, weights=counts).x
    confidences = (rising / rising[-1]) ** 2
    return np.asarray(np.interp(ranks, np.bincount(members, ranks) / counts, confidences))


def link_frames(detections: Tracks) -> tuple[Doubles, Ints]:
    """Each row's longer move to the frames around it, and its row in the next; or else itself."""
    frames, log_boxes = list(detections.rows_by_frame().values()), to_log_boxes(detections.boxes)
    ahead, behind = np.full((2, len(detections)), np.inf)
    successors = np.arange(len(detections))
    for now, then in pairwise(frames):
        moves = _moves(log_boxes[now], log_boxes[then])
        rows, cols = max_weight_matching(1 / (_MIN_MOVE_LIMIT**2 + moves**2))
        ahead[now[rows]] = behind[then[cols]] = moves[rows, cols]
        successors[now[rows]] = then[cols]
    ahead[frames[-1]], behind[frames[0]] = behind[frames[-1]], ahead[frames[0]]
    return np.maximum(ahead, behind), successors


def max_move(top_moves: Doubles) -> float:
    """How far a real object may move between frames, judged from the top-scoring detections."""
    return max(_MIN_MOVE_LIMIT, float(np.quantile(top_moves, 0.75, method="lower")))


def _moves(first: Doubles, second: Doubles) -> Doubles:
    """(N, M) distances between log boxes, in their own sizes."""
    changes = first[:, None] - second
    changes[..., :2] /= np.exp((first[:, None, 2:] + second[:, 2:]) / 2)
    return np.asarray(np.linalg.norm(changes, axis=2))


def _ranks(scores: Reals) -> Doubles:
    """Ranks from 1. Equal scores get their mean rank."""
    _, members, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return np.asarray(counts.cumsum() - (counts - 1) / 2)[members]


def low_threshold(threshold: float) -> float:
    """The score from which a detection continues a track, as in ByteTrack (Zhang et al., 2022)."""
    return float(logistic(logit(threshold) + _MARGINS[0]))


def confidences_from_threshold(scores: Reals, threshold: float) -> Doubles:
    """Confidences for the scores of a model whose `threshold` suits it."""
    log_odds = logit(np.clip(np.append(scores, threshold), 1e-6, 1 - 1e-6))
    return np.asarray(np.interp(log_odds[:-1] - log_odds[-1], _MARGINS, _CONFIDENCES))
