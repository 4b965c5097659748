"""Applying the setting `cascade` to a model that is being opened."""

import logging
from pathlib import Path

from findling.core.detector import CascadeDetector, Detector
from findling.errors import FindlingError
from findling.workflow.model.calibration import Calibration

log = logging.getLogger(__name__)


def with_cascade(
    detector: Detector, calibration: Calibration | None, path: Path, on: bool
) -> CascadeDetector:
    """The detector with its cascade on or off. It warns if the cascade would save no time."""
    if not isinstance(detector, CascadeDetector):
        raise FindlingError(
            f"{path} is another kind of model, and only dpm has a cascade. Leave out the setting."
        )
    try:
        detector = detector.with_cascade(on)
    except FindlingError as error:
        raise FindlingError(f"{path}: {error}") from error
    if on and (reason := _why_idle(detector, calibration)):
        log.warning("%s: %s", path, reason)
    return detector


def _why_idle(detector: CascadeDetector, calibration: Calibration | None) -> str | None:
    if not detector.has_cascade:
        return "A class has no parts to prune, so the cascade is not used."
    own = (calibration or detector).threshold
    if detector.prunes_at(calibration.raw_floor(own) if calibration else own):
        return None
    enough = "a higher threshold"
    if detector.cascade_threshold and not calibration:  # Calibrated scores have another range.
        enough = f"a threshold such as {detector.cascade_threshold:.2f}"
    return f"The cascade saves time at {enough}, but none at the model's own {own:.2f}."
