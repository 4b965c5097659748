"""A network as a detector: fit the picture, run the graph, and keep one box an object."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from findling.arrays import Floats, Pixels
from findling.core import boxes as geometry
from findling.core.detections import Detections
from findling.core.modelfile import StateDict
from findling.core.nms import batched_nms, cross_class_nms
from findling.neural.inference.preprocess import Fitting
from findling.neural.inference.session import Runner

if TYPE_CHECKING:
    from PIL.Image import Image

LOWEST_SCORE = 0.001
"""A network scores every box for every class. Below this they are not candidates."""

# The keys that model files and ONNX exports have for these fields.
STORED_NMS_KEYS = {"nms_iou": "most_iou", "nms_ioa": "most_covered", "cross_class_iou": "rival_iou"}
_TILE_INPUT = 1000  # Pixels of the input a side, where a network takes any size.


@dataclass(frozen=True, eq=False)
class NetworkDetector:
    """Its graph gives `boxes` (N, 4), in pixels of the input, and `scores` (N, classes).

    Attributes:
        most_iou, most_covered: the overlaps that suppression allows within a class.
        rival_iou: the overlap beyond which boxes of different classes are one object.
    """

    classes: tuple[str, ...]
    runner: Runner
    fitting: Fitting
    threshold: float
    nms_iou: float = 0.45
    nms_ioa: float = 1.0
    cross_class_iou: float = 1.0

    export_formats: ClassVar = (".onnx",)

    @property
    def tile(self) -> int:
        side = max(self.fitting.size) if self.rescales else _TILE_INPUT
        return round(side / self.fitting.zoom)

    @property
    def rescales(self) -> bool:
        return self.fitting.mode != "zoom"

    def detect(self, picture: Pixels, threshold: float) -> Detections:
        height, width, _ = picture.shape
        found = self.interpret(self.runner(self.fitting.prepare(picture)), threshold)
        boxes = self.fitting.to_picture(found.boxes, width, height)
        found = Detections(geometry.clip(boxes, width, height), found.scores, found.labels)
        if self.cross_class_iou < 1 and len(self.classes) > 1:
            found = cross_class_nms(found, self.cross_class_iou, self.threshold)
        visible = np.flatnonzero((geometry.sizes(found.boxes) > 0).all(axis=1))
        return found[visible].at_least(threshold)

    def interpret(self, outputs: list[Floats], threshold: float) -> Detections:
        """The objects in the graph's outputs, best first, in pixels of the input."""
        boxes, scores = outputs
        passed = np.flatnonzero(scores >= np.float32(max(threshold, LOWEST_SCORE)))
        rows, kinds = np.divmod(passed, scores.shape[1])  # Many times as fast as `nonzero`.
        sound = np.isfinite(boxes[rows]).all(axis=1)
        order = np.flatnonzero(sound)[np.argsort(-scores[rows, kinds][sound], kind="stable")]
        rows, kinds = rows[order], kinds[order]
        kept = batched_nms(boxes[rows], kinds, self.nms_iou, self.nms_ioa)
        rows, kinds = rows[kept], kinds[kept]
        labels = np.array(self.classes)[kinds]
        return Detections(boxes[rows], scores[rows, kinds].clip(max=1), labels)

    def header(self) -> dict[str, Any]:
        """All but the runner, as plain values."""
        header = {name: value for name, value in vars(self).items() if name != "runner"}
        return with_stored_keys(header) | {"fitting": asdict(self.fitting)}

    @classmethod
    def around(cls, runner: Runner, header: dict[str, Any]) -> Self:
        header = with_field_names(_with_tuples(header))
        header["fitting"] = Fitting(**_with_tuples(header["fitting"]))
        return cls(runner=runner, **header)

    def to_state_dict(self) -> StateDict:
        return StateDict(self.header(), {"graph": np.frombuffer(self.runner.graph, np.uint8)})

    @classmethod
    def restore(cls, contents: StateDict) -> Self:
        return cls.around(Runner(contents.arrays["graph"].tobytes()), contents.header)

    def visualise(self) -> "Image":
        from findling.neural.inference.visualise import draw_network

        return draw_network(self.runner, self.fitting, self.classes)


def with_stored_keys(fields: dict[str, Any]) -> dict[str, Any]:
    """A detector's fields under the keys that its file has for them."""
    return {STORED_NMS_KEYS.get(name, name): value for name, value in fields.items()}


def with_field_names(header: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `with_stored_keys`."""
    names = {key: name for name, key in STORED_NMS_KEYS.items()}
    return {names.get(key, key): value for key, value in header.items()}


def _with_tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {
        key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
    }
