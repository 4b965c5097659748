"""Fitting a calibration to a few pictures: logistic regression, held near a firm prior.

The prior is that the detector's scores have the right slope, that its classes agree, and that its
own threshold gives the best F1.
"""

from collections.abc import Sequence

import numpy as np

from findling.arrays import Doubles, Flags
from findling.core.logistic import logistic, logit
from findling.metrics.intervals import clustering
from findling.metrics.match_table import MatchTable
from findling.workflow.model.calibration import REACH, Calibration
from findling.workflow.training.thresholds import balanced_threshold, unless_misplaced

_SLOPE_LEEWAY, _LEVEL_LEEWAY, _OFFSET_LEEWAY = 1.0, 0.7, 0.5  # The prior's standard deviations.
_SLOPES = (0.4, 4.0)
_OWN_THRESHOLDS = (0.01, 0.99)
_TIMID = 0.1  # Of the own threshold. Fainter scores are noise.
_STEPS = 100


def fit_calibration(
    match_table: MatchTable, classes: Sequence[str], own_threshold: float
) -> Calibration:
    """`match_table` has raw scores. The result's threshold is for the best F1."""
    threshold, pivot = (
        balanced_threshold(match_table),
        logit(_prior_threshold(match_table, own_threshold)),
    )
    raw = logit(match_table.scores) - pivot
    near = raw > -REACH  # The many hopeless detections would otherwise decide the line.
    raw = raw[near].clip(max=2 * REACH)
    class_ids = match_table.class_ids[near, None] == np.arange(len(classes))
    inputs = np.column_stack([raw.clip(max=REACH), np.ones(len(raw)), class_ids])
    leeway = [_SLOPE_LEEWAY, _LEVEL_LEEWAY, *[_OFFSET_LEEWAY * (len(classes) > 1)] * len(classes)]
    weight = 1 / clustering(match_table.objects.sum(axis=1))
    steps = _regress(inputs * leeway, raw + logit(threshold), match_table.right[near], weight)
    steeper, higher, *offsets = (steps * leeway).tolist()
    return Calibration(
        threshold=threshold,
        pivot=float(pivot),
        level=float(logit(threshold)) + higher,
        slope=float(np.clip(1 + steeper, *_SLOPES)),
        offsets=dict(zip(classes, offsets, strict=True)),
    )


def _prior_threshold(match_table: MatchTable, own: float) -> float:
    """The detector's own, unless these pictures show it to be useless."""
    own = float(np.clip(own, *_OWN_THRESHOLDS))
    if match_table.right.any() or not len(match_table.scores):
        return float(np.clip(unless_misplaced(own, match_table), 1e-30, _OWN_THRESHOLDS[1]))
    # Nothing was right, so only the count can guide.
    as_many_as_objects = float(np.sort(match_table.scores)[-match_table.objects.sum() :][0])
    return as_many_as_objects if _TIMID * own <= as_many_as_objects < own else own


def _regress(inputs: Doubles, start: Doubles, truth: Flags, weight: float) -> Doubles:
    """The likeliest `w` for the logits `start + inputs @ w`, under a standard normal prior."""
    # No logistic curve bends more than this, so no step overshoots (Böhning and Lindsay, 1988).
    step = np.linalg.inv(weight * inputs.T @ inputs / 4 + np.eye(inputs.shape[1]))
    found = np.zeros(inputs.shape[1])
    for _ in range(_STEPS):
        found += step @ (weight * (truth - logistic(start + inputs @ found)) @ inputs - found)
    return found
