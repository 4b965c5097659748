"""What leaves a cache: easy negatives, repeats, the overflow, and objects that nobody labelled."""

import numpy as np

from findling.arrays import Doubles, Flags
from findling.dpm.training.state import Pupil

_DOUBT_QUANTILE = 0.3
_MAX_UNLABELLED = 3.0  # For each labelled object.
_MIN_NEGATIVES = 100


def without_unlabelled(pupil: Pupil, fresh: Flags) -> Pupil:
    """Drop background that looks more like the class than many of its true objects do.

    Only `fresh` rows are compared, since the model has fitted the others. Very many suspects mean
    a model that cannot yet tell the class from background, and then all of them stay.
    """
    scores, positive = pupil.scores(), pupil.positive
    if not (fresh & positive).any():
        return pupil
    doubtful = np.concatenate([examples.doubtful for examples in pupil.cache])
    bar = np.quantile(scores[fresh & positive], _DOUBT_QUANTILE)
    suspects = fresh & doubtful & (scores > bar)
    if suspects.sum() > _MAX_UNLABELLED * (fresh & positive).sum():
        return pupil
    return pupil.keeping(~suspects)


def hardest(pupil: Pupil, most: int, floor: float) -> Pupil:
    """The positives, and up to `most` of the negatives that score above `floor`."""
    scores, positive = pupil.scores(), pupil.positive
    # Where nothing is hard, a few easy ones still tell the SVM where to stop.
    hard = max(int((scores[~positive] > floor).sum()), _MIN_NEGATIVES)
    return pupil.keeping(with_best(positive, scores, min(hard, most)))


def with_best(rows: Flags, scores: Doubles, count: int) -> Flags:
    """`rows`, and the `count` others that score highest."""
    others, more = np.flatnonzero(~rows), rows.copy()
    more[others[np.argsort(-scores[others], kind="stable")[:count]]] = True
    return more


def without_repeats(pupil: Pupil) -> Pupil:
    """A picture that is mined again gives many of the same vectors again."""
    _, firsts = np.unique(np.rec.fromarrays([pupil.keys, pupil.scores()]), return_index=True)
    kept = pupil.positive
    kept[firsts] = True
    return pupil.keeping(kept)


def newest_positives(pupil: Pupil, most: int) -> Pupil:
    """Each star gives up the same share of its positives, the oldest first."""
    share = most / max(pupil.positive.sum(), 1)
    signs = (examples.positive for examples in pupil.cache)
    kept = [~positive | (positive.cumsum() > (1 - share) * positive.sum()) for positive in signs]
    return pupil.keeping(np.concatenate(kept))
