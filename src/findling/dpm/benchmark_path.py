"""Detection as voc-release5 ran it for its published results, which differs from its `process`."""

from dataclasses import fields

import numpy as np

from findling.arrays import Pixels
from findling.core import boxes as geometry
from findling.core.logistic import logistic
from findling.core.nms import nms
from findling.dpm.detector import PartDetector
from findling.dpm.searching import Ranking

_MAX_FLOOR = float(logistic(-1.1))


class BenchmarkDetector(PartDetector):
    """A detector that also applies NMS to the windows, before their boxes are predicted."""

    @classmethod
    def of(cls, detector: PartDetector) -> "BenchmarkDetector":
        return cls(**{field.name: getattr(detector, field.name) for field in fields(detector)})

    @property
    def floor(self) -> float:
        """The lowest score that the original writes to a result file."""
        return min(self.threshold, _MAX_FLOOR)

    def search(self, picture: Pixels, floor: float) -> list[Ranking]:
        height, width, _ = picture.shape
        found, rankings = super().search(picture, floor), []
        for model, (scorer, nodes, parses) in zip(self.class_models, found, strict=True):
            windows = geometry.clip(scorer.boxes(parses.locations), width, height)
            rows = np.flatnonzero(geometry.areas(windows) > 0)
            rows = rows[nms(windows[rows], model.nms_iou, model.nms_ioa)]
            rankings.append(Ranking(scorer, nodes, parses[rows]))
        return rankings
