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
_MIN_MODES = 8
_MARGIN_SLOPE, _MARGIN_INTERCEPT = 5.0, 1.5  # From the verifier's margin to a logit.
_MIN_MARGIN = -1.4
_SAVINGS_SLOPE = 4.0
_NEUTRAL_SAVINGS = 0.6  # A logit is 0 at this fraction of the typical strength.
_HEAT_STRIDE = 2
_OCCURRENCE_KEYS = ("starts", "offsets", "weights", "owners", "outlines")  # In model files.


@dataclass(frozen=True, eq=False)
class VotingModel:
    """The model of one class. Sizes are in pixels of the zoomed picture.

    Attributes:
        sizes: the least and the greatest that votes may be for.
        area_per_mode: the area of picture for which one more mode of the votes is verified.
        typical_strength: of the votes for a true object.
        min_strength: that of the weakest mode to verify.
        nms_iou: the overlap beyond which two boxes are one object, whatever their masks.
    """

    name: str
    occurrences: Occurrences
    sizes: tuple[float, float]
    bandwidth: Bandwidth
    area_per_mode: float
    nms_iou: float
    verifier: Verifier | None
    typical_strength: float = 1.0
    min_strength: float = 0.0

    def votes(self, matches: KeypointMatches, shape: tuple[int, ...]) -> Votes:
        return cast_votes(matches, self.occurrences, self.sizes, shape, self.bandwidth)

    def propose(self, matches: KeypointMatches, shape: tuple[int, ...]) -> Hypotheses:
        """The strongest modes of the votes in a picture of this shape."""
        count = _MIN_MODES + round(shape[0] * shape[1] / self.area_per_mode)
        votes = self.votes(matches, shape)
        return Hypotheses.strongest(matches, self.occurrences, votes, count, self.min_strength)

    def detect(self, matches: KeypointMatches, picture: Pixels, radius: float) -> Detections:
        """The hypotheses that pass the verifier, NMS and MDL, with their masks."""
        found = self.propose(matches, picture.shape)
        boxes, rows = found.boxes, np.arange(len(found.modes))
        if self.verifier:
            pyramid = ImagePyramid(picture)
            boxes = self.verifier.refine(pyramid, boxes)
            margins = self.verifier.margins(self.verifier.inputs(pyramid, boxes, found.evidence))
            rows = np.argsort(-margins, kind="stable")[: np.count_nonzero(margins > _MIN_MARGIN)]
        rows = rows[nms(boxes[rows], self.nms_iou)]
        segments = segment(found, rows, boxes[rows], radius)
        masks = segments.masks(self.mean_mask)
        saved = mdl.savings(segments.foreground, masks, self.typical_strength)
        if self.verifier:
            logits = _MARGIN_SLOPE * margins[rows] + _MARGIN_INTERCEPT
        else:
            fractions = saved.sum(axis=(1, 2)) / (_NEUTRAL_SAVINGS * self.typical_strength)
            logits = _SAVINGS_SLOPE * np.log(fractions.clip(min=1e-6))
        logits = mdl.select(boxes[rows], masks, saved, logits, _SAVINGS_SLOPE)
        labels = np.full(len(rows), self.name)
        return Detections(boxes[rows], logistic(logits), labels, masks=masks)[logits > -np.inf]

    def heat(self, matches: KeypointMatches, shape: tuple[int, ...]) -> Floats:
        """The densest votes at any size, against those for a true object."""
        votes, (height, width) = self.votes(matches, shape), shape[:2]
        size = math.ceil(width / _HEAT_STRIDE), math.ceil(height / _HEAT_STRIDE)
        density, heat = densities(votes), np.zeros(size[::-1], np.float32)
        for (first, rows, cols), step in zip(votes.layers, votes.widths.tolist(), strict=True):
            layer = Image.fromarray(density[first : first + rows * cols].reshape(rows, cols))
            smooth = layer.resize(
                size, Image.Resampling.BICUBIC, (0, 0, width / step, height / step)
            )
            np.maximum(heat, np.asarray(smooth), out=heat)
        return np.square(heat / np.float32(self.typical_strength)).clip(max=1)

    @cached_property
    def mean_mask(self) -> Reals:
        mean: Reals = self.occurrences.masks.mean(axis=0, dtype=np.float32)
        return mean


