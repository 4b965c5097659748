"""Learning context from the held-out pictures, and keeping it only if it helps on them.

The original fits a cubic SVM to thousands of pictures. Validation has a few dozen at most, so this
is a logistic regression, in which the classes share most of what they learn.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from findling.core.detections import Detections
from findling.core.logistic import logit
from findling.data.dataset import Dataset
from findling.dpm.context import ContextRescorer, presence
from findling.dpm.detector import PartDetector
from findling.metrics.match_table import MatchTable
from findling.metrics.precision import PROTOCOLS, ApMatches, average_precisions
from findling.training.context import TrainResult
from findling.training.logistic_regression import fit_logistic
from findling.training.validation import Validation

_FOLDS = 6
_MIN_GAIN = 0.01  # In mean AP.
_REACH = 3.0  # Of margins from the threshold. The many hopeless detections would decide the fit.
_SHARED_LEEWAY = 2.0  # The prior's deviation for what all classes share. For the rest it is 1.
_WEIGHT = 0.5  # Of a detection, since those of one picture are not independent.
_MIN_SLOPE = 0.4


class _Answer(NamedTuple):
    found: Detections
    tally: MatchTable


def with_context(
    detector: PartDetector, data: Dataset, validation: Validation
) -> TrainResult[PartDetector]:
    """The detector with context if that helps, and then with predictions rescored out of fold."""
    predictions, classes = validation.predictions, detector.classes
    asked = sorted(validation.val_indices & predictions.keys())
    if len(classes) < 2 or len(asked) < _FOLDS:
        return TrainResult(detector, validation)

    def marked(found: Detections, index: int) -> _Answer:
        return _Answer(found, MatchTable.of(found, data.samples[index], classes))

    answers = {index: marked(predictions[index], index) for index in asked}
    pivot = float(logit(detector.threshold))
    rescored: dict[int, Detections] = {}
    for fold in (asked[start::_FOLDS] for start in range(_FOLDS)):
        context = _fit([answers[i] for i in asked if i not in fold], classes, pivot)
        rescored |= {i: context.rescore(answers[i].found) for i in fold}
    tried = [marked(rescored[index], index) for index in asked]
    if _mean_ap(tried) < _mean_ap([*answers.values()]) + _MIN_GAIN:
        return TrainResult(detector, validation)
    context = _fit([*answers.values()], classes, pivot)
    predictions = {i: context.rescore(found) for i, found in predictions.items()} | rescored
    return TrainResult(
        replace(detector, context=context), replace(validation, predictions=predictions)
    )


def _fit(answers: Sequence[_Answer], classes: tuple[str, ...], pivot: float) -> ContextRescorer:
    tally, count = _tally(answers), len(classes)
    margins = logit(tally.scores) - pivot
    near = margins > -_REACH
    margins, right = margins[near].clip(max=_REACH), tally.true_positive[near]
    pictures, kinds = tally.pictures[near], tally.class_ids[near]
    present = np.array([presence(answer.found, classes, pivot) for answer in answers])
    # The weight of a class's own presence, that of the others', and the constant.
    own, constant = np.eye(count, count + 1), np.tile(np.eye(count + 1)[-1], (count, 1))
    shared = _SHARED_LEEWAY * np.stack([own, (1 - own - constant) / (count - 1), constant])

    # Coefficients: the margin's slope, the three shared weights, and then a row for each class.
    by_shared = (present @ shared.transpose(0, 2, 1))[:, pictures, kinds].T
    rows, columns = np.arange(len(kinds))[:, None], np.arange(own.size).reshape(own.shape)[kinds]
    places = np.broadcast_to(rows, columns.shape).ravel(), columns.ravel()
    by_class = sparse.coo_array((present[pictures].ravel(), places), (len(kinds), own.size))
    common = sparse.coo_array(np.column_stack([margins, by_shared]))
    inputs = sparse.hstack([common, by_class], format="csr")
    values = fit_logistic(inputs, right, _WEIGHT, offsets=margins)
    table = values[4:].reshape(own.shape) + np.tensordot(values[1:4], shared, 1)
    weights = table / max(1 + values[0], _MIN_SLOPE)
    # On average a class's margins stay where they were: the rest is for the calibration.
    shifts = (present @ weights.T)[pictures, kinds] - weights[kinds, -1]
    seen = np.bincount(kinds, minlength=count).clip(min=1)
    weights[:, -1] = -np.bincount(kinds, shifts, count) / seen
    return ContextRescorer(classes, pivot, weights)


def _tally(answers: Sequence[_Answer]) -> MatchTable:
    return MatchTable.join([answer.tally for answer in answers])


def _mean_ap(answers: Sequence[_Answer]) -> float:
    tally, precisions = _tally(answers), []
    for kind in np.flatnonzero(tally.objects.any(axis=0)).tolist():
        own = tally.of_class(kind)
        right, every = own.true_positive[None], np.arange(len(own.scores))
        rulings = ApMatches(own.scores, every, right, np.zeros_like(right), int(own.objects.sum()))
        precisions.append(average_precisions([rulings], PROTOCOLS["voc"])[0])
    return float(np.mean(precisions or [0]))
