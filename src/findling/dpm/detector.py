"""A deformable part model of one or more classes, from picture to final boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from findling.core import boxes as geometry
from findling.core.arrays import Floats, Pixels
from findling.core.chances import logistic
from findling.core.detections import Detections
from findling.core.errors import FindlingError
from findling.core.modelfile import Contents
from findling.core.suppression import demote_rivals, survivors
from findling.dpm.box_prediction import predict_boxes
from findling.dpm.grammar import Grammar
from findling.dpm.parsing import NODE, find_places
from findling.dpm.scoring import Parses, Scorer, batches
from findling.features.pyramid import Pyramid
from findling.features.resample import to_planes
from findling.runtime.threads import parallel_map

if TYPE_CHECKING:
    from PIL.Image import Image

# Margins beyond this have no float32 score of their own. Models use them to forbid placements.
_EXTREME_MARGIN = 80.0
_MOST_CELLS = 12.5e6  # Of the finest level. Each takes about 600 bytes.
_TILE_CELLS = 400


@dataclass(frozen=True, eq=False)
class Kind:
    """The model of one class.

    Attributes:
        box_weights: for each component, if boxes are predicted from the filters' places.
        most_iou, most_covered: the overlaps that suppression allows.
    """

    name: str
    grammar: Grammar
    box_weights: tuple[Floats, ...] = ()
    most_iou: float = 1.0
    most_covered: float = 0.5


@dataclass(frozen=True, eq=False)
class PartDetector:
    """Scores are the logistic function of the grammars' margins.

    Attributes:
        peaks_only: whether only local maxima of a component are candidates. The original takes
            the best component at every position.
        rival_iou: the overlap beyond which boxes of different classes are one object.
    """

    kinds: tuple[Kind, ...]
    pyramid: Pyramid
    threshold: float
    peaks_only: bool = False
    rival_iou: float = 1.0

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(kind.name for kind in self.kinds)

    @property
    def tile(self) -> int:
        return round(_TILE_CELLS * self._finest_cell)

    @property
    def rescales(self) -> bool:
        return False

    def detect(self, picture: Pixels, threshold: float) -> Detections:
        height, width, _ = picture.shape
        most_pixels = _MOST_CELLS * self._finest_cell**2
        if width * height > most_pixels:
            raise FindlingError(
                f"The picture has {width} x {height} pixels, and this model searches at most "
                f"{most_pixels / 1e6:.0f} million at once. Cut the picture into pieces."
            )
        # A little lower, so that the float32 score alone decides at the threshold.
        searches = self.search(picture, _margin(threshold - 1e-6))
        found = Detections.join(
            [
                _finish(kind, *search, width, height)
                for kind, search in zip(self.kinds, searches, strict=True)
            ]
        ).best_first()
        if len(self.kinds) > 1:
            found = demote_rivals(found, self.rival_iou, self.threshold)
        return found.at_least(threshold)

    def search(self, picture: Pixels, floor: float) -> list[tuple[Scorer, list[int], Parses]]:
        """For each class: its scorer, its component nodes, and its parses above a margin."""
        planes = to_planes(picture)
        scorers = self._scorers

        def search_chain(first: int) -> list[Parses]:
            levels = self.pyramid.chain(planes, first)
            return [self._search_levels(scorer, levels, first, floor) for scorer in scorers]

        chains = list(parallel_map(search_chain, range(self.pyramid.interval)))
        searches = []
        for scorer, *groups in zip(scorers, *chains, strict=True):
            parses = Parses.join(groups)
            for nodes in scorer.network.components:
                own = np.flatnonzero(np.isin(parses.places[:, NODE], nodes))
                best_first = own[np.argsort(-parses.scores[own], kind="stable")]
                searches.append((scorer, nodes, parses[best_first]))
        return searches

    def contents(self) -> Contents:
        from findling.dpm.storage import pack

        return pack(self)

    def portrait(self) -> "Image":
        from findling.dpm.portrait import draw_model

        return draw_model({kind.name: kind.grammar for kind in self.kinds})

    @property
    def _finest_cell(self) -> float:
        return float(self.pyramid.cell_sizes(np.array(0)))

    @cached_property
    def _scorers(self) -> list[Scorer]:
        grammars = [kind.grammar for kind in self.kinds]
        return [
            Scorer([grammars[index] for index in batch], self.pyramid, choose=not self.peaks_only)
            for batch in batches(grammars)
        ]

    def _search_levels(
        self, scorer: Scorer, levels: Sequence[Floats], first: int, floor: float
    ) -> Parses:
        maps = scorer.score(levels, first)
        return scorer.parse(maps, first, find_places(maps, scorer.goals, floor, self.peaks_only))


def _margin(score: float) -> float:
    return max(math.log(score / (1 - score)), -_EXTREME_MARGIN) if score > 0 else -_EXTREME_MARGIN


def _finish(
    kind: Kind, scorer: Scorer, nodes: list[int], parses: Parses, width: int, height: int
) -> Detections:
    """Clip, predict, clip and suppress, as the original's `process` does."""
    boxes = geometry.clip(scorer.boxes(parses.places), width, height)
    visible = (geometry.sizes(boxes) > 0).all(axis=1)
    for node, weights in zip(nodes, kind.box_weights, strict=False):
        rows = np.flatnonzero(visible & (parses.places[:, NODE] == node))
        filters = scorer.boxes(parses.leaves[rows, : len(weights) // 2])
        boxes[rows] = geometry.clip(predict_boxes(boxes[rows], filters, weights), width, height)
    rows = np.flatnonzero(visible & (geometry.sizes(boxes) > 0).all(axis=1))
    rows = rows[survivors(boxes[rows], kind.most_iou, kind.most_covered)]
    scores, parts = logistic(parses.scores[rows]), scorer.boxes(parses.leaves[rows])
    return Detections(boxes[rows], scores, np.full(len(rows), kind.name), parts)
