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
_SHARED_DEVIATION = 2.0  # The prior's deviation for what all classes share. For the rest it is 1.
_WEIGHT = 0.5  # Of a detection, since those of one picture are not independent.
_MIN_SLOPE = 0.4


class _Matched(NamedTuple):
    found: Detections
    table: MatchTable


def with_context(
    detector: PartDetector, data: Dataset, validation: Validation
) -> TrainResult[PartDetector]:
    """The detector with context if that helps, and then with predictions rescored out of fold."""
    predictions, classes = validation.predictions, detector.classes
    indices = sorted(validation.val_indices & predictions.keys())
    if len(classes) < 2 or len(indices) < _FOLDS:
        return TrainResult(detector, validation)

    def matched(found: Detections, index: int) -> _Matched:
        return _Matched(found, MatchTable.of(found, data.samples[index], classes))

    results = {index: matched(predictions[index], index) for index in indices}
    pivot = float(logit(detector.threshold))
    rescored: dict[int, Detections] = {}
    for fold in (indices[start::_FOLDS] for start in range(_FOLDS)):
        context = _fit([results[i] for i in indices if i not in fold], classes, pivot)
        rescored |= {i: context.rescore(results[i].found) for i in fold}
    tried = [matched(rescored[index], index) for index in indices]
    if _mean_ap(tried) < _mean_ap([*results.values()]) + _MIN_GAIN:
        return TrainResult(detector, validation)
    context = _fit([*results.values()], classes, pivot)
    predictions = {i: context.rescore(found) for i, found in predictions.items()} | rescored
    return TrainResult(
        replace(detector, context=context), replace(validation, predictions=predictions)
    )


def _fit(results: Sequence[_Matched], classes: tuple[str, ...], pivot: float) -> ContextRescorer:
    table, count = _joined(results), len(classes)
    margins = logit(table.scores) - pivot
    near = margins > -_REACH
    margins, right = margins[near].clip(max=_REACH), table.true_positive[near]
    pictures, class_ids = table.pictures[near], table.class_ids[near]
    present = np.array([presence(result.found, classes, pivot) for result in results])
    # The weight of a class's own presence, that of the others', and the constant.
    own, constant = np.eye(count, count + 1), np.tile(np.eye(count + 1)[-1], (count, 1))
    shared = _SHARED_DEVIATION * np.stack([own, (1 - own - constant) / (count - 1), constant])

    # Coefficients: the margin's slope, the three shared weights, and then a row for each class.
    by_shared = (present @ shared.transpose(0, 2, 1))[:, pictures, class_ids].T
    rows = np.arange(len(class_ids))[:, None]
    columns = np.arange(own.size).reshape(own.shape)[class_ids]
    places = np.broadcast_to(rows, columns.shape).ravel(), columns.ravel()
    by_class = sparse.coo_array((present[pictures].ravel(), places), (len(class_ids), own.size))
    common = sparse.coo_array(np.column_stack([margins, by_shared]))
    inputs = sparse.hstack([common, by_class], format="csr")
    values = fit_logistic(inputs, right, _WEIGHT, offsets=margins)
    coefficients = values[4:].reshape(own.shape) + np.tensordot(values[1:4], shared, 1)
    weights = coefficients / max(1 + values[0], _MIN_SLOPE)
    # On average a class's margins stay where they were: the rest is for the calibration.
    shifts = (present @ weights.T)[pictures, class_ids] - weights[class_ids, -1]
    seen = np.bincount(class_ids, minlength=count).clip(min=1)
    weights[:, -1] = -np.bincount(class_ids, shifts, count) / seen
    return ContextRescorer(classes, pivot, weights)


def _joined(results: Sequence[_Matched]) -> MatchTable:
    return MatchTable.join([result.table for result in results])


def _mean_ap(results: Sequence[_Matched]) -> float:
    table, precisions = _joined(results), []
    for class_id in np.flatnonzero(table.objects.any(axis=0)).tolist():
        own = table.of_class(class_id)
        right, every = own.true_positive[None], np.arange(len(own.scores))
        matches = ApMatches(own.scores, every, right, np.zeros_like(right), int(own.objects.sum()))
        precisions.append(average_precisions([matches], PROTOCOLS["voc"])[0])
    return float(np.mean(precisions or [0]))
