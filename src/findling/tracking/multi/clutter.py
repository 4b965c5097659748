"""Telling the objects from the clutter in a file that holds a detector's whole ranked list."""

import numpy as np
import scipy  # Its submodules load on first use, and one target needs none.

from findling.arrays import Doubles, Flags, Ints
from findling.core.logistic import logistic
from findling.data.tracks.record import Tracks
from findling.tracking.multi.confidence import (
    MIN_IN_BIN,
    confidences_from_persistence,
    link_frames,
    max_move,
)

_MIN_CLUTTER = 0.6
"""The fraction of the rows that a low mass of scores needs to be taken for clutter."""
_MAX_WEAK_OBJECTS = 0.4
"""The fraction of that mass which may be objects that score high in other frames."""
_MAX_FLICKERING_RATIO, _MAX_STEADY_RATIO = 0.45, 0.15
"""Clutter scores under this fraction of what objects do: if it flickers, and if it is steady."""
_RUN_FRAMES, _SAMPLE_ROWS = 25, 20_000
_LOW_CONFIDENCE = 0.25
"""A confidence that keeps a track going, but starts none."""


def clutter_ceiling(detections: Tracks) -> float | None:
    """The score that parts a detector's whole ranked list into clutter and objects, if it is one.

    False alarms on a still background persist as objects do. They show instead as a mass of low
    scores under a thin tail of high ones. Weak objects can make such a mass too, but they score
    nearer to the tail, reach it now and then, and do not flicker.
    """
    scores = detections.scores.astype(np.float64)
    if len(scores) < 2 * MIN_IN_BIN or not np.ptp(scores):
        return None
    if np.median(scores) < 0:  # Margins or logits, whose low mass is too wide to stand out.
        scores = logistic(scores)
    low = scores <= _otsu(scores)
    if not _MIN_CLUTTER <= low.mean() < 1:
        return None
    ratio = np.median(scores[low]) / np.median(scores[~low])
    ceiling = float(detections.scores[~low].min())

    sample = _sample_runs(detections, ~low)
    low = sample.scores < ceiling
    if ratio > _MAX_FLICKERING_RATIO or len(np.unique(sample.frames)) < 3 or not low.any():
        return None
    moves, successors = link_frames(sample)
    persists = moves <= max_move(moves[~low])
    if ratio > _MAX_STEADY_RATIO and persists[low].mean() > 0.9 * persists[~low].mean():
        return None
    chains = _chains(successors, persists)
    return ceiling if np.isin(chains[low], chains[~low]).mean() <= _MAX_WEAK_OBJECTS else None


def above_clutter(detections: Tracks, ceiling: float) -> Tracks:
    """The rows worth tracking, scored by confidence. The best clutter may be half-hidden things."""
    min_score = (np.median(detections.scores[detections.scores < ceiling]) + ceiling) / 2
    kept = detections[detections.scores >= min_score]
    caps = np.where(kept.scores < ceiling, _LOW_CONFIDENCE, 1)
    kept.scores = np.minimum(confidences_from_persistence(kept), caps)
    return kept


def _otsu(scores: Doubles) -> float:
    """The top of the lower class, in the split that leaves the least variance within the two."""
    ordered = np.sort(scores)
    below = np.arange(1, len(scores))
    between = np.cumsum(ordered - ordered.mean())[:-1] ** 2 / (below * (len(scores) - below))
    return float(ordered[between.argmax()])


def _sample_runs(detections: Tracks, wanted: Flags) -> Tracks:
    """Runs of frames that hold some `wanted` rows, few enough to link quickly."""
    runs = np.unique(detections.frames, return_inverse=True)[1] // _RUN_FRAMES
    useful = np.unique(runs[wanted])
    stride = np.isin(runs, useful).sum() // _SAMPLE_ROWS + 1
    return detections[np.isin(runs, useful[::stride])]


def _chains(successors: Ints, persists: Flags) -> Ints:
    """A number for each row, which the rows of one unbroken path share."""
    rows = np.flatnonzero(persists | persists[successors])
    edges = scipy.sparse.coo_array(
        (np.ones(len(rows)), (rows, successors[rows])), (len(successors),) * 2
    )
    return np.asarray(scipy.sparse.csgraph.connected_components(edges, directed=False)[1])
