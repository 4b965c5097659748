"""The path by which voc-release5 measured its published figures, which is not that of `process`."""

from dataclasses import fields

import numpy as np

from findling.arrays import Pixels
from findling.core import boxes as geometry
from findling.core.logistic import logistic
from findling.core.nms import nms
from findling.dpm.detector import PartDetector
from findling.dpm.searching import Ranking

_HIGHEST_FLOOR = float(logistic(-1.1))


class BenchmarkDetector(PartDetector):
    """Suppresses the windows as well, before their boxes are predicted."""

    @classmethod
    def of(cls, detector: PartDetector) -> "BenchmarkDetector":
        return cls(**{field.name: getattr(detector, field.name) for field in fields(detector)})

    @property
    def floor(self) -> float:
        """The lowest score that the original writes to a result file."""
        return min(self.threshold, _HIGHEST_FLOOR)

    def search(self, picture: Pixels, floor: float) -> list[Ranking]:
        height, width, _ = picture.shape
        rankings = []
        for kind, (scorer, nodes, parses) in zip(
            self.kinds, super().search(picture, floor), strict=True
        ):
            windows = geometry.clip(scorer.boxes(parses.places), width, height)
            rows = np.flatnonzero(geometry.areas(windows) > 0)
            rows = rows[nms(windows[rows], kind.nms_iou, kind.nms_ioa)]
            rankings.append(Ranking(scorer, nodes, parses[rows]))
        return rankings
