"""Taking chosen locations of star models through the stages, with PCA filters or exact ones.

The parts' responses are computed on demand, in blocks of LANES along a row, and kept in a pool.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from findling.arrays import Floats, Ints
from findling.dpm.cascade.projection import PcaProjection
from findling.dpm.cascade.responses import respond, scratch_size
from findling.dpm.cascade.thresholds import PruningThresholds
from findling.dpm.dynamic import ABSENT, follow
from findling.dpm.grammar import REACH
from findling.dpm.graph import GrammarGraph, Tables
from findling.dpm.parsing import LEVEL, NODE, X, Y, best_move, set_leaf
from findling.runtime.kernels.jit import inline, kernel
from findling.runtime.kernels.simd import (
    LANES,
    Vector,
    aligned,
    broadcast,
    full,
    load,
    maximum,
    store,
)

_SIDE = 2 * REACH + 1
_WIDE = 2 * LANES  # Two blocks hold a row of a part's moves.


class PackedFilters(NamedTuple):
    """The PCA or exact filters of a graph, and their stages, as arrays for `run_stages`.

    Attributes:
        weights: all filters, end to end.
        filters: (filters, 3) where each starts in `weights`, and its rows and columns.
        constants: each filter's response to bare padding.
        orders, stages: those of the pruning thresholds, indexed by their components' nodes.
    """

    weights: Floats
    filters: Ints
    constants: Floats
    orders: Ints
    stages: Floats


@kernel
def run_stages(
    packed: PackedFilters,
    tables: Tables,
    coarse: Floats,
    fine: Floats,
    corner: tuple[int, int],
    locations: Ints,
    prefiltered: Floats,
    cutoffs: Floats,
    terms: Floats,
    leaves: Ints,
) -> Floats:
    """The sum of the filters at locations of one level, or minus infinity where one is pruned.

    `corner` is where both arrays of features start in their padded levels. Each location has its
    prefilter's response, and a cutoff for its bounds. `terms` gets what each filter adds, and
    `leaves`, unless it is empty, gets the filters' locations as `parse` gives them.
    """
    weights, filters, constants, orders, stages = packed
    nodes, links, costs = tables.nodes, tables.links, tables.costs
    top, left = corner
    rows, cols = fine.shape[0] + 2 * top, fine.shape[1] + 2 * left
    map_rows, map_cols = rows - filters[:, 1].min() + 1, cols - filters[:, 2].min() + 1
    slots = np.zeros((len(filters), cols // LANES + 2, rows + _SIDE), np.int32)  # In the pool.
    pool, used = aligned((1 + min(slots.size, 2 * _SIDE * terms.size)) * LANES), 0
    scratch = aligned(scratch_size(filters[:, 1].max(), filters[:, 2].max(), fine.shape[2]))
    window, totals = aligned((_SIDE + 1) * _WIDE), np.empty(len(locations), np.float32)
    root_block = (-1, -1, -1)  # The one at the start of the pool.
    for index in range(len(locations)):
        node, octave = locations[index, NODE], locations[index, LEVEL]
        y, x, first = locations[index, Y], locations[index, X], nodes[node, 1]
        count, root = nodes[node, 2] - first, links[first, 0]
        if root_block != (root, y, x // LANES):
            root_block = (root, int(y), x // LANES)
            at, height, width = filters[root, 0], filters[root, 1], filters[root, 2]
            row, col = y - top, x // LANES * LANES - left
            store(pool, 0, respond(weights, at, height, width, coarse, row, col, scratch))
        total = terms[index, 0] = pool[x % LANES]
        if len(leaves):
            set_leaf(leaves[index, 0], root, octave, y, x, np.intp(0), np.intp(0))
        for stage in range(1, count + 1):
            bound = stages[node, stage, 0] * prefiltered[index] + stages[node, stage, 1] * total
            if bound + stages[node, stage, 2] < cutoffs[index]:
                total = np.float32(-np.inf)
            if stage == count or total == -np.inf:
                break
            leaf = orders[node, stage]
            link, part = first + leaf, links[first + leaf, 0]
            anchor_y, anchor_x = follow(tables, link, y, x)
            if not (0 <= anchor_y < map_rows and 0 <= anchor_x < map_cols):
                total = np.float32(-np.inf)
                break
            at, height, width = filters[part, 0], filters[part, 1], filters[part, 2]
            for cell in range(2 * _SIDE):
                down, block = anchor_y + cell // 2, anchor_x // LANES + cell % 2
                slot = slots[np.uintp(part), np.uintp(block), np.uintp(down)]
                if not slot:
                    used += 1
                    slot = slots[part, block, down] = used
                    row, col = down - REACH, block * LANES - REACH
                    found = broadcast(constants, part)
                    is_near = _touches_picture(row, height, rows, tables.pad_rows)
                    if is_near and _touches_picture(col, width + LANES - 1, cols, tables.pad_cols):
                        v, u = row - top, col - left
                        found = respond(weights, at, height, width, fine, v, u, scratch)
                    store(pool, slot * LANES, found)
                    _mask_outside(pool, slot * LANES, row, col, rows - height, cols - width)
                store(window, cell * LANES, load(pool, slot * LANES))
            centre, reach = REACH * _WIDE + REACH + anchor_x % LANES, REACH * links[link, 4]
            terms[index, leaf] = _best_term(window, centre, reach, costs, link)
            total += terms[index, leaf]
            if len(leaves):
                dy, dx = best_move(window, centre, _WIDE, reach, costs[link])
                placed = leaves[index, leaf]
                set_leaf(placed, part, octave - 1, anchor_y - dy, anchor_x - dx, dy, dx)
        totals[index] = total
    return totals


@inline
def _touches_picture(start: int, length: int, side: int, padding: int) -> bool:
    """Whether a span of a padded level holds any of the picture."""
    return padding + 1 - length < start < side - padding - 1


@inline
def _mask_outside(pool: Floats, at: int, row: int, col: int, last_row: int, last_col: int) -> None:
    """Set minus infinity in a block wherever the filter would leave the padded level."""
    if not (0 <= row <= last_row and 0 <= col <= last_col - LANES):
        for lane in range(LANES):
            if not (0 <= row <= last_row and 0 <= col + lane <= last_col):
                pool[at + lane] = -np.inf


@inline
def _best_term(window: Floats, centre: int, reach: int, costs: Floats, link: int) -> np.float32:
    """The best response less the cost of its move. A spare row holds each column's best."""
    for half in range(0, _WIDE, LANES):
        store(window, _SIDE * _WIDE + half, _best_down(window, half, reach, costs, link))
    best = np.float32(-np.inf)
    for dx in range(-reach, reach + 1):
        cost = (costs[link, 0] * np.float32(dx) + costs[link, 1]) * np.float32(dx)
        best = max(best, window[np.uintp(centre + (REACH + 1) * _WIDE - dx)] - cost)
    return best