@dataclass(frozen=True, eq=False)
class ShapeDetector:
    """An ISM of one or more classes, which share a codebook and see pictures at one `zoom`."""

    codebook: Codebook
    class_models: tuple[VotingModel, ...]
    zoom: float
    cross_class_iou: float
    threshold: float = 0.4

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(model.name for model in self.class_models)

    @property
    def tile(self) -> int:
        return round(_TILE / self.zoom)

    @property
    def rescales(self) -> bool:
        return False

    @one_blas_thread
    def detect(self, picture: Pixels, threshold: float) -> Detections:
        pixels, radius = zoomed(picture, self.zoom), self.codebook.extractor.radius
        matches = self.codebook.match_picture(pixels)
        groups = parallel_map(lambda own: own.detect(matches, pixels, radius), self.class_models)
        found = Detections.join(list(groups)).best_first()
        if len(self.class_models) > 1:
            found = cross_class_nms(found, self.cross_class_iou, self.threshold)
        found, (height, width, _) = found.at_least(threshold), picture.shape
        boxes = geometry.resized(found.boxes, pixels.shape[1::-1], (width, height))
        found = found.replace(boxes=boxes)
        boxes = geometry.clip(found.boxes, width, height)
        visible = np.flatnonzero((geometry.sizes(boxes) > 0).all(axis=1))
        return found[visible].reframed(boxes[visible])

    @one_blas_thread
    def heat(self, picture: Pixels) -> Floats:
        """Where each class's votes fall."""
        pixels = zoomed(picture, self.zoom)
        matches = self.codebook.match_picture(pixels)
        return np.array([model.heat(matches, pixels.shape) for model in self.class_models])

    def to_state_dict(self) -> StateDict:
        book = self.codebook
        arrays: dict[str, Any] = {"axes": book.axes, "centres": book.centres, "looks": book.patches}
        class_models = []
        for index, model in enumerate(self.class_models):
            columns = dict(zip(_OCCURRENCE_KEYS, model.occurrences, strict=True))
            if model.verifier:
                columns |= {"moves": model.verifier.deltas, "verifier": model.verifier.weights}
            arrays |= {f"{index}.{name}": column for name, column in columns.items()}
            class_models.append(
                {
                    "name": model.name,
                    "sizes": model.sizes,
                    "bandwidth": model.bandwidth._asdict(),
                    "room": model.area_per_mode,
                    "strength": model.typical_strength,
                    "weakest": model.min_strength,
                    "most_iou": model.nms_iou,
                    "window": model.verifier and asdict(model.verifier.window),
                }
            )
        header = {
            "describer": asdict(book.extractor),
            "reach": book.max_distance,
            "most_matches": book.max_matches,
            "kinds": class_models,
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
        models = tuple(_model(stored, contents, at) for at, stored in enumerate(header["kinds"]))
        return cls(codebook, models, header["zoom"], header["rival_iou"], header["threshold"])

    def visualise(self) -> Image.Image:
        from findling.ism.visualise import draw_model

        occurrences = {model.name: model.occurrences for model in self.class_models}
        verified = {model.name for model in self.class_models if model.verifier}
        return draw_model(self.codebook, occurrences, verified)


def zoomed(picture: Pixels, zoom: float) -> Pixels:
    width, height = (max(round(side * zoom), 1) for side in picture.shape[1::-1])
    if (height, width) == picture.shape[:2]:
        return picture
    method = Image.Resampling.BOX if zoom < 1 else Image.Resampling.BICUBIC
    return np.array(Image.fromarray(picture).resize((width, height), method))


def _model(stored: dict[str, Any], contents: StateDict, index: int) -> VotingModel:
    def array(name: str) -> Any:
        return contents.arrays[f"{index}.{name}"]

    window = stored["window"]
    return VotingModel(
        stored["name"],
        Occurrences(*map(array, _OCCURRENCE_KEYS)),
        tuple(stored["sizes"]),
        Bandwidth(**stored["bandwidth"]),
        stored["room"],
        stored["most_iou"],
        window and Verifier(HogWindow(**window), array("moves"), array("verifier")),
        stored["strength"],
        stored["weakest"],
    )
