"""From a detector's own scores to the chance that a detection is right."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

from findling.arrays import Doubles, Names, Reals
from findling.core.detections import Detections
from findling.core.logistic import logistic, logit

REACH = 3.0
"""In logits from the pivot. Further out, where little was measured, the slope is 1."""

_SURE = 7.0  # Higher logits rise ever more slowly, or their float32 chances would tie at 1.
_ROUNDING = 1e-4


@dataclass(frozen=True)
class Calibration:
    """A rising line from the logit of a raw score to the logit of its chance.

    Attributes:
        threshold: the chance that suits the model's goal.
        pivot, level: a raw logit, and what becomes of it.
        offsets: what each class adds to the level.
    """

    threshold: float
    pivot: float = 0.0
    level: float = 0.0
    slope: float = 1.0
    offsets: dict[str, float] = field(default_factory=dict)

    def probabilities(self, scores: Reals, labels: Names) -> Doubles:
        names, which = np.unique(labels, return_inverse=True)
        offsets = np.array([self.offsets.get(name, 0.0) for name in names.tolist()])[which]
        logits = _bend(logit(scores) - self.pivot, self.slope, REACH) + self.level + offsets
        return logistic(logits.clip(max=_SURE) + np.log1p((logits - _SURE).clip(min=0)))

    def apply(self, found: Detections) -> Detections:
        """Best first. Within a class the order stays."""
        chances = self.probabilities(found.scores, found.labels)
        return found.replace(scores=chances).best_first()

    def raw_floor(self, threshold: float) -> float:
        """No raw score below this has a chance of `threshold`, whatever its class."""
        lowest = logit(threshold * (1 - _ROUNDING)).clip(max=_SURE)
        lowest = lowest - self.level - max([0, *self.offsets.values()])
        return float(logistic(_bend(lowest, 1 / self.slope, REACH * self.slope) + self.pivot))

    def header(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, header: dict[str, Any]) -> Self:
        return cls(**header)


def _bend(values: Doubles, slope: float, reach: float) -> Doubles:
    return values + (slope - 1) * np.clip(values, -reach, reach)
