"""Taking places through the stages, with the parts' responses computed on demand."""

from typing import NamedTuple

import numpy as np

from findling.core.arrays import Floats, Ints
from findling.dpm.cascade.responses import respond, scratch_size
from findling.dpm.dynamic import follow
from findling.dpm.grammar import REACH
from findling.dpm.network import Tables
from findling.dpm.parsing import LEVEL, NODE, X, Y, best_move, set_leaf
from findling.runtime.jit import inline, kernel
from findling.runtime.simd import LANES, Vector, aligned, full, load, maximum, store

_SIDE = 2 * REACH + 1
_WIDE = 2 * LANES  # Two blocks of responses hold a row of a part's moves.


class Program(NamedTuple):
    """The filters of a network, rough or exact, and its gates.

    Attributes:
        weights: all filters, end to end.
        filters: (filters, 3) where each starts in `weights`, and its rows and columns.
        orders, stages: those of the gates, by their components' nodes.
    """

    weights: Floats
    filters: Ints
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
    weights, filters, orders, stages = program
    nodes, links, costs = tables.nodes, tables.links, tables.costs
    top, left = corner
    rows, cols = fine.shape[0] + 2 * top, fine.shape[1] + 2 * left
    map_rows, map_cols = rows - filters[:, 1].min() + 1, cols - filters[:, 2].min() + 1
    # Responses come in blocks of LANES along a row. A slot says where in the pool one is kept.
    slots = np.zeros((len(filters), cols // LANES + 2, rows + _SIDE), np.int32)
    pool = aligned((1 + min(slots.size, 2 * _SIDE * terms.size)) * LANES)
    scratch = aligned(scratch_size(filters[:, 1].max(), filters[:, 2].max(), fine.shape[2]))
    window, totals, used = aligned((_SIDE + 1) * _WIDE), np.empty(len(places), np.float32), 0
    for index in range(len(places)):
        node, octave = places[index, NODE], places[index, LEVEL]
        y, x, first = places[index, Y], places[index, X], nodes[node, 1]
        count, root = nodes[node, 2] - first, links[first, 0]
        at, height, width = filters[root, 0], filters[root, 1], filters[root, 2]
        store(window, 0, respond(weights, at, height, width, coarse, y - top, x - left, scratch))
        total = terms[index, 0] = window[0]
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
                    found = respond(
                        weights, at, height, width, fine, row - top, col - left, scratch
                    )
                    store(pool, slot * LANES, found)
                    if not (0 <= row <= rows - height and 0 <= col <= cols - width - LANES):
                        for lane in range(LANES):
                            if not (0 <= row <= rows - height and 0 <= col + lane <= cols - width):
                                pool[slot * LANES + lane] = -np.inf
                store(window, cell * LANES, load(pool, slot * LANES))
            centre, reach = REACH * _WIDE + REACH + anchor_x % LANES, REACH * links[link, 4]
            terms[index, leaf] = _best_term(window, centre, reach, costs, link)
            total += terms[index, leaf]
            if len(leaves):
                dy, dx = best_move(window, centre, np.intp(_WIDE), reach, costs[link])
                set_leaf(
                    leaves[index, leaf], part, octave - 1, anchor_y - dy, anchor_x - dx, dy, dx
                )
        totals[index] = total
    return totals


@inline
def _best_term(window: Floats, centre: int, reach: int, costs: Floats, link: int) -> float:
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
