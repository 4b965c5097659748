"""A deformable part model of one or more classes, from picture to final boxes."""

import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from findling.arrays import Floats, Pixels
from findling.core import boxes as geometry
from findling.core.detections import Detections
from findling.core.logistic import logistic
from findling.core.modelfile import StateDict
from findling.core.nms import cross_class_nms, nms
from findling.dpm.box_prediction import predict_boxes
from findling.dpm.cascade.projection import PcaProjection
from findling.dpm.cascade.thresholds import Cascade, PruningThresholds, are_stars, have_parts
from findling.dpm.context import ContextRescorer
from findling.dpm.grammar import Anchor, Deformation, Grammar, Rule, Structure
from findling.dpm.parsing import NODE
from findling.dpm.searching import Ranking, Searcher
from findling.errors import FindlingError
from findling.features.pyramid import Pyramid
from findling.features.resample import to_planes
from findling.runtime.allocator import keep_freed_memory

if TYPE_CHECKING:
    from PIL.Image import Image

# Margins beyond this have no float32 score of their own. Models use them to forbid placements.
EXTREME_MARGIN = 80.0
_MAX_CELLS = 12.5e6  # Of the finest level. Each takes about 600 bytes.
_TILE_CELLS = 400
_BOXES_AT_ONCE = 2**14
_PRUNING_KEYS = ("sketch", "order", "stages")  # In model files.


@dataclass(frozen=True, eq=False)
class ClassModel:
    """The model of one class.

    Attributes:
        box_weights: for each component, if boxes are predicted from the filters' locations.
        nms_iou, nms_ioa: the overlaps that NMS allows.
    """

    name: str
    grammar: Grammar
    box_weights: tuple[Floats, ...] = ()
    nms_iou: float = 1.0
    nms_ioa: float = 0.5


@dataclass(frozen=True, eq=False)
class PartDetector:
    """A DPM of one or more classes. Its scores are the logistic function of the margins.

    Attributes:
        peaks_only: whether only local maxima of a component are candidates. The original takes
            the best component at every position.
        cross_class_iou: the overlap beyond which boxes of different classes are one object.
        cascade: without one, or below its lowest margin, the search is exact.
        context: rescores each class by the others in the picture.
    """

    class_models: tuple[ClassModel, ...]
    pyramid: Pyramid
    threshold: float
    peaks_only: bool = False
    cross_class_iou: float = 1.0
    cascade: Cascade | None = None
    context: ContextRescorer | None = None

    export_formats: ClassVar = (".xml", ".mat")
    min_tracking_threshold: ClassVar = 0.38  # voc-release5's own thresholds lie in the clutter.

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(model.name for model in self.class_models)

    @property
    def grammars(self) -> list[Grammar]:
        return [model.grammar for model in self.class_models]

    @property
    def tile(self) -> int:
        return round(_TILE_CELLS * self.pyramid.finest_cell)

    @property
    def rescales(self) -> bool:
        return False

    def detect(self, picture: Pixels, threshold: float) -> Detections:
        height, width, _ = picture.shape
        max_pixels = _MAX_CELLS * self.pyramid.finest_cell**2
        if width * height > max_pixels:
            raise FindlingError(
                f"The picture has {width} x {height} pixels, and this model searches at most "
                f"{max_pixels / 1e6:.0f} million at once. Cut the picture into tiles."
            )
        rankings = self.search(picture, self._cutoff(threshold))
        pairs = zip(self.class_models, rankings, strict=True)
        found = Detections.join([_finish(*pair, width, height) for pair in pairs]).best_first()
        if len(self.class_models) > 1:
            found = cross_class_nms(found, self.cross_class_iou, self.threshold)
        return (self.context.rescore(found) if self.context else found).at_least(threshold)

    def search(self, picture: Pixels, floor: float) -> list[Ranking]:
        """Each class's parses above a margin."""
        keep_freed_memory()
        return self.searcher.search(to_planes(picture), floor)

    @property
    def has_cascade(self) -> bool:
        return self.cascade is not None

    @property
    def cascade_threshold(self) -> float | None:
        return float(logistic(self.cascade.highest)) if self.cascade and not self.context else None

    def prunes_at(self, threshold: float) -> bool:
        return self.cascade is not None and self._cutoff(threshold) >= self.cascade.lowest

    def with_cascade(self, on: bool) -> "PartDetector":
        """Turn pruning on or off. A cascade that was not learned is derived from the filters."""
        from findling.dpm.cascade.derivation import derive_cascade

        if not on:
            return replace(self, cascade=None)
        if not are_stars(self.grammars):
            raise FindlingError(
                "The cascade needs a star model, with one root and its parts to each component, "
                "and this is a grammar model. Leave out the setting cascade."
            )
        if self.cascade or not have_parts(self.grammars):
            return self
        return replace(self, cascade=derive_cascade(self.grammars))

    def to_state_dict(self) -> StateDict:
        arrays: dict[str, Any] = {}
        models = []
        for index, model in enumerate(self.class_models):
            grammar = model.grammar
            arrays |= {f"{index}.filter.{n}": weights for n, weights in enumerate(grammar.filters)}
            arrays |= {f"{index}.box.{n}": weights for n, weights in enumerate(model.box_weights)}
            models.append(
                {
                    "name": model.name,
                    "most_iou": model.nms_iou,
                    "most_covered": model.nms_ioa,
                    "filters": len(grammar.filters),
                    "box_weights": len(model.box_weights),
                    "rules": [[asdict(rule) for rule in rules] for rules in grammar.rules],
                    "components": [asdict(rule) for rule in grammar.components],
                    "padding": grammar.padding,
                }
            )
        header = {
            "kinds": models,
            "pyramid": asdict(self.pyramid),
            "threshold": self.threshold,
            "peaks_only": self.peaks_only,
            "rival_iou": self.cross_class_iou,
        }
        if self.context:
            header["context"] = self.context.header()
        if cascade := self.cascade:
            header["cascade"] = {"lowest": cascade.lowest, "highest": cascade.highest}
            arrays |= _named("lens", PcaProjection._fields, cascade.pca)
            for index, pruning in enumerate(cascade.pruning):
                for n, tests in enumerate(pruning):
                    arrays |= _named(f"{index}.gate.{n}", _PRUNING_KEYS, tests)
        return StateDict(header, arrays)

    @classmethod
    def restore(cls, contents: StateDict) -> Self:
        header, arrays = contents.header, contents.arrays
        models = []
        for index, stored in enumerate(header["kinds"]):
            grammar = Grammar(
                tuple(arrays[f"{index}.filter.{n}"] for n in range(stored["filters"])),
                tuple(tuple(map(_rule, rules)) for rules in stored["rules"]),
                tuple(map(_structure, stored["components"])),
                tuple(stored["padding"]),
            )
            box_weights = tuple(arrays[f"{index}.box.{n}"] for n in range(stored["box_weights"]))
            overlaps = stored["most_iou"], stored["most_covered"]
            models.append(ClassModel(stored["name"], grammar, box_weights, *overlaps))
        return cls(
            tuple(models),
            Pyramid(**header["pyramid"]),
            header["threshold"],
            header["peaks_only"],
            header["rival_iou"],
            cascade=_cascade(contents, models) if "cascade" in header else None,
            context=ContextRescorer.restore(header["context"]) if "context" in header else None,
        )

    def visualise(self) -> "Image":
        from findling.dpm.visualise import draw_model

        return draw_model({model.name: model.grammar for model in self.class_models})

    def _cutoff(self, threshold: float) -> float:
        return search_floor(self.context.floor(threshold) if self.context else threshold)

    @cached_property
    def searcher(self) -> Searcher:
        return Searcher(self.grammars, self.pyramid, self.peaks_only, self.cascade)


