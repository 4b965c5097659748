"""Proposals and the network that rescores them, as one detector. Nothing here imports PyTorch."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from findling.arrays import Doubles, Flags, Floats, Pixels
from findling.core import boxes as geometry
from findling.core.bundles import bundle, unbundle
from findling.core.detections import Detections
from findling.core.detector import Detector
from findling.core.logistic import logistic, logit
from findling.core.modelfile import StateDict
from findling.core.nms import batched_nms, cross_class_nms, nms
from findling.neural.inference.detector import with_field_names, with_stored_keys
from findling.neural.inference.session import Runner
from findling.neural.udn.layout import Layout
from findling.neural.udn.window import Window
from findling.runtime.parallel.threads import parallel_map

if TYPE_CHECKING:
    from PIL.Image import Image

OUTPUTS = ("logits", "kinds", "boxes", "parts", "visibility", "costs")

_TOGETHER = 8  # Windows in one run of the graph.
_PROMISING = 0.1  # From this score up, a window earns a second look.
_SUREST = 12.0  # Of the logit of a proposal, whose score may be 0 or 1.
_ALIKE = 0.65  # The IoU at which one second look serves two boxes.


class Proposer(NamedTuple):
    """Any detector, with the name of the method that can restore it."""

    method: str
    detector: Detector

    def to_state_dict(self) -> StateDict:
        inner = self.detector.to_state_dict()
        return StateDict({"method": self.method, "detector": inner.header}, inner.arrays)


@dataclass(frozen=True, eq=False)
class Rescorer:
    """The graph takes windows. It gives their `OUTPUTS`, with boxes in pixels of the window.

    Attributes:
        floor: the least score of the proposer that makes a proposal.
        trust: the weight of that score's logit, beside the network's.
        refines: whether the network moves boxes. It then looks again at the promising ones.
        moves_parts, reasons: whether it has deformation, and visibility.
        most_iou, most_covered, rival_iou: as for the other networks.
    """

    proposer: Proposer
    runner: Runner
    layout: Layout
    classes: tuple[str, ...]
    floor: float
    trust: float
    refines: bool
    moves_parts: bool
    reasons: bool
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
        return self.proposer.detector.detect(picture, self.floor)

    def rescore(self, picture: Pixels, proposals: Detections) -> Detections:
        """The objects among the proposals, best first."""
        priors = self.trust * logit(proposals.scores).clip(-_SUREST, _SUREST)
        found = self.look(picture, proposals.boxes, priors)
        if self.refines:
            promising = (found.scores >= _PROMISING) & _have_area(found)
            again = np.flatnonzero(promising)[np.argsort(-found.scores[promising], kind="stable")]
            again = again[nms(found.boxes[again], _ALIKE)]
            closer = self.look(picture, found.boxes[again], priors[again])
            found = Detections.join([closer, found[~promising]])
        return self.suppress(found[_have_area(found)])

    def look(self, picture: Pixels, boxes: Floats, priors: Doubles) -> Detections:
        """What the network makes of each box, with `priors` added to its logits."""
        if not len(boxes):
            return Detections(parts=np.empty((0, len(self.layout.masks), 4)))
        window, (height, width, _) = self.layout.window, picture.shape

        def run(start: int) -> list[Floats]:
            windows = [window.cut(picture, box) for box in boxes[start : start + _TOGETHER]]
            return self.runner(np.stack(windows))[:-1]

        runs = parallel_map(run, range(0, len(boxes), _TOGETHER))
        logits, kinds, seen, parts, visibility = map(np.concatenate, zip(*runs, strict=True))
        return Detections(
            geometry.clip(window.to_picture(seen, boxes), width, height),
            logistic(logits + priors) * kinds.max(axis=1),
            np.array(self.classes)[kinds.argmax(axis=1)],
            window.to_picture(parts, boxes[:, None]),
            visibility if self.reasons else None,
        )

    def suppress(self, found: Detections) -> Detections:
        """One box an object, best first."""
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
            "network": StateDict(with_stored_keys(header), {"graph": graph}),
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
        fields: dict[str, Any] = with_field_names(network.header)
        fields["classes"] = tuple(fields["classes"])
        return cls(
            restore_proposer(members["proposer"]),
            Runner(network.arrays["graph"].tobytes()),
            Layout(window, layout.header["cell"], layout.arrays["masks"]),
            **fields,
        )

    def visualise(self) -> "Image":
        from findling.neural.udn.visualise import draw_rescorer

        proposer = self.proposer.method, self.proposer.detector.visualise()
        return draw_rescorer(self.runner, self.layout, self.moves_parts, self.reasons, *proposer)


def _have_area(found: Detections) -> Flags:
    """The network may move a box out of the picture."""
    return np.asarray((geometry.sizes(found.boxes) > 0).all(axis=1))
