"""An Implicit Shape Model of one or more classes, from picture to boxes and masks."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from PIL import Image

from findling.arrays import Floats, Pixels, Reals
from findling.core import boxes as geometry
from findling.core.detections import Detections
from findling.core.logistic import logistic
from findling.core.modelfile import StateDict
from findling.core.nms import cross_class_nms, nms
from findling.ism import mdl
from findling.ism.codebook import Codebook, FeatureExtractor, KeypointMatches
from findling.ism.hypotheses import Hypotheses
from findling.ism.modes import densities
from findling.ism.segmentation import segment
from findling.ism.verifier import HogWindow, ImagePyramid, Verifier
from findling.ism.voting import Bandwidth, Occurrences, Votes, cast_votes
from findling.runtime.parallel.blas import one_blas_thread
from findling.runtime.parallel.threads import parallel_map

_TILE = 900  # Pixels a side, once zoomed.
_MIN_LOOKS = 8
_MARGIN_SLOPE, _MARGIN_LEVEL = 5.0, 1.5  # From the verifier's margin to a logit.
_HOPELESS = -1.4  # A margin.
_SAVINGS_SLOPE, _FAIR_SAVINGS = 4.0, 0.6  # A logit is 0 at this share of the usual strength.
_HEAT_STRIDE = 2


@dataclass(frozen=True, eq=False)
class Kind:
    """The model of one class. Sizes are in pixels of the zoomed picture.

    Attributes:
        sizes: the least and the greatest that votes may be for.
        room: the area of picture for which one more mode of the votes is looked at.
        strength: of the votes for a true object, as a rule.
        weakest: the strength below which a mode is not looked at.
        most_iou: the overlap beyond which two boxes are one object, whatever their masks.
    """

    name: str
    seen: Occurrences
    sizes: tuple[float, float]
    bandwidth: Bandwidth
    room: float
    nms_iou: float
    verifier: Verifier | None
    strength: float = 1.0
    weakest: float = 0.0

    def votes(self, parts: KeypointMatches, shape: tuple[int, ...]) -> Votes:
        return cast_votes(parts, self.seen, self.sizes, shape, self.bandwidth)

    def propose(self, parts: KeypointMatches, shape: tuple[int, ...]) -> Hypotheses:
        count = _MIN_LOOKS + round(shape[0] * shape[1] / self.room)
        return Hypotheses.strongest(parts, self.seen, self.votes(parts, shape), count, self.weakest)

    def detect(self, parts: KeypointMatches, picture: Pixels, radius: float) -> Detections:
        found = self.propose(parts, picture.shape)
        boxes, rows = found.boxes, np.arange(len(found.modes))
        if self.verifier:
            copies = ImagePyramid(picture)
            boxes = self.verifier.refine(copies, boxes)
            margins = self.verifier.margins(self.verifier.inputs(copies, boxes, found.evidence))
            rows = np.argsort(-margins, kind="stable")[: np.count_nonzero(margins > _HOPELESS)]
        rows = rows[nms(boxes[rows], self.nms_iou)]
        segments = segment(found, rows, boxes[rows], radius)
        masks = segments.masks(self.usual_outline)
        saved = mdl.savings(segments.foreground, masks, self.strength)
        if self.verifier:
            logits = _MARGIN_SLOPE * margins[rows] + _MARGIN_LEVEL
        else:
            shares = saved.sum(axis=(1, 2)) / (_FAIR_SAVINGS * self.strength)
            logits = _SAVINGS_SLOPE * np.log(shares.clip(min=1e-6))
        logits = mdl.select(boxes[rows], masks, saved, logits, _SAVINGS_SLOPE)
        labels = np.full(len(rows), self.name)
        return Detections(boxes[rows], logistic(logits), labels, masks=masks)[logits > -np.inf]

    def heat(self, parts: KeypointMatches, shape: tuple[int, ...]) -> Floats:
        """The densest votes at any size, against those for a true object."""
        votes, (height, width) = self.votes(parts, shape), shape[:2]
        size = math.ceil(width / _HEAT_STRIDE), math.ceil(height / _HEAT_STRIDE)
        density, heat = densities(votes), np.zeros(size[::-1], np.float32)
        for (first, rows, cols), step in zip(votes.layers, votes.widths.tolist(), strict=True):
            layer = Image.fromarray(density[first : first + rows * cols].reshape(rows, cols))
            smooth = layer.resize(
                size, Image.Resampling.BICUBIC, (0, 0, width / step, height / step)
            )
            np.maximum(heat, np.asarray(smooth), out=heat)
        return np.square(heat / np.float32(self.strength)).clip(max=1)

    @cached_property
    def usual_outline(self) -> Reals:
        outline: Reals = self.seen.outlines.mean(axis=0, dtype=np.float32)
        return outline


@dataclass(frozen=True, eq=False)
class ShapeDetector:
    """It sees pictures at a `zoom`. Two classes' boxes beyond `cross_class_iou` are one object."""

    codebook: Codebook
    kinds: tuple[Kind, ...]
    zoom: float
    cross_class_iou: float
    threshold: float = 0.4

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(kind.name for kind in self.kinds)

    @property
    def tile(self) -> int:
        return round(_TILE / self.zoom)

    @property
    def rescales(self) -> bool:
        return False

    @one_blas_thread
    def detect(self, picture: Pixels, threshold: float) -> Detections:
        view, radius = zoomed(picture, self.zoom), self.codebook.describer.radius
        parts = self.codebook.match_picture(view)
        groups = parallel_map(lambda kind: kind.detect(parts, view, radius), self.kinds)
        found = Detections.join(list(groups)).best_first()
        if len(self.kinds) > 1:
            found = cross_class_nms(found, self.cross_class_iou, self.threshold)
        found, (height, width, _) = found.at_least(threshold), picture.shape
        boxes = geometry.resized(found.boxes, view.shape[1::-1], (width, height))
        found = found.replace(boxes=boxes)
        boxes = geometry.clip(found.boxes, width, height)
        visible = np.flatnonzero((geometry.sizes(boxes) > 0).all(axis=1))
        return found[visible].reframed(boxes[visible])

    @one_blas_thread
    def heat(self, picture: Pixels) -> Floats:
        """Where each class's votes fall."""
        view = zoomed(picture, self.zoom)
        parts = self.codebook.match_picture(view)
        return np.array([kind.heat(parts, view.shape) for kind in self.kinds])

    def to_state_dict(self) -> StateDict:
        book = self.codebook
        arrays: dict[str, Any] = {"axes": book.axes, "centres": book.centres, "looks": book.patches}
        kinds = []
        for index, kind in enumerate(self.kinds):
            columns = kind.seen._asdict()
            if kind.verifier:
                columns |= {"moves": kind.verifier.deltas, "verifier": kind.verifier.weights}
            arrays |= {f"{index}.{name}": column for name, column in columns.items()}
            kinds.append(
                {
                    "name": kind.name,
                    "sizes": kind.sizes,
                    "bandwidth": kind.bandwidth._asdict(),
                    "room": kind.room,
                    "strength": kind.strength,
                    "weakest": kind.weakest,
                    "most_iou": kind.nms_iou,
                    "window": kind.verifier and asdict(kind.verifier.window),
                }
            )
        header = {
            "describer": asdict(book.describer),
            "reach": book.max_distance,
            "most_matches": book.max_matches,
            "kinds": kinds,
            "zoom": self.zoom,
            "rival_iou": self.cross_class_iou,
            "threshold": self.threshold,
        }
        return StateDict(header, arrays)

    @classmethod
    def restore(cls, contents: StateDict) -> Self:
        header, arrays = contents.header, contents.arrays
        codebook = Codebook(
            FeatureExtractor(**header["describer"]),
            arrays["axes"],
            arrays["centres"],
            arrays["looks"],
            header["reach"],
            header["most_matches"],
        )
        kinds = tuple(_kind(kind, contents, index) for index, kind in enumerate(header["kinds"]))
        return cls(codebook, kinds, header["zoom"], header["rival_iou"], header["threshold"])

    def visualise(self) -> Image.Image:
        from findling.ism.visualise import draw_model

        verified = {kind.name for kind in self.kinds if kind.verifier}
        return draw_model(self.codebook, {kind.name: kind.seen for kind in self.kinds}, verified)


def zoomed(picture: Pixels, zoom: float) -> Pixels:
    width, height = (max(round(side * zoom), 1) for side in picture.shape[1::-1])
    if (height, width) == picture.shape[:2]:
        return picture
    method = Image.Resampling.BOX if zoom < 1 else Image.Resampling.BICUBIC
    return np.array(Image.fromarray(picture).resize((width, height), method))


def _kind(stored: dict[str, Any], contents: StateDict, index: int) -> Kind:
    def array(name: str) -> Any:
        return contents.arrays[f"{index}.{name}"]

    window = stored["window"]
    return Kind(
        stored["name"],
        Occurrences(*map(array, Occurrences._fields)),
        tuple(stored["sizes"]),
        Bandwidth(**stored["bandwidth"]),
        stored["room"],
        stored["most_iou"],
        window and Verifier(HogWindow(**window), array("moves"), array("verifier")),
        stored["strength"],
        stored["weakest"],
    )
