"""The APs of detections that a benchmark has made itself, in pictures of one class."""

from collections.abc import Sequence

from findling import Detections
from findling.data.dataset import Sample
from findling.metrics.precision import PROTOCOLS, Truth, average_precisions, judge


def precisions(found: Sequence[Detections], samples: Sequence[Sample]) -> tuple[float, float]:
    """AP50 and AP50:95, by COCO's rules as in `findling evaluate`."""
    protocol = PROTOCOLS["coco"]
    rulings = [
        judge(own.boxes, own.scores, Truth(sample.boxes, sample.difficult, sample.crowd), protocol)
        for own, sample in zip(found, samples, strict=True)
    ]
    by_overlap = average_precisions(rulings, protocol)
    return float(by_overlap[0]), float(by_overlap.mean())
