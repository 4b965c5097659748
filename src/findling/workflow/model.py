"""A trained or imported model: any detector, with what it takes to store and use it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from findling.core import modelfile
from findling.core.arrays import Floats
from findling.core.detections import Detections, check_threshold
from findling.core.detector import Detector, HeatDetector
from findling.core.errors import FindlingError, unknown_name
from findling.media.pictures import Picture
from findling.media.reader import PictureReader
from findling.workflow.methods import find_method

if TYPE_CHECKING:
    from findling.workflow.calibration import Calibration
    from findling.workflow.verdict import Verdict

_DARKNET_SUFFIXES = (".cfg", ".weights")


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` and `load` return.

    Attributes:
        settings: those that the model was trained with.
        trained_on: fingerprints of its training pictures, so that `evaluate` can spot them.
        calibration: turns the detector's scores into chances, and holds the threshold.
        verdict: how far training found that the model can be trusted.
        read: gives the pixels that the detector sees of a picture.
    """

    method: str
    detector: Detector = field(repr=False)
    settings: dict[str, Any] = field(default_factory=dict)
    trained_on: frozenset[str] = field(default=frozenset(), repr=False)
    calibration: "Calibration | None" = field(default=None, repr=False)
    verdict: "Verdict | None" = field(default=None, repr=False)
    read: PictureReader = field(default_factory=PictureReader, repr=False)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.detector.classes

    @property
    def threshold(self) -> float:
        return (self.calibration or self.detector).threshold

    def detect(self, picture: Picture, threshold: float | None = None) -> Detections:
        """The objects in a path, a Pillow image or an RGB array, best first.

        `threshold` defaults to the model's own; 0 gives the whole ranked list.
        """
        check_threshold(threshold)
        if threshold is None:
            threshold = self.threshold
        if self.calibration is None:
            return self.detector.detect(self.read(picture), threshold)
        raw = self.detector.detect(self.read(picture), self.calibration.raw_floor(threshold))
        return self.calibration.apply(raw).at_least(threshold)

    def heat(self, picture: Picture) -> Floats:
        """(classes, rows, cols) from 0 to 1: where each class is, on a grid over the picture."""
        if not isinstance(self.detector, HeatDetector):
            raise FindlingError(
                f"A {self.method} model has no heat maps. Train one with --method heatmap."
            )
        return self.detector.heat(self.read(picture))

    def save(self, path: str | os.PathLike[str]) -> None:
        contents = self.detector.contents()
        extras = {"calibration": self.calibration, "verdict": self.verdict, "read": self.read}
        header = {
            "method": self.method,
            "classes": self.classes,
            "threshold": self.threshold,
            "settings": self.settings,
            "trained_on": sorted(self.trained_on),
            "detector": contents.header,
            **{name: extra.header() for name, extra in extras.items() if extra is not None},
        }
        modelfile.write(Path(path), "model", modelfile.Contents(header, contents.arrays))


def load(path: str | os.PathLike[str], /, **settings: object) -> Model:
    """Open a Findling model, a voc-release5 `.mat` model, or a Darknet `.cfg` or `.weights`."""
    path = Path(path)
    if not path.is_file():
        raise FindlingError(f"There is no model file at {path}. Check the path, or train one.")
    if path.suffix.lower() in _DARKNET_SUFFIXES:
        from findling.neural.darknet.loading import load_darknet

        return Model("darknet", load_darknet(path, settings))
    if settings:
        raise unknown_name("detection setting", next(iter(settings)), ())
    try:
        with path.open("rb") as file:
            is_matlab = file.read(6) == b"MATLAB"
    except OSError as error:
        raise FindlingError(f"Cannot read the model {path}: {error.strerror}.") from error
    if is_matlab:
        from findling.dpm.matlab import read_matlab_model

        return Model("dpm", read_matlab_model(path))
    return _restore(modelfile.read(path, "model"))


def _restore(stored: modelfile.Contents) -> Model:
    header = stored.header
    extras: dict[str, Any] = {}
    if "calibration" in header:
        from findling.workflow.calibration import Calibration

        extras["calibration"] = Calibration.restore(header["calibration"])
    if "verdict" in header:
        from findling.workflow.verdict import Verdict

        extras["verdict"] = Verdict.restore(header["verdict"])
    if "read" in header:
        extras["read"] = PictureReader.restore(header["read"])
    contents = modelfile.Contents(header["detector"], stored.arrays)
    detector = find_method(header["method"]).restore(contents)
    trained_on = frozenset(header["trained_on"])
    return Model(header["method"], detector, header["settings"], trained_on, **extras)
