"""What leaves a cache: easy negatives, repeats, the overflow, and objects that nobody labelled."""

import numpy as np

from findling.arrays import Doubles, Flags
from findling.dpm.training.class_state import ClassState

_DOUBT_QUANTILE = 0.3
_MAX_UNLABELLED = 3.0  # For each labelled object.
_MIN_NEGATIVES = 100


def without_unlabelled(state: ClassState, fresh: Flags) -> ClassState:
    """Drop background that looks more like the class than many of its true objects do.

    Only `fresh` rows are compared, since the model has fitted the others. Very many suspects mean
    a model that cannot yet tell the class from background, and then all of them stay.
    """
    scores, positive = state.scores(), state.positive
    if not (fresh & positive).any():
        return state
    doubtful = np.concatenate([examples.doubtful for examples in state.cache])
    threshold = np.quantile(scores[fresh & positive], _DOUBT_QUANTILE)
    suspects = fresh & doubtful & (scores > threshold)
    if suspects.sum() > _MAX_UNLABELLED * (fresh & positive).sum():
        return state
    return state.subset(~suspects)


def hardest(state: ClassState, limit: int, min_margin: float) -> ClassState:
    """The positives, and up to `limit` of the negatives that score above `min_margin`."""
    scores, positive = state.scores(), state.positive
    # Where nothing is hard, a few easy ones still tell the SVM where to stop.
    hard = max(int((scores[~positive] > min_margin).sum()), _MIN_NEGATIVES)
    return state.subset(with_best(positive, scores, min(hard, limit)))


def with_best(rows: Flags, scores: Doubles, count: int) -> Flags:
    """`rows`, and the `count` others that score highest."""
    others, more = np.flatnonzero(~rows), rows.copy()
    more[others[np.argsort(-scores[others], kind="stable")[:count]]] = True
    return more


def without_repeats(state: ClassState) -> ClassState:
    """The state without the repeats that a picture gives when it is mined again."""
    _, firsts = np.unique(np.rec.fromarrays([state.keys, state.scores()]), return_index=True)
    kept = state.positive
    kept[firsts] = True
    return state.subset(kept)


def newest_positives(state: ClassState, limit: int) -> ClassState:
    """Each star gives up the same fraction of its positives, the oldest first."""
    fraction = limit / max(state.positive.sum(), 1)
    signs = (examples.positive for examples in state.cache)
    kept = [~positive | (positive.cumsum() > (1 - fraction) * positive.sum()) for positive in signs]
    return state.subset(np.concatenate(kept))
