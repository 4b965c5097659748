"""Searching one view for latent positives and hard negatives, for all classes at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from findling.core import boxes as geometry
from findling.core.arrays import Doubles, Floats, Ints
from findling.core.suppression import clashes, survivors
from findling.dpm.dynamic import Maps
from findling.dpm.parsing import DX, DY, LEVEL, NODE, find_places, scores_at
from findling.dpm.scoring import Parses, Scorer, batches
from findling.dpm.training.examples import Examples, gather
from findling.dpm.training.latent import best_placements
from findling.dpm.training.pupil import Pupil
from findling.dpm.training.views import View
from findling.features.hog import CHANNELS, mirror
from findling.features.pyramid import Pyramid

HARD = -1.002
FAIR_IOU = 0.5
_SAME_MISTAKE_IOU = 0.5
_ON_AN_OBJECT_IOU = 0.3


@dataclass(frozen=True)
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

    positives: bool
    negatives: int
    merged: bool
    distinct: bool
    more: int = 0
    iou_reward: float = 0.0
    least_iou: float = FAIR_IOU
    floor: float = HARD
    cropped: bool = False


class Miner:
    def __init__(self, pupils: Sequence[Pupil], pyramid: Pyramid, quest: Quest) -> None:
        self._pyramid, self._quest = pyramid, quest
        grammars = [pupil.mixture.grammar(pyramid.interval) for pupil in pupils]
        self._batches = [
            (Scorer([grammars[i] for i in batch], pyramid), [pupils[i] for i in batch])
            for batch in batches(grammars)
        ]

    def __reduce__(self) -> tuple[type["Miner"], tuple[list[Pupil], Pyramid, Quest]]:
        """A cluster's worker makes its own scorers, and has no use for the caches."""
        pupils = [replace(pupil, cache=()) for _, own in self._batches for pupil in own]
        return Miner, (pupils, self._pyramid, self._quest)

    def __call__(self, view: View) -> list[list[Examples]]:
        """Examples for each class and star."""
        view = view.cropped() if self._quest.cropped else view
        chains = [
            self._pyramid.chain(view.planes, first) for first in range(self._pyramid.interval)
        ]
        found = []
        for scorer, pupils in self._batches:
            hunts = [
                _Hunt(scorer, np.array(nodes), pupil, view, self._quest)
                for pupil, nodes in zip(pupils, scorer.network.components, strict=True)
            ]
            for chain, levels in enumerate(chains):
                idle = self._idle_octaves(scorer, view, chain, len(levels))
                first = chain + idle * self._pyramid.interval
                maps = scorer.score(levels[idle:], first)
                for hunt in hunts:
                    hunt.search(maps, first)
            found += [hunt.examples(chains) for hunt in hunts]
        return found

    def _idle_octaves(self, scorer: Scorer, view: View, chain: int, octaves: int) -> int:
        """A search for positives skips the octaves that serve only windows too small to fit."""
        if self._quest.negatives:
            return 0
        cells = self._pyramid.cell_sizes(chain + np.arange(1, octaves - 1) * self._pyramid.interval)
        widest = scorer.network.windows[scorer.goals, 2:].prod(axis=1).max()
        least = geometry.areas(view.boxes[view.clear]).min(initial=np.inf)
        return int((widest * cells**2 < self._quest.least_iou * least).sum())


