"""Marking what a model found in a picture against the picture's labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from findling.core.detections import Detections
from findling.data.dataset import Sample
from findling.metrics.match_table import MatchTable
from findling.metrics.precision import ApProtocol, GroundTruth, Matches, match_detections
from findling.metrics.uiuc import WindowRule

_NEAR_MISS = 0.2  # Of the threshold.


@dataclass(frozen=True, eq=False)
class ImageResult:
    """One marked picture.

    Attributes:
        found: the detections that pass the threshold or come near it, best first.
        rulings: for the AP of each class that has an object or a detection here.
        by_windows: the tally by the UIUC cars' rule, if that was asked for.
    """

    sample: Sample
    found: Detections
    matches: dict[str, Matches]
    match_table: MatchTable
    by_windows: MatchTable | None = None

    @classmethod
    def mark(
        cls,
        sample: Sample,
        found: Detections,
        classes: Sequence[str],
        protocol: ApProtocol,
        threshold: float,
        windows: WindowRule | None = None,
    ) -> Self:
        """`found` is the whole ranked list."""
        found = found.best_first()
        matches = {}
        for name in classes:
            true, own = sample.labels == name, found.labels == name
            if true.any() or own.any():
                truth = GroundTruth(sample.boxes[true], sample.difficult[true], sample.crowd[true])
                matches[name] = match_detections(
                    found.boxes[own], found.scores[own], truth, protocol
                )
        near = found.at_least(_NEAR_MISS * threshold)
        by_windows = windows.match_table(found, sample, classes) if windows else None
        return cls(sample, near, matches, MatchTable.of(found, sample, classes), by_windows)