def search_floor(threshold: float) -> float:
    """The margin of a score, and a little less, so that the float32 score alone decides there."""
    score = threshold - 1e-6
    return max(math.log(score / (1 - score)), -EXTREME_MARGIN) if score > 0 else -EXTREME_MARGIN


def _finish(model: ClassModel, ranking: Ranking, width: int, height: int) -> Detections:
    """Clip, predict, clip and suppress, as the original's `process` does."""
    scorer, nodes, parses = ranking
    boxes = geometry.clip(scorer.boxes(parses.locations), width, height)
    visible = (geometry.sizes(boxes) > 0).all(axis=1)
    for node, weights in zip(nodes, model.box_weights, strict=False):
        own = np.flatnonzero(visible & (parses.locations[:, NODE] == node))
        for rows in np.split(own, range(_BOXES_AT_ONCE, len(own), _BOXES_AT_ONCE)):
            filters = scorer.boxes(parses.leaves[rows, : len(weights) // 2])
            boxes[rows] = geometry.clip(predict_boxes(boxes[rows], filters, weights), width, height)
    rows = np.flatnonzero(visible & (geometry.sizes(boxes) > 0).all(axis=1))
    rows = rows[nms(boxes[rows], model.nms_iou, model.nms_ioa)]
    scores, parts = logistic(parses.scores[rows]), scorer.boxes(parses.leaves[rows])
    return Detections(boxes[rows], scores, np.full(len(rows), model.name), parts)


def _named(
    prefix: str, keys: tuple[str, ...], arrays: PcaProjection | PruningThresholds
) -> dict[str, Any]:
    return {f"{prefix}.{name}": array for name, array in zip(keys, arrays, strict=True)}


def _cascade(contents: StateDict, models: list[ClassModel]) -> Cascade:
    def arrays(prefix: str, names: tuple[str, ...]) -> list[Any]:
        return [contents.arrays[f"{prefix}.{name}"] for name in names]

    pruning = tuple(
        tuple(
            PruningThresholds(*arrays(f"{index}.gate.{n}", _PRUNING_KEYS))
            for n in range(len(model.grammar.components))
        )
        for index, model in enumerate(models)
    )
    return Cascade(
        PcaProjection(*arrays("lens", PcaProjection._fields)), pruning, **contents.header["cascade"]
    )


def _rule(stored: dict[str, Any]) -> Rule:
    if "children" in stored:
        return _structure(stored)
    return Deformation(stored["child"], tuple(stored["cost"]), tuple(stored["bias"]))


def _structure(stored: dict[str, Any]) -> Structure:
    children = tuple(Anchor(*child) for child in stored["children"])
    return Structure(children, tuple(stored["bias"]), tuple(stored["window"]))
