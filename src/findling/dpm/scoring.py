"""Running grammars over a chain of pyramid levels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from findling.arrays import Flags, Floats, Ints
from findling.dpm.correlation import FilterBank, correlate, prepare_bank
from findling.dpm.dynamic import ABSENT, Maps, apply_rules, start_responses
from findling.dpm.grammar import REACH, Grammar
from findling.dpm.graph import GrammarGraph
from findling.dpm.parsing import LEVEL, NODE, X, Y, parse
from findling.features.hog import OUTSIDE
from findling.features.pyramid import Pyramid
from findling.runtime.kernels.simd import LANES

# Grammars share the Fourier transform of a level, but each filter holds a map of it in memory.
_FILTERS_AT_ONCE = 48


@dataclass(frozen=True)
class Parses:
    """Scored placements of objects, with the columns that `parsing` names.

    Attributes:
        locations: (N, 4) of their components.
        leaves: (N, P, 6) of their filters.
    """

    scores: Floats
    locations: Ints
    leaves: Ints

    def __getitem__(self, which: Ints | Flags | slice) -> "Parses":
        return Parses(self.scores[which], self.locations[which], self.leaves[which])

    @staticmethod
    def join(groups: Sequence["Parses"], order: Ints | None = None) -> "Parses":
        """The groups' rows in an `order`, which spares a copy of leaves that may fill gigabytes."""
        scores = np.concatenate([group.scores for group in groups])
        locations = np.concatenate([group.locations for group in groups])
        order = np.arange(len(scores)) if order is None else order
        targets = np.empty_like(order)
        targets[order] = np.arange(len(order))
        widest = np.result_type(*{group.leaves.dtype for group in groups})
        leaves = np.empty((len(order), *groups[0].leaves.shape[1:]), widest)
        for group in groups:
            own, targets = np.split(targets, [len(group.scores)])
            leaves[own] = group.leaves
        return Parses(scores[order], locations[order], leaves)


class _Plan(NamedTuple):
    """What the same chain of every picture shares. Each field has a row an octave."""

    biases: Floats
    needed: Flags
    filters: Sequence[Ints]
    banks: list[FilterBank | None]


class _Layout(NamedTuple):
    """Where the maps lie for levels of given sizes.

    Attributes:
        origins, shapes: as in `Maps`.
        extents: (octaves, filters, 2) the rows and columns of positions at which a filter fits.
        responses: for each octave, the start of its filters' maps, their rows and their step.
    """

    size: int
    origins: Ints
    shapes: Ints
    extents: Ints
    responses: list[list[int]]


class Scorer:
    """Computes the dense score maps of some grammars. Threads may share it.

    With `choose`, each grammar also gets the map of its best component.
    """

    def __init__(self, grammars: Sequence[Grammar], pyramid: Pyramid, choose: bool = False) -> None:
        self.graph = graph = GrammarGraph(grammars)
        self.pyramid = pyramid
        self.goals = np.array(graph.starts) if choose else np.concatenate(graph.components)
        self.padding = np.array([graph.tables.pad_rows, graph.tables.pad_cols])
        self._filter_shapes = np.array([weights.shape[:2] for weights in graph.filters])
        self._constants = np.array([weights[..., OUTSIDE].sum() for weights in graph.filters])
        self._plan = cache(self._make_plan)
        self._layout = lru_cache(4 * pyramid.interval)(self._make_layout)
        self._bank = cache(lambda nodes: prepare_bank([graph.filters[node] for node in nodes]))

    def score(self, levels: Sequence[Floats], first: int) -> Maps:
        """The score maps of the chain that starts at level `first`."""
        plan = self._plan(first, len(levels))
        layout = self._layout(first, tuple(level.shape[:2] for level in levels))
        # The last vectors read past the end.
        maps = Maps(np.empty(layout.size + 2 * LANES, np.float32), layout.origins, layout.shapes)
        corner = (self.padding + 1 + REACH).tolist()
        for octave, (nodes, bank) in enumerate(zip(plan.filters, plan.banks, strict=True)):
            if bank is not None:
                start_responses(maps, octave, nodes, layout.extents[octave], self._constants)
                start, rows, step = layout.responses[octave]
                responses = maps.scores[start : start + len(nodes) * rows * step]
                correlate(levels[octave], bank, responses.reshape(-1, rows, step), *corner)
            apply_rules(maps, octave, self.graph.tables, plan.biases[octave])
        return maps

    def parse(self, maps: Maps, first: int, locations: Ints) -> Parses:
        """The parses at locations of a chain. Their levels count in the whole pyramid."""
        locations = locations.copy()
        scores, leaves = parse(maps, self.graph.tables, locations, self.graph.max_leaves)
        return self.in_pyramid(Parses(scores, locations, leaves), first)

    def in_pyramid(self, parses: Parses, first: int) -> Parses:
        """Change parses that count the octaves of a chain to count levels of the whole pyramid."""
        for table in (parses.locations, parses.leaves):
            table[..., LEVEL] = first + table[..., LEVEL] * self.pyramid.interval
        return parses

    def corners(self, locations: Ints) -> Ints:
        """The row and column, in their unpadded level, of the first cell of (..., 4+) locations."""
        corners: Ints = locations[..., Y : X + 1] - self.padding - 1
        return corners

    def boxes(self, locations: Ints) -> Floats:
        """The (..., 4) boxes of (..., 4+) components or filters; NaN for those that are absent."""
        boxes = self.graph.windows[locations[..., NODE]]
        # A level's first cell is the second of the picture.
        boxes[..., :2] += self.corners(locations)[..., ::-1] + 1
        boxes[..., 2:] += boxes[..., :2]
        boxes *= self.pyramid.cell_sizes(locations[..., LEVEL, None])
        boxes[locations[..., NODE] == ABSENT] = np.nan
        return boxes

    def _make_layout(self, first: int, shapes: tuple[tuple[int, ...], ...]) -> _Layout:
        needed = self._plan(first, len(shapes)).needed
        padded = np.array(shapes) + 2 * (self.padding + 1)
        rows, cols = (padded - self._filter_shapes.min(axis=0) + 1).clip(min=1).T
        steps = -(-(cols + 2 * REACH) // LANES) * LANES
        sizes = needed * ((rows + 2 * REACH) * steps)[:, None]
        starts = sizes.cumsum().reshape(sizes.shape) - sizes
        return _Layout(
            int(sizes.sum()),
            np.where(needed, starts + (REACH * steps + REACH)[:, None], ABSENT),
            np.column_stack([rows, cols, steps]),
            padded[:, None] - self._filter_shapes + 1,
            np.column_stack([starts[:, 0], rows + 2 * REACH, steps]).tolist(),
        )

    def _make_plan(self, first: int, octaves: int) -> _Plan:
        biases = self.graph.biases(self.pyramid.chain_levels(first, octaves))
        needed = self.graph.needed(biases, self.goals.tolist())
        filters = [np.flatnonzero(row[: len(self.graph.filters)]) for row in needed]
        banks = [self._bank(tuple(nodes)) if len(nodes) else None for nodes in filters]
        return _Plan(biases, needed, filters, banks)


def batches(grammars: Sequence[Grammar]) -> list[list[int]]:
    """Runs of the grammars' indices, each with few enough filters for one `Scorer`."""
    groups: list[list[int]] = []
    free = 0
    for index, grammar in enumerate(grammars):
        if len(grammar.filters) > free:
            groups.append([])
            free = _FILTERS_AT_ONCE
        groups[-1].append(index)
        free -= len(grammar.filters)
    return groups
