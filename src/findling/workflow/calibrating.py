"""Fitting a calibration to a few pictures: logistic regression, held near a firm prior.

The prior is that the detector's scores have the right slope, that its classes agree, and that its
own threshold gives the best F1.
"""

from collections.abc import Sequence

import numpy as np

from findling.core.arrays import Doubles, Flags
from findling.core.chances import logistic, logit
from findling.metrics.intervals import clustering
from findling.metrics.tally import Tally
from findling.workflow.calibration import REACH, Calibration
from findling.workflow.goals import MISPLACED, balanced_threshold

_SLOPE_LEEWAY, _LEVEL_LEEWAY, _OFFSET_LEEWAY = 1.0, 0.7, 0.5  # The prior's standard deviations.
_SLOPES = (0.4, 4.0)
_OWN_THRESHOLDS = (0.01, 0.99)
_TIMID = 0.1  # Of the own threshold. Fainter scores are noise.
_STEPS = 100


def fit_calibration(tally: Tally, classes: Sequence[str], own_threshold: float) -> Calibration:
    """`tally` has raw scores. The result's threshold is for the best F1."""
    own_threshold = float(np.clip(own_threshold, *_OWN_THRESHOLDS))
    best_f1, best_threshold = tally.best_f1()
    if tally.at(own_threshold).f1 < MISPLACED * best_f1:
        own_threshold = float(np.clip(best_threshold, 1e-30, _OWN_THRESHOLDS[1]))
    elif not best_f1 and len(tally.scores):  # Nothing was right, so only the count can guide.
        as_many_as_objects = float(np.sort(tally.scores)[-tally.objects.sum() :][0])
        if _TIMID * own_threshold <= as_many_as_objects < own_threshold:
            own_threshold = as_many_as_objects
    threshold, pivot = balanced_threshold(tally), logit(own_threshold)
    raw = logit(tally.scores) - pivot
    near = raw > -REACH  # The many hopeless detections would otherwise decide the line.
    raw = raw[near].clip(max=2 * REACH)
    kinds = tally.kinds[near, None] == np.arange(len(classes))
    inputs = np.column_stack([raw.clip(max=REACH), np.ones(len(raw)), kinds])
    leeway = [_SLOPE_LEEWAY, _LEVEL_LEEWAY, *[_OFFSET_LEEWAY * (len(classes) > 1)] * len(classes)]
    weight = 1 / clustering(tally.objects.sum(axis=1))
    steps = _regress(inputs * leeway, raw + logit(threshold), tally.right[near], weight)
    steeper, higher, *offsets = (steps * leeway).tolist()
    return Calibration(
        threshold=threshold,
        pivot=float(pivot),
        level=float(logit(threshold)) + higher,
        slope=float(np.clip(1 + steeper, *_SLOPES)),
        offsets=dict(zip(classes, offsets, strict=True)),
    )


def _regress(inputs: Doubles, start: Doubles, truth: Flags, weight: float) -> Doubles:
    """The likeliest `w` for the logits `start + inputs @ w`, under a standard normal prior."""
    # No logistic curve bends more than this, so no step overshoots (Böhning and Lindsay, 1988).
    step = np.linalg.inv(weight * inputs.T @ inputs / 4 + np.eye(inputs.shape[1]))
    found = np.zeros(inputs.shape[1])
    for _ in range(_STEPS):
        found += step @ (weight * (truth - logistic(start + inputs @ found)) @ inputs - found)
    return found
