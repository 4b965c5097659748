"""One class's search of one view: from score maps to latent positives and hard negatives."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from findling.arrays import Bytes, Doubles, Flags, Floats, Ints
from findling.core import boxes as geometry
from findling.core.nms import nms, overlaps_any
from findling.dpm.dynamic import Maps
from findling.dpm.parsing import DX, DY, LEVEL, NODE, find_locations, scores_at
from findling.dpm.scoring import Parses, Scorer
from findling.dpm.training.images import View
from findling.dpm.training.mining.latent import best_placements
from findling.dpm.training.mixture import Star
from findling.dpm.training.state import Pupil
from findling.dpm.training.svm.cache import Examples, gather
from findling.features.hog import CHANNELS, mirror

HARD = -1.002
_SAME_MISTAKE_IOU = 0.5
_ON_AN_OBJECT_IOU = 0.3
_KEY_FIELDS = (2**24, 2**5, 2**7, 2**12, 2**12)  # A negative's view, star, level, row and column.


@dataclass(frozen=True, kw_only=True)
class Quest:
    """What to look for.

    Attributes:
        negatives: the most to take for a class from one view, and `more` for each of its boxes.
        merged: whether a box may go to any star, or only to that of its aspect group.
        distinct: whether negatives are only the peaks that suppression would leave.
        iou_reward: what a perfect fit to the true box adds to the score of a latent positive.
        least_iou: a box that no window fits so well gives no positive.
        floor: negatives score above it.
        cropped: whether only the surroundings of the boxes are searched.
    """

    positives: bool = False
    negatives: int = 0
    more: int = 0
    merged: bool = True
    distinct: bool = False
    iou_reward: float = 0.0
    least_iou: float = 0.5
    floor: float = HARD
    cropped: bool = False


class Hunt:
    """Give `search` the maps of each chain in turn, and then ask for the `examples`."""

    def __init__(self, scorer: Scorer, nodes: Ints, pupil: Pupil, view: View, quest: Quest) -> None:
        self._scorer, self._nodes, self._pupil, self._view = scorer, nodes, pupil, view
        self._quest = quest
        self._size = view.planes.shape[2], view.planes.shape[1]
        self._lessons = pupil.lessons(view)[: None if quest.positives else 0]
        mines = quest.negatives and pupil.mines(view.labels) and pupil.accepts(view.mirrored)
        self._floor = quest.floor if mines else np.inf
        self._quota = quest.negatives + quest.more * len(self._lessons)
        # Windows on true objects score highest, and are thrown out only later.
        self._most = self._quota * (20 if quest.distinct else 2) + 50 * len(view.boxes)
        stars = np.arange(len(nodes)) // pupil.mixture.sides
        self._allowed = quest.merged | (pupil.groups[view.box_keys[self._lessons], None] == stars)
        self._parses: list[Parses] = []
        self._owners: list[Ints] = []  # The true box of each parse, or -1 for a negative.
        self._merits: list[Doubles] = []

    def search(self, maps: Maps, first: int) -> None:
        network, pyramid = self._scorer.graph, self._scorer.pyramid
        cell_sizes = pyramid.cell_sizes(pyramid.chain_levels(first, len(maps.shapes)))
        padding = network.tables.pad_rows, network.tables.pad_cols
        places, merits = best_placements(
            *(maps, self._nodes, network.windows, cell_sizes, padding, self._size),
            *(self._view.boxes[self._lessons], self._allowed, self._quest.iou_reward),
        )
        placed = merits > -np.inf
        hard = find_locations(maps, self._nodes, self._floor, self._quest.distinct)
        hard = hard[np.argsort(-scores_at(maps, hard), kind="stable")[: self._most]]
        self._parses.append(self._scorer.parse(maps, first, np.vstack([places[placed], hard])))
        self._owners += [self._lessons[placed], np.full(len(hard), -1)]
        self._merits.append(merits[placed])

    def examples(self, chains: Sequence[Sequence[Floats]]) -> list[Examples]:
        parses, owners = Parses.join(self._parses), np.concatenate(self._owners)
        windows = geometry.clip(self._scorer.boxes(parses.locations), *self._size)
        rows = np.append(self._positives(owners, windows), self._negatives(parses, owners, windows))
        parses, owners, windows = parses[rows], owners[rows], windows[rows]
        mixture, components = self._pupil.mixture, parses.locations[:, NODE]
        stars, sides = np.divmod(np.searchsorted(self._nodes, components), mixture.sides)
        by_star = (stars == index for index in range(len(mixture.stars)))
        return [
            self._describe(index, chains, parses[own], owners[own], windows[own], sides[own] == 1)
            for index, own in enumerate(by_star)
        ]

    def _positives(self, owners: Ints, windows: Floats) -> Ints:
        rows = np.flatnonzero(owners >= 0)[np.argsort(-np.concatenate(self._merits), kind="stable")]
        rows = rows[np.unique(owners[rows], return_index=True)[1]]
        overlaps = geometry.iou(windows[rows], self._view.boxes[owners[rows]]).diagonal()
        return rows[overlaps >= self._quest.least_iou]

    def _negatives(self, parses: Parses, owners: Ints, windows: Floats) -> Ints:
        rows = np.flatnonzero(owners < 0)
        rows = rows[np.argsort(-parses.scores[rows], kind="stable")]
        rows = rows[: self._most]
        rows = rows[self._pupil.misses(self._view, windows[rows])]
        if self._quest.distinct:
            rows = rows[nms(windows[rows], _SAME_MISTAKE_IOU)]
        return rows[: self._quota]

    def _describe(
        self,
        index: int,
        chains: Sequence[Sequence[Floats]],
        parses: Parses,
        owners: Ints,
        windows: Floats,
        mirrored: Flags,
    ) -> Examples:
        mixture, view, interval = self._pupil.mixture, self._view, self._scorer.pyramid.interval
        star = mixture.stars[index]
        count, parts = len(owners), len(star.anchors)
        if count == 0:
            return Examples.none(star)
        leaves, positive = parses.leaves[:, : 1 + parts], owners >= 0
        boxes = np.hstack([np.stack([windows] * 2, axis=1), self._scorer.boxes(leaves)])
        boxes[positive, 0] = view.boxes[owners[positive]]
        boxes[mirrored] = geometry.mirrored(boxes[mirrored])

        dy, dx = leaves[:, 1:, DY], leaves[:, 1:, DX] * (1 - 2 * mirrored[:, None])
        moves = -np.stack([dx * dx, dx, dy * dy, dy], axis=2).reshape(count, 4 * parts)
        size_terms = mixture.size_terms(parses.locations[:, LEVEL] / interval)

        source = view.key, 0 if self._quest.merged else index
        position = np.column_stack([np.full((count, 2), source), parses.locations[:, LEVEL:]])
        keys = np.ravel_multi_index(position.T, _KEY_FIELDS, mode="wrap")
        keys[positive] = view.box_keys[owners[positive]]
        return Examples(
            cells=self._cells(star, chains, leaves, mirrored),
            extras=np.column_stack([moves, size_terms, np.ones(count)]).astype(np.float32),
            positive=positive,
            doubtful=~overlaps_any(windows, view.boxes, _ON_AN_OBJECT_IOU) & (len(view.boxes) > 0),
            keys=keys,
            folds=view.folds(windows),
            boxes=boxes,
        )

    def _cells(
        self, star: Star, chains: Sequence[Sequence[Floats]], leaves: Ints, mirrored: Flags
    ) -> Bytes:
        """The features under the root and the parts, as the unmirrored star would see them."""
        count, side, corners = len(leaves), star.part_side, self._scorer.corners(leaves)
        roots = np.empty((count, 1, star.rows, star.cols, CHANNELS), np.uint8)
        parts = np.empty((count, len(star.anchors), side, side, CHANNELS), np.uint8)
        for row, level in enumerate(leaves[:, 0, LEVEL].tolist()):
            octave, first = divmod(level, self._scorer.pyramid.interval)
            gather(chains[first][octave], corners[row, :1], roots[row])
            gather(chains[first][octave - 1], corners[row, 1:], parts[row])
        roots[mirrored], parts[mirrored] = mirror(roots[mirrored]), mirror(parts[mirrored])
        return np.hstack([roots.reshape(count, -1), parts.reshape(count, -1)])
