"""Putting the margins of all classes on one scale, by cross-validation on the caches.

This sees every box of a rare class, which validation cannot. Validation sees whole pictures.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles, Flags
from findling.dpm.training.images import FOLDS
from findling.dpm.training.state import Pupil
from findling.dpm.training.svm.solver import Objective, Problem
from findling.training.logistic_regression import fit_logistic

_USUAL_LINE = (5.0, 1.5)  # Slope and intercept of the logit.
_LINE_BOUNDS = [(1.0, 12.0), (None, None)]
_LOWEST_TRUSTED = -0.9  # Below this, the cache no longer holds every negative.
_THRESHOLDS = (0.2, 0.5)


class Scale(NamedTuple):
    """Each class's slope and intercept from margin to logit, and the threshold for them all."""

    lines: list[list[float]]
    threshold: float


@dataclass(frozen=True)
class Trial:
    """Held-out margins. `counts` says how many real windows of one pass each stands for."""

    margins: Doubles
    positive: Flags
    counts: Doubles

    @staticmethod
    def join(trials: Sequence["Trial"]) -> "Trial":
        return Trial(
            np.concatenate([trial.margins for trial in trials]),
            np.concatenate([trial.positive for trial in trials]),
            np.concatenate([trial.counts for trial in trials]),
        )


def cross_validate(pupil: Pupil, objective: Objective, must_stop: Callable[[], bool]) -> Trial:
    positive, folds = pupil.positive, np.concatenate([rows.folds for rows in pupil.cache])
    margins = np.full(len(folds), np.nan)
    for fold in range(FOLDS):
        held = folds == fold
        if must_stop() or len(set(positive[~held])) < 2:
            continue
        mixture = Problem(pupil.mixture, pupil.cache, objective, ~held).solve(must_stop)
        if not must_stop():
            margins[held] = pupil.having(mixture).scores()[held]
    _, boxes, views = np.unique(pupil.keys[positive], return_inverse=True, return_counts=True)
    # The background has been searched about as often as the average box.
    counts = np.full(len(folds), len(views) / max(views.sum(), 1))
    counts[positive] = 1 / views[boxes]
    tried = ~np.isnan(margins)
    return Trial(margins[tried], positive[tried], counts[tried])


def calibrate(trials: Sequence[Trial]) -> Scale:
    pooled = Trial.join(trials)
    shared = _fit_line(pooled, np.array(_USUAL_LINE), firmness=0.3)
    lines = [_fit_line(trial, shared, firmness=1.0) for trial in trials]
    logits = np.concatenate([a * t.margins + b for t, (a, b) in zip(trials, lines, strict=True)])
    order = np.argsort(-logits)
    hits = (pooled.counts * pooled.positive)[order].cumsum()
    f1 = 2 * hits / (pooled.counts[order].cumsum() + hits[-1:])
    # Of true probabilities, half the best F1 is the threshold that gives it (Lipton et al., 2014).
    threshold = round(float(np.clip(f1.max(initial=0) / 2, *_THRESHOLDS)), 2)
    return Scale([line.tolist() for line in lines], threshold)


def _fit_line(trial: Trial, prior: Doubles, firmness: float) -> Doubles:
    """Logistic regression, drawn towards `prior` where the examples are few."""
    trusted = trial.margins > _LOWEST_TRUSTED
    inputs = np.column_stack([trial.margins, np.ones(len(trusted))])[trusted]
    truth, counts = trial.positive[trusted], trial.counts[trusted]
    return fit_logistic(
        inputs, truth, counts, prior_mean=prior, prior_precision=firmness, bounds=_LINE_BOUNDS
    )
