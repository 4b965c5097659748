"""What a threshold is for, and finding it from a few calibrated pictures."""

from dataclasses import dataclass
from decimal import ROUND_DOWN, Context
from typing import Self

import numpy as np

from findling.arrays import Doubles
from findling.core.logistic import logistic, logit
from findling.errors import FindlingError
from findling.metrics.match_table import MatchTable

_THRESHOLDS = np.unique(logistic(np.linspace(-4.5, 4.5, 181)).round(3))
_SMOOTHING = 0.3  # In logits. Each detection passes a threshold by degrees, to smooth the curves.
_COUNT_STD = 2.0  # In logits: how far the threshold for counting may be from that for F1.
_NEARLY_ALL = 0.98
_MIN_F1 = 0.1
_MISPLACED = 0.3  # Of the best F1.
_TWO_DIGITS = Context(2, ROUND_DOWN)  # Rounding up would lose the detection that set a threshold.


@dataclass(frozen=True)
class Goal:
    """What a threshold is for: `f1`, `count`, or a `target` of `recall` or `precision`."""

    metric: str = "f1"
    target: float = 0.0

    @classmethod
    def parse(cls, text: str) -> Self:
        metric, equals, number = (part.strip() for part in text.lower().partition("="))
        if metric in ("f1", "count") and not equals:
            return cls(metric)
        try:
            target = float(number.removesuffix("%")) / (100 if number.endswith("%") else 1)
        except ValueError:
            target = 0
        if metric in ("recall", "precision") and 0 < target <= 1:
            return cls(metric, target)
        raise FindlingError(
            f"The goal is {text!r}. Give f1, count, or a fraction above 0 and up to 1, as in "
            "recall=0.9 or precision=0.95."
        )

    def __str__(self) -> str:
        plain = {"f1": "the best balance of precision and recall", "count": "an unbiased count"}
        return plain.get(self.metric, f"a {self.metric} of {100 * self.target:g}%")

    def out_of_reach(self, name: str | None = None) -> str:
        """The remark that no threshold reaches this goal, in one class or in all together."""
        where = "" if name is None else f" for {name}"
        return f"No threshold gives {self}{where}. This one comes nearest."

    def threshold(self, match_table: MatchTable) -> tuple[float, bool]:
        """The threshold for calibrated scores, and whether it reaches the goal."""
        balanced = balanced_threshold(match_table)
        if self.metric == "f1":
            chosen = unless_misplaced(round(balanced, 2), match_table)
            return float(_TWO_DIGITS.create_decimal(str(chosen))), True
        passing = logistic((logit(match_table.scores) - logit(_THRESHOLDS)[:, None]) / _SMOOTHING)
        found, objects = passing.sum(axis=1), match_table.objects.sum()
        if self.metric == "count":
            return _for_counting(found, match_table, balanced), True
        if self.metric == "recall":
            recall = passing @ match_table.true_positive / objects
            reachable = match_table.true_positive.sum() / objects
            enough = recall >= min(self.target, _NEARLY_ALL * recall[0])
            return float(_THRESHOLDS[enough][-1]), bool(reachable >= self.target)
        # The probabilities steady the few detections at the top, and the outcomes correct them.
        hits = passing @ (match_table.true_positive + match_table.scores) / 2
        precision = hits / found.clip(1e-9)
        precision[found < min(1, found[0])] = 0
        enough = precision >= min(self.target, precision.max())
        return float(_THRESHOLDS[enough][0]), bool(precision.max() >= self.target)


def balanced_threshold(match_table: MatchTable) -> float:
    """Half the best F1, which maximises F1 for calibrated scores (Lipton et al., 2014)."""
    return max(match_table.peak.f1, _MIN_F1) / 2


def unless_misplaced(threshold: float, match_table: MatchTable) -> float:
    """The threshold or, if its F1 is far below the best, as in a weak model, the best one."""
    misplaced = match_table.at(threshold).f1 < _MISPLACED * match_table.peak.f1
    return match_table.peak.threshold if misplaced else threshold


def _for_counting(found: Doubles, match_table: MatchTable, balanced: float) -> float:
    """The threshold that finds as many as there are, within the noise of so few pictures."""
    point = match_table.at(balanced)
    variance = 1 + point.found.sum() + point.objects.sum() - 2 * point.hits.sum()
    deviation = (logit(_THRESHOLDS) - logit(balanced)) / _COUNT_STD
    cost = (found - point.objects.sum()) ** 2 / variance + deviation**2
    return float(_THRESHOLDS[cost.argmin()])
