"""Fitting one class to its cache."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from findling.arrays import Flags
from findling.dpm.training.state import Pupil
from findling.dpm.training.svm.pruning import with_best
from findling.dpm.training.svm.solver import Objective, Problem

_ROUGH_STEPS = 40
_SPARE_NEGATIVES = 500

Fit = Callable[[Pupil, Objective, Callable[[], bool]], Pupil]


def fit_whole(pupil: Pupil, objective: Objective, must_stop: Callable[[], bool]) -> Pupil:
    return pupil.having(Problem(pupil.mixture, pupil.cache, objective).solve(must_stop))


def fit_by_working_set(pupil: Pupil, objective: Objective, must_stop: Callable[[], bool]) -> Pupil:
    """The same optimum, sooner where few of the cached negatives will be support vectors.

    Only the rows near the margin are fitted. They grow until no other row has any loss.
    """
    if _near_margin(pupil).mean() > 0.5:
        pupil = fit_whole(pupil, replace(objective, most_steps=_ROUGH_STEPS), must_stop)
    rows = np.zeros(len(pupil.keys), bool)
    while True:
        rows |= _near_margin(pupil)
        pupil = pupil.having(fit_whole(pupil.keeping(rows), objective, must_stop).mixture)
        if must_stop() or (pupil.scores()[~rows] <= -1).all():
            return pupil


def _near_margin(pupil: Pupil) -> Flags:
    """The positives, the negatives that have a loss, and as many again of the next hardest."""
    scores, positive = pupil.scores(), pupil.positive
    return with_best(positive, scores, 2 * int((scores[~positive] > -1).sum()) + _SPARE_NEGATIVES)
