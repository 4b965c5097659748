"""From a detector's scores, whatever their scale, to the chance that a detection is real."""

from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit
from scipy.stats import rankdata

from findling.core.arrays import Doubles, Reals
from findling.data.tracks import Tracks
from findling.metrics.assignment import best_pairs
from findling.tracking.multi.motion import to_shapes

# A score's log odds above the model's threshold, and the confidence that each is worth.
_MARGINS = (-0.4, 0.0, 0.5, 1.5)
_CONFIDENCES = (0.1, 0.55, 0.85, 0.98)

_LEAST_REACH = 0.55
"""In box sizes. A box that has moved no farther overlaps its old self by an IoU of 0.3."""
_MOST_BINS, _LEAST_IN_BIN = 20, 30


def weakest_score(threshold: float) -> float:
    """Detections a little under the threshold start no track, but help to keep one."""
    return float(expit(logit(threshold) + _MARGINS[0]))


def by_threshold(scores: Reals, threshold: float) -> Doubles:
    """Confidences for the scores of a model whose `threshold` suits it."""
    log_odds = logit(np.clip(np.append(scores, threshold), 1e-6, 1 - 1e-6))
    return np.asarray(np.interp(log_odds[:-1] - log_odds[-1], _MARGINS, _CONFIDENCES))


def by_persistence(detections: Tracks) -> Doubles:
    """Confidences for a whole video's detections, from the order of their scores alone.

    Real objects are detected again in the frames before and after, and false alarms flicker. So
    the share of detections that persist, taken score by score, tells how far to trust a score.
    """
    frames = list(detections.rows_by_frame().values())
    bins = min(len(detections) // _LEAST_IN_BIN, _MOST_BINS)
    if len(frames) < 3 or bins < 2:
        return np.ones(len(detections))
    shapes = to_shapes(detections.boxes)
    ahead, behind = np.full((2, len(detections)), np.inf)
    for now, then in pairwise(frames):
        moves = _moves(shapes[now], shapes[then])
        rows, cols = best_pairs(1 / (_LEAST_REACH**2 + moves**2))
        ahead[now[rows]] = behind[then[cols]] = moves[rows, cols]
    ahead[frames[-1]], behind[frames[0]] = behind[frames[-1]], ahead[frames[0]]

    # The best detections show how far real objects move, be they fast or the camera unsteady.
    ranks, moves = rankdata(detections.scores), np.maximum(ahead, behind)
    best = ranks >= np.quantile(ranks, 0.7)
    persists = moves <= max(_LEAST_REACH, np.quantile(moves[best], 0.75, method="lower"))
    _, members, counts = np.unique(
        (ranks - 1) * bins // len(ranks), return_inverse=True, return_counts=True
    )
    shares = np.bincount(members, persists) / counts
    rising = isotonic_regression(shares, weights=counts).x
    trust = (rising / rising[-1]) ** 2
    return np.asarray(np.interp(ranks, np.bincount(members, ranks) / counts, trust))


def _moves(first: Doubles, second: Doubles) -> Doubles:
    """(N, M) distances between shapes, in their own sizes."""
    changes = first[:, None] - second
    changes[..., :2] /= np.exp((first[:, None, 2:] + second[:, 2:]) / 2)
    return np.asarray(np.linalg.norm(changes, axis=2))
