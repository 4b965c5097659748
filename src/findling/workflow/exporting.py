"""Writing a model in a form that runs without Findling."""

import os
from dataclasses import replace
from pathlib import Path

from findling.core.errors import FindlingError
from findling.core.outputs import check_writable
from findling.neural.detector import NetworkDetector
from findling.neural.export import write_onnx
from findling.workflow.model import Model


def export(model: Model, path: str | os.PathLike[str]) -> None:
    """Write a network as an ONNX file that records how to use it, and check it against `model`."""
    path = Path(path)
    if path.suffix.lower() != ".onnx":
        raise FindlingError(f"{path} is no name for an export. End it in .onnx.")
    if not isinstance(model.detector, NetworkDetector):
        raise FindlingError(
            f"Cannot write {path}: a {model.method} model is not a network, so it has no ONNX "
            "form. Run it with Findling, or train a network, as with --method ssd."
        )
    check_writable(path)
    notes = {"method": model.method, "reading": model.read.header()}
    write_onnx(model.detector, path, notes | _thresholds(model))


def _thresholds(model: Model) -> dict[str, object]:
    """The graph gives raw scores, so the thresholds are stated in those."""
    if (calibration := model.calibration) is None:
        return {"class_thresholds": [model.threshold] * len(model.classes), "calibration": None}
    levels = (calibration.level + calibration.offsets.get(name, 0.0) for name in model.classes)
    by_class = (replace(calibration, level=level, offsets={}) for level in levels)
    return {
        "threshold": calibration.raw_floor(model.threshold),
        "class_thresholds": [own.raw_floor(model.threshold) for own in by_class],
        "calibration": calibration.header(),
    }
