"""Taking places through the stages, with the parts' responses computed on demand.

Responses come in blocks of LANES along a row. Each block is computed once, and kept in a pool.
"""

from typing import NamedTuple

import numpy as np

from findling.arrays import Floats, Ints
from findling.dpm.cascade.responses import respond, scratch_size
from findling.dpm.dynamic import follow
from findling.dpm.grammar import REACH
from findling.dpm.network import Tables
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


class Program(NamedTuple):
    """The filters of a network, rough or exact, and its gates.

    Attributes:
        weights: all filters, end to end.
        filters: (filters, 3) where each starts in `weights`, and its rows and columns.
        constants: each filter's response to bare padding.
        orders, stages: those of the gates, by their components' nodes.
    """

    weights: Floats
    filters: Ints
    constants: Floats
    orders: Ints
    stages: Floats


@kernel
def run_stages(
    program: Program,
    tables: Tables,
    coarse: Floats,
    fine: Floats,
    corner: tuple[int, int],
    places: Ints,
    sketched: Floats,
    bars: Floats,
    terms: Floats,
    leaves: Ints,
) -> Floats:
    """The sum of the filters at places of one level, or minus infinity where a hope falls short.

    `corner` is where both arrays of features start in their padded levels. Each place has its
    response to its sketch, and a bar for its hopes. `terms` gets what each filter adds, and
    `leaves`, unless it is empty, gets the filters' places as `parse` gives them.
    """
    weights, filters, constants, orders, stages = program
    nodes, links, costs = tables.nodes, tables.links, tables.costs
    top, left = corner
    rows, cols = fine.shape[0] + 2 * top, fine.shape[1] + 2 * left
    map_rows, map_cols = rows - filters[:, 1].min() + 1, cols - filters[:, 2].min() + 1
    slots = np.zeros((len(filters), cols // LANES + 2, rows + _SIDE), np.int32)  # In the pool.
    pool, used = aligned((1 + min(slots.size, 2 * _SIDE * terms.size)) * LANES), 0
    scratch = aligned(scratch_size(filters[:, 1].max(), filters[:, 2].max(), fine.shape[2]))
    window, totals = aligned((_SIDE + 1) * _WIDE), np.empty(len(places), np.float32)
    root_block = (-1, -1, -1)  # The one at the start of the pool.
    for index in range(len(places)):
        node, octave = places[index, NODE], places[index, LEVEL]
        y, x, first = places[index, Y], places[index, X], nodes[node, 1]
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
            hope = stages[node, stage, 0] * sketched[index] + stages[node, stage, 1] * total
            if hope + stages[node, stage, 2] < bars[index]:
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
                    is_near = _meets(row, height, rows, tables.pad_rows)
                    if is_near and _meets(col, width + LANES - 1, cols, tables.pad_cols):
                        v, u = row - top, col - left
                        found = respond(weights, at, height, width, fine, v, u, scratch)
                    store(pool, slot * LANES, found)
                    _forbid(pool, slot * LANES, row, col, rows - height, cols - width)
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
def _meets(start: int, length: int, side: int, padding: int) -> bool:
    """Whether a span of a padded level holds any of the picture."""
    return padding + 1 - length < start < side - padding - 1


@inline
def _forbid(pool: Floats, at: int, row: int, col: int, last_row: int, last_col: int) -> None:
    """Strike out a block's places at which the filter would leave the padded level."""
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
