"""Matching one picture's detections to its ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from findling.core.detections import Detections
from findling.data.dataset import Sample
from findling.metrics.match_table import MatchTable
from findling.metrics.precision import ApMatches, ApProtocol, GroundTruth, match_detections
from findling.metrics.uiuc import WindowRule

_MIN_KEPT_SCORE = 0.2  # As a fraction of the threshold.


@dataclass(frozen=True, eq=False)
class ImageResult:
    """One picture's detections, matched to its labels.

    Attributes:
        found: the detections that pass the threshold or come near it, best first.
        matches: for the AP of each class that has an object or a detection here.
        by_windows: the match table by the UIUC cars' rule, if that was asked for.
    """

    sample: Sample
    found: Detections
    matches: dict[str, ApMatches]
    match_table: MatchTable
    by_windows: MatchTable | None = None

    @classmethod
    def of(
        cls,
        sample: Sample,
        found: Detections,
        classes: Sequence[str],
        protocol: ApProtocol,
        threshold: float,
        windows: WindowRule | None = None,
    ) -> Self:
        """The result of a picture, whose whole ranked list of detections is `found`."""
        found = found.best_first()
        matches = {}
        for name in classes:
            true, own = sample.labels == name, found.labels == name
            if true.any() or own.any():
                truth = GroundTruth(sample.boxes[true], sample.difficult[true], sample.crowd[true])
                matches[name] = match_detections(
                    found.boxes[own], found.scores[own], truth, protocol
                )
        near = found.at_least(_MIN_KEPT_SCORE * threshold)
        by_windows = windows.match_table(found, sample, classes) if windows else None
        return cls(sample, near, matches, MatchTable.of(found, sample, classes), by_windows)
