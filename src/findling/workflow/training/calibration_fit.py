"""Fitting a calibration to a few pictures: logistic regression, held near a firm prior.

The prior is that the detector's scores have the right slope, that its classes agree, and that its
own threshold gives the best F1.
"""

from collections.abc import Sequence

import numpy as np

from findling.core.detections import Detections
from findling.core.logistic import logit
from findling.data.sample import Sample
from findling.metrics.intervals import design_effect
from findling.metrics.match_table import MatchTable
from findling.training.logistic_regression import fit_logistic
from findling.workflow.model.calibration import LINEAR_RANGE, Calibration
from findling.workflow.training.thresholds import balanced_threshold, unless_misplaced

_SLOPE_STD, _LEVEL_STD, _OFFSET_STD = 1.0, 0.7, 0.5  # Of the prior.
_SLOPE_RANGE = (0.4, 4.0)
_OWN_THRESHOLD_RANGE = (0.01, 0.99)
_MIN_RELATIVE_SCORE = 0.1  # Of the own threshold. Lower scores are noise.
_MIN_KEPT_SCORE = 0.02  # Of the own threshold. Lower scores matter only if there are few others.
_MIN_KEPT_PER_OBJECT = 5
_TOLERANCE = 1e-14


def plausible(found: Detections, sample: Sample, own_threshold: float) -> Detections:
    """The start of a picture's ranked list, as far as it bears on a calibration."""
    count = int(np.count_nonzero(found.scores >= _MIN_KEPT_SCORE * own_threshold))
    return found[: max(count, _MIN_KEPT_PER_OBJECT * len(sample.boxes))]


def calibrated(raw: MatchTable, calibration: Calibration, classes: Sequence[str]) -> MatchTable:
    """The same matches, with calibrated scores."""
    return raw.rescored(calibration.probabilities(raw.scores, np.array(classes)[raw.class_ids]))


def fit_calibration(
    match_table: MatchTable, classes: Sequence[str], own_threshold: float
) -> Calibration:
    """A calibration of the raw scores in `match_table`, with the threshold for the best F1."""
    threshold = balanced_threshold(match_table)
    pivot = logit(_prior_threshold(match_table, own_threshold))
    raw = logit(match_table.scores) - pivot
    near = raw > -LINEAR_RANGE  # The many hopeless detections would otherwise decide the line.
    raw = raw[near].clip(max=2 * LINEAR_RANGE)
    class_ids = match_table.class_ids[near, None] == np.arange(len(classes))
    inputs = np.column_stack([raw.clip(max=LINEAR_RANGE), np.ones(len(raw)), class_ids])
    prior_std = [_SLOPE_STD, _LEVEL_STD, *[_OFFSET_STD * (len(classes) > 1)] * len(classes)]
    weight = 1 / design_effect(match_table.objects.sum(axis=1))
    start, correct = raw + logit(threshold), match_table.true_positive[near]
    steps = fit_logistic(inputs * prior_std, correct, weight, offsets=start, tolerance=_TOLERANCE)
    steeper, higher, *offsets = (steps * prior_std).tolist()
    return Calibration(
        threshold=threshold,
        pivot=float(pivot),
        level=float(logit(threshold)) + higher,
        slope=float(np.clip(1 + steeper, *_SLOPE_RANGE)),
        offsets=dict(zip(classes, offsets, strict=True)),
    )


def _prior_threshold(match_table: MatchTable, own: float) -> float:
    """The detector's own threshold, unless these pictures show it to be useless."""
    own = float(np.clip(own, *_OWN_THRESHOLD_RANGE))
    if match_table.true_positive.any() or not len(match_table.scores):
        return float(np.clip(unless_misplaced(own, match_table), 1e-30, _OWN_THRESHOLD_RANGE[1]))
    # Nothing was right, so only the count can guide.
    as_many_as_objects = float(np.sort(match_table.scores)[-match_table.objects.sum() :][0])
    return as_many_as_objects if _MIN_RELATIVE_SCORE * own <= as_many_as_objects < own else own
