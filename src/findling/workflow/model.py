"""A trained or imported model: any detector, with what it takes to store and use it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from findling.core import modelfile
from findling.core.detections import Detections, check_threshold
from findling.core.detector import Detector
from findling.core.errors import FindlingError, unknown_name
from findling.media.pictures import Picture, as_pixels
from findling.workflow.methods import find_method


@dataclass(frozen=True, eq=False)
class Model:
    """What `train` and `load` return.

    Attributes:
        settings: those that the model was trained with.
        trained_on: fingerprints of its training pictures, so that `evaluate` can spot them.
    """

    method: str
    detector: Detector = field(repr=False)
    settings: dict[str, Any] = field(default_factory=dict)
    trained_on: frozenset[str] = field(default=frozenset(), repr=False)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.detector.classes

    @property
    def threshold(self) -> float:
        return self.detector.threshold

    def detect(self, picture: Picture, threshold: float | None = None) -> Detections:
        """The objects in a path, a Pillow image or an RGB array, best first.

        `threshold` defaults to the model's own; 0 gives the whole ranked list.
        """
        check_threshold(threshold)
        if threshold is None:
            threshold = self.threshold
        return self.detector.detect(as_pixels(picture), threshold)

    def save(self, path: str | os.PathLike[str]) -> None:
        contents = self.detector.contents()
        header = {
            "method": self.method,
            "classes": self.classes,
            "threshold": self.threshold,
            "settings": self.settings,
            "trained_on": sorted(self.trained_on),
            "detector": contents.header,
        }
        modelfile.write(Path(path), "model", modelfile.Contents(header, contents.arrays))


def load(path: str | os.PathLike[str], /, **settings: object) -> Model:
    """Open a Findling model or a voc-release5 `.mat` model."""
    path = Path(path)
    if settings:
        raise unknown_name("detection setting", next(iter(settings)), ())
    if not path.is_file():
        raise FindlingError(f"There is no model file at {path}. Check the path, or train one.")
    try:
        with path.open("rb") as file:
            is_matlab = file.read(6) == b"MATLAB"
    except OSError as error:
        raise FindlingError(f"Cannot read the model {path}: {error.strerror}.") from error
    if is_matlab:
        from findling.dpm.matlab import read_matlab_model

        return Model("dpm", read_matlab_model(path))
    stored = modelfile.read(path, "model")
    header = stored.header
    contents = modelfile.Contents(header["detector"], stored.arrays)
    detector = find_method(header["method"]).restore(contents)
    return Model(header["method"], detector, header["settings"], frozenset(header["trained_on"]))
