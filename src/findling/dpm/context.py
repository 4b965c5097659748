"""Context rescoring: a class's margins are shifted by which classes the picture seems to hold."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from findling.arrays import Doubles
from findling.core.detections import Detections
from findling.core.logistic import logistic, logit

_RAMP = 1.5
"""A class goes from absent to present as its best margin passes this near the threshold."""

_MAX_GAIN = 1.5  # The search must go this far below the threshold, which takes time.


def presence(found: Detections, classes: Sequence[str], pivot: float) -> Doubles:
    """Each class's presence, from -0.5 to 0.5, and then 1. `pivot` is the threshold's margin."""
    best = logit([found.scores[found.labels == name].max(initial=0) for name in classes])
    return np.append(np.clip((best - pivot) / (2 * _RAMP), -0.5, 0.5), 1)


@dataclass(frozen=True, eq=False)
class ContextRescorer:
    """A linear rescorer. `weights` is (classes, classes + 1): margin gained from `presence`."""

    classes: tuple[str, ...]
    pivot: float
    weights: Doubles

    def floor(self, threshold: float) -> float:
        """The lowest score that can be raised to `threshold`, or that affects other scores."""
        return float(logistic(np.minimum(logit(threshold) - _MAX_GAIN, self.pivot - _RAMP)))

    def rescore(self, found: Detections) -> Detections:
        shifts = self.weights @ presence(found, self.classes, self.pivot)
        class_ids = (found.labels[:, None] == np.array(self.classes)).argmax(axis=1)
        margins = logit(found.scores) + shifts.clip(max=_MAX_GAIN)[class_ids]
        return found.replace(scores=logistic(margins)).best_first()

    def header(self) -> dict[str, Any]:
        return {"classes": self.classes, "pivot": self.pivot, "weights": self.weights.tolist()}

    @classmethod
    def restore(cls, header: dict[str, Any]) -> Self:
        return cls(tuple(header["classes"]), header["pivot"], np.array(header["weights"]))