class _Hunt:
    """The search of one view for one class, a chain at a time."""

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
        self._owners: list[Ints] = []
        self._merits: list[Doubles] = []

    def search(self, maps: Maps, first: int) -> None:
        network, pyramid = self._scorer.network, self._scorer.pyramid
        cell_sizes = pyramid.cell_sizes(first + np.arange(len(maps.shapes)) * pyramid.interval)
        padding = network.tables.pad_rows, network.tables.pad_cols
        places, merits = best_placements(
            *(maps, self._nodes, network.windows, cell_sizes, padding, self._size),
            *(self._view.boxes[self._lessons], self._allowed, self._quest.iou_reward),
        )
        placed = merits > -np.inf
        hard = find_places(maps, self._nodes, self._floor, self._quest.distinct)
        hard = hard[np.argsort(-scores_at(maps, hard), kind="stable")[: self._most]]
        self._parses.append(self._scorer.parse(maps, first, np.vstack([places[placed], hard])))
        self._owners += [self._lessons[placed], np.full(len(hard), -1)]
        self._merits.append(merits[placed])

    def examples(self, chains: Sequence[Sequence[Floats]]) -> list[Examples]:
        parses, owners = Parses.join(self._parses), np.concatenate(self._owners)
        windows = geometry.clip(self._scorer.boxes(parses.places), *self._size)
        rows = np.append(self._positives(owners, windows), self._negatives(parses, owners, windows))
        parses, owners, windows = parses[rows], owners[rows], windows[rows]
        stars, sides = np.divmod(
            np.searchsorted(self._nodes, parses.places[:, NODE]), self._pupil.mixture.sides
        )
        return [
            self._describe(star, chains, parses[own], owners[own], windows[own], sides[own] == 1)
            for star in range(len(self._pupil.mixture.stars))
            for own in [stars == star]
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
            rows = rows[survivors(windows[rows], _SAME_MISTAKE_IOU)]
        return rows[: self._quota]

    def _describe(
        self,
        index: int,
        chains: Sequence[Sequence[Floats]],
        parses: Parses,
        owners: Ints,
        windows: Floats,
        mirrored: Ints,
    ) -> Examples:
        mixture, view, interval = self._pupil.mixture, self._view, self._scorer.pyramid.interval
        star = mixture.stars[index]
        count, parts = len(owners), len(star.anchors)
        if count == 0:
            return Examples.none(star)
        leaves = parses.leaves[:, : 1 + parts]
        corners = self._scorer.corners(leaves)
        roots = np.empty((count, 1, star.rows, star.cols, CHANNELS), np.uint8)
        pieces = np.empty((count, parts, star.part_side, star.part_side, CHANNELS), np.uint8)
        for row, level in enumerate(parses.places[:, LEVEL].tolist()):
            octave, first = divmod(level, interval)
            gather(chains[first][octave], corners[row, :1], roots[row])
            gather(chains[first][octave - 1], corners[row, 1:], pieces[row])

        positive = owners >= 0
        boxes = np.concatenate(
            [np.stack([windows] * 2, axis=1), self._scorer.boxes(leaves)], axis=1
        )
        on_object = clashes(windows, view.boxes, _ON_AN_OBJECT_IOU)
        boxes[positive, 0] = view.boxes[owners[positive]]
        dy, dx = leaves[:, 1:, DY], leaves[:, 1:, DX] * (1 - 2 * mirrored[:, None])
        roots[mirrored], pieces[mirrored] = mirror(roots[mirrored]), mirror(pieces[mirrored])
        boxes[mirrored] = geometry.mirrored(boxes[mirrored])

        moves = -np.stack([dx * dx, dx, dy * dy, dy], axis=2).reshape(count, 4 * parts)
        size_terms = mixture.size_terms(parses.places[:, LEVEL] / interval)
        position = np.column_stack([np.full((count, 2), (view.key, 0)), parses.places[:, LEVEL:]])
        position[:, 1] = 0 if self._quest.merged else index
        keys = np.ravel_multi_index(position.T, (2**24, 2**5, 2**7, 2**12, 2**12), mode="wrap")
        keys[positive] = view.box_keys[owners[positive]]
        return Examples(
            np.hstack([roots.reshape(count, -1), pieces.reshape(count, -1)]),
            np.column_stack([moves, size_terms, np.ones(count)]).astype(np.float32),
            positive,
            ~on_object & (len(view.boxes) > 0),
            keys,
            view.folds(windows),
            boxes,
        )
