"""Proposals and the network that rescores them, as one detector. Nothing here imports PyTorch."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from findling.arrays import Doubles, Flags, Floats, Pixels
from findling.core import boxes as geometry
from findling.core.bundles import bundle, unbundle
from findling.core.detections import Detections
from findling.core.detector import Detector
from findling.core.logistic import logistic, logit
from findling.core.modelfile import StateDict
from findling.core.nms import batched_nms, cross_class_nms, nms
from findling.neural.inference.detector import STORED_NMS_KEYS, rename_keys
from findling.neural.inference.session import OnnxRunner
from findling.neural.udn.layout import PartLayout
from findling.neural.udn.window import Window
from findling.runtime.parallel.threads import parallel_map

if TYPE_CHECKING:
    from PIL.Image import Image

OUTPUTS = ("logits", "kinds", "boxes", "parts", "visibility", "costs")

_STORED_KEYS = STORED_NMS_KEYS | {
    "min_proposal_score": "floor",
    "proposal_weight": "trust",
    "deformable": "moves_parts",
    "has_visibility": "reasons",
}

_BATCH = 8  # Windows in one run of the graph.
_MAX_LOGIT = 12.0  # A proposal's score may be 0 or 1.
_SECOND_PASS_SCORE, _SECOND_PASS_NMS_IOU = 0.1, 0.65


class Proposer(NamedTuple):
    """Any detector, with the name of the method that can restore it."""

    method: str
    detector: Detector

    def to_state_dict(self) -> StateDict:
        inner = self.detector.to_state_dict()
        return StateDict({"method": self.method, "detector": inner.header}, inner.arrays)


@dataclass(frozen=True, eq=False)
class Rescorer:
    """A detector whose graph takes windows, and gives their `OUTPUTS` in pixels of the window.

    Attributes:
        proposal_weight: that of the proposal's logit, which is added to the network's.
        refines: whether the network regresses boxes. The best then get a second pass.
    """

    proposer: Proposer
    runner: OnnxRunner
    layout: PartLayout
    classes: tuple[str, ...]
    min_proposal_score: float
    proposal_weight: float
    refines: bool
    deformable: bool
    has_visibility: bool
    nms_iou: float
    nms_ioa: float
    cross_class_iou: float
    threshold: float = 0.5

    @property
    def tile(self) -> int:
        return self.proposer.detector.tile

    @property
    def rescales(self) -> bool:
        return self.proposer.detector.rescales

    def detect(self, picture: Pixels, threshold: float) -> Detections:
        return self.rescore(picture, self.propose(picture)).at_least(threshold)

    def propose(self, picture: Pixels) -> Detections:
        return self.proposer.detector.detect(picture, self.min_proposal_score)

    def rescore(self, picture: Pixels, proposals: Detections) -> Detections:
        """The objects among the proposals, best first."""
        priors = self.proposal_weight * logit(proposals.scores).clip(-_MAX_LOGIT, _MAX_LOGIT)
        found = self.score_windows(picture, proposals.boxes, priors)
        if self.refines:
            promising = (found.scores >= _SECOND_PASS_SCORE) & _have_area(found)
            again = np.flatnonzero(promising)[np.argsort(-found.scores[promising], kind="stable")]
            again = again[nms(found.boxes[again], _SECOND_PASS_NMS_IOU)]
            second_pass = self.score_windows(picture, found.boxes[again], priors[again])
            found = Detections.join([second_pass, found[~promising]])
        return self._nms(found[_have_area(found)])

    def score_windows(self, picture: Pixels, boxes: Floats, priors: Doubles) -> Detections:
        """The network's detection in the window of each box, with `priors` added to its logit."""
        if not len(boxes):
            return Detections(parts=np.empty((0, len(self.layout.masks), 4)))
        window, (height, width, _) = self.layout.window, picture.shape

        def run(start: int) -> list[Floats]:
            windows = [window.cut(picture, box) for box in boxes[start : start + _BATCH]]
            return self.runner(np.stack(windows))[:-1]

        runs = parallel_map(run, range(0, len(boxes), _BATCH))
        logits, classes, refined, parts, visibility = map(np.concatenate, zip(*runs, strict=True))
        return Detections(
            geometry.clip(window.to_picture(refined, boxes), width, height),
            logistic(logits + priors) * classes.max(axis=1),
            np.array(self.classes)[classes.argmax(axis=1)],
            window.to_picture(parts, boxes[:, None]),
            visibility if self.has_visibility else None,
        )

    def _nms(self, found: Detections) -> Detections:
        """The detections after NMS, best first."""
        found = found.best_first()
        _, classes = np.unique(found.labels, return_inverse=True)
        kept = batched_nms(found.boxes, classes, self.nms_iou, self.nms_ioa)
        return cross_class_nms(found[kept], self.cross_class_iou, self.threshold)

    def to_state_dict(self) -> StateDict:
        header = {k: v for k, v in vars(self).items() if k not in ("proposer", "runner", "layout")}
        graph = np.frombuffer(self.runner.graph, np.uint8)
        layout = asdict(self.layout.window) | {"cell": self.layout.cell}
        members = {
            "proposer": self.proposer.to_state_dict(),
            "network": StateDict(rename_keys(header, _STORED_KEYS), {"graph": graph}),
            "layout": StateDict(layout, {"masks": self.layout.masks}),
        }
        return bundle(members)

    @classmethod
    def restore(
        cls, contents: StateDict, restore_proposer: Callable[[StateDict], Proposer]
    ) -> Self:
        members = unbundle(contents)
        network, layout = members["network"], members["layout"]
        window = Window(tuple(layout.header["size"]), tuple(layout.header["margin"]))
        fields = rename_keys(network.header, _STORED_KEYS, invert=True)
        fields["classes"] = tuple(fields["classes"])
        return cls(
            restore_proposer(members["proposer"]),
            OnnxRunner(network.arrays["graph"].tobytes()),
            PartLayout(window, layout.header["cell"], layout.arrays["masks"]),
            **fields,
        )

    def visualise(self) -> "Image":
        from findling.neural.udn.visualise import draw_rescorer

        proposer = self.proposer.method, self.proposer.detector.visualise()
        return draw_rescorer(
            self.runner, self.layout, self.deformable, self.has_visibility, *proposer
        )


def _have_area(found: Detections) -> Flags:
    """Which boxes the network has not moved out of the picture."""
    return np.asarray((geometry.sizes(found.boxes) > 0).all(axis=1))
