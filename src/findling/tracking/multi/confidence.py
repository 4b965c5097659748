"""From a detector's scores, whatever their scale, to the chance that a detection is real."""

from itertools import pairwise

import numpy as np
import scipy  # Its submodules load on first use, and one target needs none.

from findling.core.arrays import Doubles, Flags, Ints, Reals
from findling.data.tracks import Tracks
from findling.metrics.assignment import best_pairs
from findling.tracking.multi.motion import to_shapes

# A score's log odds above the model's threshold, and the confidence that each is worth.
_MARGINS = (-0.4, 0.0, 0.5, 1.5)
_CONFIDENCES = (0.1, 0.55, 0.85, 0.98)

_LEAST_REACH = 0.55
"""In box sizes. A box that has moved no farther overlaps its old self by an IoU of 0.3."""
_MOST_BINS, _LEAST_IN_BIN = 20, 30

_LEAST_CLUTTER = 0.6
"""The share of the rows that a low mass of scores needs to be taken for clutter."""
_MOST_CLIMBERS = 0.4
"""The share of that mass which may be objects that score high in other frames."""
_FLICKERING, _FAINT = 0.45, 0.15
"""Clutter scores under this share of what objects do: if it flickers, and if it is steady."""
_BURST_FRAMES, _SAMPLE_ROWS = 25, 20_000
_DOUBTFUL = 0.25
"""A confidence that keeps a track going, but starts none."""


def weakest_score(threshold: float) -> float:
    """Detections a little under the threshold start no track, but help to keep one."""
    return float(scipy.special.expit(scipy.special.logit(threshold) + _MARGINS[0]))


def by_threshold(scores: Reals, threshold: float) -> Doubles:
    """Confidences for the scores of a model whose `threshold` suits it."""
    log_odds = scipy.special.logit(np.clip(np.append(scores, threshold), 1e-6, 1 - 1e-6))
    return np.asarray(np.interp(log_odds[:-1] - log_odds[-1], _MARGINS, _CONFIDENCES))


def clutter_ceiling(detections: Tracks) -> float | None:
    """The score that parts a detector's whole ranked list into clutter and objects, if it is one.

    False alarms on a still background persist as objects do. They show instead as a mass of low
    scores under a thin tail of high ones. Weak objects can make such a mass too, but they score
    nearer to the tail, reach it now and then, and do not flicker.
    """
    scores = detections.scores.astype(np.float64)
    if len(scores) < 2 * _LEAST_IN_BIN or not np.ptp(scores):
        return None
    if np.median(scores) < 0:  # Margins or logits, whose low mass is too wide to stand out.
        scores = scipy.special.expit(scores)
    low = scores <= _otsu(scores)
    if not _LEAST_CLUTTER <= low.mean() < 1:
        return None
    contrast = np.median(scores[low]) / np.median(scores[~low])
    ceiling = float(detections.scores[~low].min())

    sample = _bursts(detections, ~low)
    low = sample.scores < ceiling
    if contrast > _FLICKERING or len(np.unique(sample.frames)) < 3 or not low.any():
        return None
    moves, successors = _links(sample)
    persists = moves <= _reach(moves[~low])
    if contrast > _FAINT and persists[low].mean() > 0.9 * persists[~low].mean():
        return None
    chains = _chains(successors, persists)
    return ceiling if np.isin(chains[low], chains[~low]).mean() <= _MOST_CLIMBERS else None


def above_clutter(detections: Tracks, ceiling: float) -> Tracks:
    """The rows worth tracking, scored by confidence. The best clutter may be half-hidden things."""
    floor = (np.median(detections.scores[detections.scores < ceiling]) + ceiling) / 2
    kept = detections[detections.scores >= floor]
    kept.scores = np.minimum(by_persistence(kept), np.where(kept.scores < ceiling, _DOUBTFUL, 1))
    return kept


def by_persistence(detections: Tracks) -> Doubles:
    """Confidences for a whole video's detections, from the order of their scores alone.

    Real objects are detected again in the frames before and after, and false alarms flicker. So
    the share of detections that persist, taken score by score, tells how far to trust a score.
    """
    bins = min(len(detections) // _LEAST_IN_BIN, _MOST_BINS)
    if len(np.unique(detections.frames)) < 3 or bins < 2:
        return np.ones(len(detections))
    ranks, (moves, _) = _ranks(detections.scores), _links(detections)
    persists = moves <= _reach(moves[ranks >= np.quantile(ranks, 0.7)])
    _, members, counts = np.unique(
        (ranks - 1) * bins // len(ranks), return_inverse=True, return_counts=True
    )
    shares = np.bincount(members, persists) / counts
    rising = scipy.optimize.isotonic_regression(shares, weights=counts).x
    trust = (rising / rising[-1]) ** 2
    return np.asarray(np.interp(ranks, np.bincount(members, ranks) / counts, trust))


def _otsu(scores: Doubles) -> float:
    """The top of the lower class, in the split that leaves the least variance within the two."""
    ordered = np.sort(scores)
    below = np.arange(1, len(scores))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * (len(scores) - below))
    return float(ordered[between.argmax()])


def _bursts(detections: Tracks, wanted: Flags) -> Tracks:
    """Runs of frames that hold some `wanted` rows, few enough to link quickly."""
    bursts = np.unique(detections.frames, return_inverse=True)[1] // _BURST_FRAMES
    useful = np.unique(bursts[wanted])
    stride = np.isin(bursts, useful).sum() // _SAMPLE_ROWS + 1
    return detections[np.isin(bursts, useful[::stride])]


def _links(detections: Tracks) -> tuple[Doubles, Ints]:
    """Each row's longer move to the frames around it, and its row in the next; or else itself."""
    frames, shapes = list(detections.rows_by_frame().values()), to_shapes(detections.boxes)
    ahead, behind = np.full((2, len(detections)), np.inf)
    successors = np.arange(len(detections))
    for now, then in pairwise(frames):
        moves = _moves(shapes[now], shapes[then])
        rows, cols = best_pairs(1 / (_LEAST_REACH**2 + moves**2))
        ahead[now[rows]] = behind[then[cols]] = moves[rows, cols]
        successors[now[rows]] = then[cols]
    ahead[frames[-1]], behind[frames[0]] = behind[frames[-1]], ahead[frames[0]]
    return np.maximum(ahead, behind), successors


def _reach(best_moves: Doubles) -> float:
    """The best detections show how far real objects move, be they fast or the camera unsteady."""
    return max(_LEAST_REACH, float(np.quantile(best_moves, 0.75, method="lower")))


def _chains(successors: Ints, persists: Flags) -> Ints:
    """A number for each row, which the rows of one unbroken path share."""
    rows = np.flatnonzero(persists | persists[successors])
    edges = scipy.sparse.coo_array(
        (np.ones(len(rows)), (rows, successors[rows])), (len(successors),) * 2
    )
    return np.asarray(scipy.sparse.csgraph.connected_components(edges, directed=False)[1])


def _moves(first: Doubles, second: Doubles) -> Doubles:
    """(N, M) distances between shapes, in their own sizes."""
    changes = first[:, None] - second
    changes[..., :2] /= np.exp((first[:, None, 2:] + second[:, 2:]) / 2)
    return np.asarray(np.linalg.norm(changes, axis=2))


def _ranks(scores: Reals) -> Doubles:
    """From 1. Equal scores share their mean rank."""
    _, members, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return np.asarray(counts.cumsum() - (counts - 1) / 2)[members]
