"""Choosing between two networks by how well each has begun to learn, and how fast it detects."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from findling.core.detections import Detections
from findling.data.dataset import Dataset
from findling.metrics.match_table import MatchTable


class TrialResult(NamedTuple):
    """The AP50 of two networks on the same pictures, and the standard error of the difference."""

    first: float
    second: float
    error: float

    def prefers_second(self, required_gain: float, if_unclear: bool) -> bool:
        """Whether the second gains so much. Within a standard error of that, it is unclear."""
        excess = self.second - self.first - required_gain
        return excess > 0 if abs(excess) > self.error else if_unclear


def compare_predictions(
    first: Mapping[int, Detections], second: Mapping[int, Detections], data: Dataset
) -> TrialResult | None:
    """The result on the pictures that both have searched, unless those have no objects.

    The classes are pooled, since a few pictures have too few objects of each. The error is the
    jackknife's over pictures, and at least that of one object.
    """
    indices = sorted(first.keys() & second.keys())
    tables = [
        [MatchTable.of(found[index], data.samples[index], data.classes) for index in indices]
        for found in (first, second)
    ]
    if not (objects := sum(int(table.objects.sum()) for table in tables[0])):
        return None
    without_each = [
        [_pooled_ap([*each[:left_out], *each[left_out + 1 :]]) for each in tables]
        for left_out in range(len(indices))
    ]
    variance = (len(indices) - 1) * np.diff(without_each).var()
    error = math.sqrt(variance + objects**-2)
    return TrialResult(_pooled_ap(tables[0]), _pooled_ap(tables[1]), error)


def _pooled_ap(pictures: Sequence[MatchTable]) -> float:
    if not any(picture.objects.any() for picture in pictures):
        return 0.0
    _, precision, recall = MatchTable.join(pictures).curve()
    return float(precision @ np.diff(recall, prepend=0))
