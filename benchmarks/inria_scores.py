"""The APs of detections that a benchmark has made itself, in pictures of one class."""

from collections.abc import Sequence

from findling import Detections
from findling.data.dataset import Sample
from findling.metrics.precision import PROTOCOLS, GroundTruth, average_precisions, match_detections


def precisions(found: Sequence[Detections], samples: Sequence[Sample]) -> tuple[float, float]:
    """AP50 and AP50:95, by COCO's rules as in `findling evaluate`."""
    protocol = PROTOCOLS["coco"]
    rulings = [
        match_detections(
            own.boxes,
            own.scores,
            GroundTruth(sample.boxes, sample.difficult, sample.crowd),
            protocol,
        )
        for own, sample in zip(found, samples, strict=True)
    ]
    by_overlap = average_precisions(rulings, protocol)
    return float(by_overlap[0]), float(by_overlap.mean())
