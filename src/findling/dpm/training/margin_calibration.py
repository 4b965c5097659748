"""Putting the margins of all classes on one scale, by cross-validation on the caches.

This sees every box of a rare class, which validation cannot. Validation sees whole pictures.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles, Flags
from findling.dpm.training.class_state import ClassState
from findling.dpm.training.images import FOLDS
from findling.dpm.training.svm.solver import MustStop, SvmObjective, SvmProblem
from findling.training.logistic_regression import fit_logistic

_PRIOR_LINE = (5.0, 1.5)  # Slope and intercept of the logit.
_LINE_BOUNDS = [(1.0, 12.0), (None, None)]
_LOWEST_TRUSTED = -0.9  # Below this, the cache no longer holds every negative.
_THRESHOLDS = (0.2, 0.5)


class MarginScale(NamedTuple):
    """Each class's slope and intercept from margin to logit, and the threshold for them all."""

    lines: list[list[float]]
    threshold: float


class HeldOutMargins(NamedTuple):
    """Held-out margins. `counts` says how many real windows of one epoch each stands for."""

    margins: Doubles
    positive: Flags
    counts: Doubles


def cross_validate(
    state: ClassState, objective: SvmObjective, must_stop: MustStop
) -> HeldOutMargins:
    """The margin of each cached example, by a model that was fitted to the other folds."""
    positive, folds = state.positive, np.concatenate([rows.folds for rows in state.cache])
    margins = np.full(len(folds), np.nan)
    for fold in range(FOLDS):
        held = folds == fold
        if must_stop() or len(set(positive[~held])) < 2:
            continue
        fitted = SvmProblem(state, objective, ~held).solve(must_stop)
        if not must_stop():
            margins[held] = fitted.scores()[held]
    _, boxes, repeats = np.unique(state.keys[positive], return_inverse=True, return_counts=True)
    # The background has been searched about as often as the average box.
    counts = np.full(len(folds), len(repeats) / max(repeats.sum(), 1))
    counts[positive] = 1 / repeats[boxes]
    scored = ~np.isnan(margins)
    return HeldOutMargins(margins[scored], positive[scored], counts[scored])


def calibrate(classes: Sequence[HeldOutMargins]) -> MarginScale:
    """A logistic fit for each class, drawn towards that of all classes, and the threshold."""
    pooled = HeldOutMargins(*map(np.concatenate, zip(*classes, strict=True)))
    shared = _fit_line(pooled, np.array(_PRIOR_LINE), precision=0.3)
    lines = [_fit_line(own, shared, precision=1.0) for own in classes]
    logits = np.concatenate([a * t.margins + b for t, (a, b) in zip(classes, lines, strict=True)])
    order = np.argsort(-logits)
    hits = (pooled.counts * pooled.positive)[order].cumsum()
    f1 = 2 * hits / (pooled.counts[order].cumsum() + hits[-1:])
    # Of true probabilities, half the best F1 is the threshold that gives it (Lipton et al., 2014).
    threshold = round(float(np.clip(f1.max(initial=0) / 2, *_THRESHOLDS)), 2)
    return MarginScale([line.tolist() for line in lines], threshold)


def _fit_line(held_out: HeldOutMargins, prior: Doubles, precision: float) -> Doubles:
    """Logistic regression, drawn towards `prior` where the examples are few."""
    trusted = held_out.margins > _LOWEST_TRUSTED
    inputs = np.column_stack([held_out.margins, np.ones(len(trusted))])[trusted]
    truth, counts = held_out.positive[trusted], held_out.counts[trusted]
    return fit_logistic(
        inputs, truth, counts, prior_mean=prior, prior_precision=precision, bounds=_LINE_BOUNDS
    )
