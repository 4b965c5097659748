"""Measuring a detector's time for a picture, and resizing its input to meet a limit."""

import math
import timeit

import numpy as np

from findling.arrays import Pixels
from findling.core import boxes as geometry
from findling.data.dataset import Dataset
from findling.errors import FindlingError
from findling.media.pictures.reader import PictureReader
from findling.neural.inference.detector import NetworkDetector
from findling.neural.training.input_scale import usable_boxes
from findling.runtime.parallel.threads import spreading_over

_TIMED_RUNS = 3
_MARGIN = 0.9  # Of the limit. Other pictures have more objects, and the machine has other work.
_MIN_SIDE, _MIN_SHRINK = 32, 0.96


class LatencyLimit:
    """A limit of so many `milliseconds` of one core, for a typical training picture."""

    def __init__(self, milliseconds: float, data: Dataset, read: PictureReader) -> None:
        self.milliseconds, self._target = milliseconds, _MARGIN * milliseconds
        self._picture = _typical_picture(data, read)
        self._largest_object = float(geometry.sizes(usable_boxes(data)[0]).max())

    def measure(self, detector: NetworkDetector) -> float:
        """The milliseconds from pixels to boxes. One tile stands for all of a large picture."""
        side = max(self._picture.shape) if detector.rescales else detector.tile
        tile = self._picture[:side, :side].copy()
        with spreading_over(1):
            runs = timeit.repeat(
                lambda: detector.detect(tile, detector.threshold), number=1, repeat=_TIMED_RUNS
            )
        # Tiles overlap by about the largest object.
        overlap = min(self._largest_object, side / 2)
        tiles = np.clip((np.array(self._picture.shape[:2]) - overlap) / (side - overlap), 1, None)
        return float(1000 * min(runs) * tiles.prod())

    def spare(self, detector: NetworkDetector) -> float:
        """The milliseconds that are left over. They are negative if it is too slow."""
        return self._target - self.measure(detector)

    def input_size(self, detector: NetworkDetector) -> int | None:
        """The detector's input size, or a smaller one that meets the limit, if there is any."""
        side = detector.transform.size[0]
        while (taken := self.measure(detector.resized(side))) > self._target:
            # The time goes with the input's area.
            side = int(side * min(math.sqrt(self._target / taken), _MIN_SHRINK))
            if side < _MIN_SIDE:
                return None
        return side


def _typical_picture(data: Dataset, read: PictureReader) -> Pixels:
    """A picture of the median size and, among those, with the median number of objects."""
    samples = sorted(data, key=lambda sample: (sample.width * sample.height, len(sample.boxes)))
    for sample in samples[len(samples) // 2 :]:
        try:
            return read(sample.path)
        except FindlingError:  # The augmenter reports it.
            continue
    return read(samples[0].path)
