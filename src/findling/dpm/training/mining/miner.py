"""Mining an image for the latent positives and hard negatives of all classes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from findling.arrays import Bytes, Doubles, Flags, Floats, Ints
from findling.core import boxes as geometry
from findling.core.boxes import areas
from findling.core.nms import nms, overlaps_any
from findling.dpm.dynamic import Maps
from findling.dpm.parsing import DX, DY, LEVEL, NODE, find_locations, scores_at
from findling.dpm.scoring import Parses, Scorer, batches
from findling.dpm.training.class_state import Classes, ClassState
from findling.dpm.training.images import AugmentedImage
from findling.dpm.training.mining.latent import best_placements
from findling.dpm.training.mixture import Star
from findling.dpm.training.svm.cache import FeatureCache, MinedExamples, gather
from findling.features.hog import CHANNELS, mirror
from findling.features.pyramid import Pyramid

HARD_MARGIN = -1.002
_NMS_IOU = 0.5
_ON_AN_OBJECT_IOU = 0.3
_KEY_FIELDS = (2**24, 2**5, 2**7, 2**12, 2**12)  # A negative's image, star, level, row and column.

_Chains = Sequence[Sequence[Floats]]


@dataclass(frozen=True, kw_only=True)
class MiningOptions:
    """What to mine.

    Attributes:
        interval: the levels an octave of the pyramid.
        negatives, negatives_per_box: the most to take for a class from one image.
        merged: whether a box may go to any star, or only to that of its aspect group.
        distinct: whether negatives are only the peaks that NMS would leave.
        iou_reward: what a perfect fit to the true box adds to the score of a latent positive.
        min_iou: a box that no window fits so well gives no positive.
        min_margin: negatives score above it.
        cropped: whether only the surroundings of the boxes are searched.
    """

    interval: int
    positives: bool = False
    negatives: int = 0
    negatives_per_box: int = 0
    merged: bool = True
    distinct: bool = False
    iou_reward: float = 0.0
    min_iou: float = 0.5
    min_margin: float = HARD_MARGIN
    cropped: bool = False


class ClassMiner:
    """Mines one image for one class. `search` takes each chain in turn, before `examples`."""

    def __init__(
        self,
        scorer: Scorer,
        nodes: Ints,
        state: ClassState,
        image: AugmentedImage,
        options: MiningOptions,
    ) -> None:
        self._scorer, self._nodes, self._state, self._image = scorer, nodes, state, image
        self._options = options
        self._size = image.planes.shape[2], image.planes.shape[1]
        self._targets = state.positive_indices(image)[: None if options.positives else 0]
        mines = options.negatives and state.mines(image.labels) and state.accepts(image.mirrored)
        self._min_margin = options.min_margin if mines else np.inf
        self._quota = options.negatives + options.negatives_per_box * len(self._targets)
        # Windows on true objects score highest, and are thrown out only later.
        self._max_candidates = self._quota * (20 if options.distinct else 2) + 50 * len(image.boxes)
        stars = np.arange(len(nodes)) // state.mixture.sides
        groups = state.groups[image.box_keys[self._targets], None]
        self._allowed = options.merged | (groups == stars)
        self._parses: list[Parses] = []
        self._box_ids: list[Ints] = []  # The true box of each parse, or -1 for a negative.
        self._merits: list[Doubles] = []

    def search(self, maps: Maps, first: int) -> None:
        """Collect candidates from the score maps of the chain that starts at level `first`."""
        graph, pyramid = self._scorer.graph, self._scorer.pyramid
        cell_sizes = pyramid.cell_sizes(pyramid.chain_levels(first, len(maps.shapes)))
        padding = graph.tables.pad_rows, graph.tables.pad_cols
        locations, merits = best_placements(
            *(maps, self._nodes, graph.windows, cell_sizes, padding, self._size),
            *(self._image.boxes[self._targets], self._allowed, self._options.iou_reward),
        )
        placed = merits > -np.inf
        hard = find_locations(maps, self._nodes, self._min_margin, self._options.distinct)
        hard = hard[np.argsort(-scores_at(maps, hard), kind="stable")[: self._max_candidates]]
        self._parses.append(self._scorer.parse(maps, first, np.vstack([locations[placed], hard])))
        self._box_ids += [self._targets[placed], np.full(len(hard), -1)]
        self._merits.append(merits[placed])

    def examples(self, chains: _Chains) -> list[FeatureCache]:
        """For each star, the best of the candidates with their features."""
        parses, box_ids = Parses.join(self._parses), np.concatenate(self._box_ids)
        windows = geometry.clip(self._scorer.boxes(parses.locations), *self._size)
        negatives = self._negatives(parses, box_ids, windows)
        rows = np.append(self._positives(box_ids, windows), negatives)
        parses, box_ids, windows = parses[rows], box_ids[rows], windows[rows]
        mixture, components = self._state.mixture, parses.locations[:, NODE]
        stars, sides = np.divmod(np.searchsorted(self._nodes, components), mixture.sides)
        by_star = (stars == index for index in range(len(mixture.stars)))
        return [
            self._describe(index, chains, parses[own], box_ids[own], windows[own], sides[own] == 1)
            for index, own in enumerate(by_star)
        ]

    def _positives(self, box_ids: Ints, windows: Floats) -> Ints:
        best_first = np.argsort(-np.concatenate(self._merits), kind="stable")
        rows = np.flatnonzero(box_ids >= 0)[best_first]
        rows = rows[np.unique(box_ids[rows], return_index=True)[1]]
        overlaps = geometry.iou(windows[rows], self._image.boxes[box_ids[rows]]).diagonal()
        return rows[overlaps >= self._options.min_iou]

    def _negatives(self, parses: Parses, box_ids: Ints, windows: Floats) -> Ints:
        rows = np.flatnonzero(box_ids < 0)
        rows = rows[np.argsort(-parses.scores[rows], kind="stable")]
        rows = rows[: self._max_candidates]
        rows = rows[self._state.are_negative(self._image, windows[rows])]
        if self._options.distinct:
            rows = rows[nms(windows[rows], _NMS_IOU)]
        return rows[: self._quota]

    def _describe(
        self,
        index: int,
        chains: _Chains,
        parses: Parses,
        box_ids: Ints,
        windows: Floats,
        mirrored: Flags,
    ) -> FeatureCache:
        mixture, image, interval = self._state.mixture, self._image, self._scorer.pyramid.interval
        star = mixture.stars[index]
        count, parts = len(box_ids), len(star.anchors)
        if count == 0:
            return FeatureCache.none(star)
        leaves, positive = parses.leaves[:, : 1 + parts], box_ids >= 0
        boxes = np.hstack([np.stack([windows] * 2, axis=1), self._scorer.boxes(leaves)])
        boxes[positive, 0] = image.boxes[box_ids[positive]]
        boxes[mirrored] = geometry.mirrored(boxes[mirrored])

        dy, dx = leaves[:, 1:, DY], leaves[:, 1:, DX] * (1 - 2 * mirrored[:, None])
        moves = -np.stack([dx * dx, dx, dy * dy, dy], axis=2).reshape(count, 4 * parts)
        size_terms = mixture.size_terms(parses.locations[:, LEVEL] / interval)

        source = image.key, 0 if self._options.merged else index
        position = np.column_stack([np.full((count, 2), source), parses.locations[:, LEVEL:]])
        keys = np.ravel_multi_index(position.T, _KEY_FIELDS, mode="wrap")
        keys[positive] = image.box_keys[box_ids[positive]]
        return FeatureCache(
            cells=self._cells(star, chains, leaves, mirrored),
            extras=np.column_stack([moves, size_terms, np.ones(count)]).astype(np.float32),
            positive=positive,
            doubtful=~overlaps_any(windows, image.boxes, _ON_AN_OBJECT_IOU)
            & (len(image.boxes) > 0),
            keys=keys,
            folds=image.folds(windows),
            boxes=boxes,
        )

    def _cells(self, star: Star, chains: _Chains, leaves: Ints, mirrored: Flags) -> Bytes:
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


class Miner:
    """Call it with an image to mine that for all the classes. Threads may share it."""

    def __init__(self, classes: Classes, zoom: float, options: MiningOptions) -> None:
        pyramid = Pyramid(interval=options.interval, zoom=zoom)
        self._pyramid, self._options = pyramid, options
        grammars = [state.mixture.grammar(pyramid.interval) for state in classes]
        self._batches = [
            (Scorer([grammars[i] for i in batch], pyramid), [classes[i] for i in batch])
            for batch in batches(grammars)
        ]

    def __reduce__(self) -> tuple[type["Miner"], tuple[Classes, float, MiningOptions]]:
        """A cluster's worker makes its own scorers, and has no use for the caches."""
        classes = [replace(state, cache=()) for _, own in self._batches for state in own]
        return Miner, (classes, self._pyramid.zoom, self._options)

    def __call__(self, image: AugmentedImage) -> MinedExamples:
        image = image.cropped() if self._options.cropped else image
        chains = [self._pyramid.chain(image.planes, at) for at in range(self._pyramid.interval)]
        found = []
        for scorer, classes in self._batches:
            miners = [
                ClassMiner(scorer, np.array(nodes), state, image, self._options)
                for state, nodes in zip(classes, scorer.graph.components, strict=True)
            ]
            for chain, levels in enumerate(chains):
                idle = self._idle_octaves(scorer, image, chain, len(levels))
                first = chain + idle * self._pyramid.interval
                maps = scorer.score(levels[idle:], first)
                for miner in miners:
                    miner.search(maps, first)
            found += [miner.examples(chains) for miner in miners]
        return found

    def _idle_octaves(self, scorer: Scorer, image: AugmentedImage, chain: int, octaves: int) -> int:
        """How many octaves a search for positives may skip, as their windows are too small."""
        if self._options.negatives:
            return 0
        cells = self._pyramid.cell_sizes(self._pyramid.chain_levels(chain, octaves)[1:-1])
        widest = scorer.graph.windows[scorer.goals, 2:].prod(axis=1).max()
        min_area = areas(image.boxes[image.usable]).min(initial=np.inf)
        return int((widest * cells**2 < self._options.min_iou * min_area).sum())
