"""From a detector's scores, whatever their scale, to the chance that a detection is real."""

from itertools import pairwise

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, logit
from scipy.stats import rankdata

from findling.core.arrays import Doubles, Reals
from findling.core.boxes import iou
from findling.data.tracks import Tracks
from findling.metrics.assignment import best_pairs

# A score's log odds above the model's threshold, and the confidence that each is worth.
_MARGINS = (-0.4, 0.0, 0.5, 1.5)
_CONFIDENCES = (0.1, 0.55, 0.85, 0.98)

_SAME_OBJECT_IOU = 0.3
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
    goes_on, came_from = np.zeros((2, len(detections)), np.bool_)
    for now, then in pairwise(frames):
        overlaps = iou(detections.boxes[now], detections.boxes[then])
        rows, cols = best_pairs(overlaps * (overlaps > _SAME_OBJECT_IOU))
        goes_on[now[rows]] = came_from[then[cols]] = True
    goes_on[frames[-1]], came_from[frames[0]] = came_from[frames[-1]], goes_on[frames[0]]

    ranks = rankdata(detections.scores)
    _, members, counts = np.unique(
        (ranks - 1) * bins // len(ranks), return_inverse=True, return_counts=True
    )
    # One imagined success in each bin makes all scores equal where nothing is seen to persist.
    shares = (np.bincount(members, goes_on & came_from) + 1) / (counts + 1)
    rising = isotonic_regression(shares, weights=counts).x
    trust = (rising / rising[-1]) ** 2
    return np.asarray(np.interp(ranks, np.bincount(members, ranks) / counts, trust))