@inline
def _best_down(window: Floats, x: int, reach: int, costs: Floats, link: int) -> Vector:
    best = full(-np.inf)
    for dy in range(-reach, reach + 1):
        cost = (costs[link, 2] * np.float32(dy) + costs[link, 3]) * np.float32(dy)
        best = maximum(best, load(window, (REACH - dy) * _WIDE + x) - cost)
    return best


class SparseScores(NamedTuple):
    """The scores at some locations, without any bias.

    Attributes:
        totals: minus infinity for locations that were pruned, whose other rows mean nothing.
        terms: (N, filters) what each filter adds, less the cost of its move.
        leaves: (N, filters, 6) as `parse` gives them; empty for PCA filters.
    """

    totals: Floats
    terms: Floats
    leaves: Ints


class SparseScorer:
    """Scores single locations, with PCA filters if given `pca`, pruning if given `pruning`."""

    def __init__(
        self,
        graph: GrammarGraph,
        pca: PcaProjection | None = None,
        pruning: Sequence[PruningThresholds] = (),
    ) -> None:
        self._graph = graph
        orders = np.tile(np.arange(graph.max_leaves), (len(graph.windows), 1))
        stages = np.zeros((len(orders), graph.max_leaves + 1, 3), np.float32)
        for node, thresholds in zip(np.concatenate(graph.components), pruning, strict=False):
            orders[node, : len(thresholds.order)] = thresholds.order
            stages[node, : len(thresholds.stages)] = thresholds.stages
        filters = [own @ pca.for_filters if pca else own for own in graph.filters]
        sizes = np.array([own.size for own in filters])
        weights = np.concatenate(filters, axis=None, out=aligned(int(sizes.sum())))
        table = np.column_stack([sizes.cumsum() - sizes, [own.shape[:2] for own in filters]])
        constants = np.array([own[..., -1].sum() for own in filters])
        self._packed = PackedFilters(weights, table, constants, orders, stages)

    def score(
        self,
        levels: Sequence[Floats],
        locations: Ints,
        projected: Sequence[Floats] = (),
        prefiltered: Floats | None = None,
        cutoffs: Floats | None = None,
    ) -> SparseScores:
        """The scores at (N, 4) locations of a chain, which come in the order of their octaves.

        PCA filters need the `projected` levels. To prune, give the prefilters' responses
        and the cutoffs for the bounds, at each location.
        """
        count, width, tables = len(locations), self._graph.max_leaves, self._graph.tables
        if prefiltered is None or cutoffs is None:
            prefiltered, cutoffs = np.zeros(count, np.float32), np.full(count, -np.inf, np.float32)
        totals, terms = np.empty(count, np.float32), np.empty((count, width), np.float32)
        leaves = np.full((0 if projected else count, width, 6), ABSENT, np.int32)
        cells = projected or levels
        top = tables.pad_rows + 1 - (cells[0].shape[0] - levels[0].shape[0]) // 2
        left = tables.pad_cols + 1 - (cells[0].shape[1] - levels[0].shape[1]) // 2
        starts = np.searchsorted(locations[:, LEVEL], np.arange(len(levels) + 1)).tolist()
        for octave, (start, stop) in enumerate(pairwise(starts)):
            if start < stop:
                own, coarse, fine = slice(start, stop), cells[octave], cells[octave - 1]
                rows = locations[own], prefiltered[own], cutoffs[own], terms[own], leaves[own]
                totals[own] = run_stages(self._packed, tables, coarse, fine, (top, left), *rows)
        return SparseScores(totals, terms, leaves)
