"""Picking high-scoring locations from the score maps, and backtracking to their filters."""

import numpy as np

from findling.arrays import Floats, Index, Ints
from findling.dpm.dynamic import ABSENT, Maps, follow
from findling.dpm.grammar import REACH
from findling.dpm.graph import BEST, FILTER, Tables
from findling.runtime.kernels.jit import inline, kernel, subroutine

NODE, LEVEL, Y, X, DY, DX = range(6)
"""The columns of a location. Within a chain LEVEL counts octaves. Only leaves have the last two."""


@kernel
def find_locations(maps: Maps, nodes: Ints, cutoff: float, peaks_only: bool) -> Ints:
    """(N, 4) locations where one of `nodes` scores above `cutoff`."""
    capacity = 0
    for octave in range(len(maps.shapes)):
        capacity += maps.shapes[octave, 0] * maps.shapes[octave, 1] * len(nodes)
    locations = np.empty((capacity, 4), np.int32)
    count = 0
    for octave in range(len(maps.shapes)):
        rows, cols, step = maps.shapes[octave]
        for node in nodes:
            origin = maps.origins[octave, node]
            for y in range(0 if origin == ABSENT else rows):
                row = maps.scores[origin + y * step :]
                for x in range(cols):
                    if row[x] > cutoff and (
                        not peaks_only or _is_peak(maps.scores, origin + y * step + x, step)
                    ):
                        found = locations[count]
                        found[NODE], found[LEVEL], found[Y], found[X] = node, octave, y, x
                        count += 1
    return locations[:count]


def scores_at(maps: Maps, locations: Ints) -> Floats:
    nodes, octaves, y, x = locations.T
    scores: Floats = maps.scores[maps.origins[octaves, nodes] + y * maps.shapes[octaves, 2] + x]
    return scores


@subroutine
def _is_peak(scores: Floats, at: int, step: int) -> bool:
    """Of equal neighbours, only the first is a peak."""
    for offset in (1, step - 1, step, step + 1):
        if scores[at - offset] >= scores[at] or scores[at + offset] > scores[at]:
            return False
    return True


@kernel
def parse(maps: Maps, tables: Tables, locations: Ints, max_leaves: int) -> tuple[Floats, Ints]:
    """The score of each location, and (N, max_leaves, 6) the locations of its filters.

    A location that is a choice of rules is changed to name the best one. Filters come in the order
    of the rules' children, then ABSENT. No map of best moves is kept: searching again at the few
    locations that matter is cheaper.
    """
    scores = np.empty(len(locations), np.float32)
    leaves = np.full((len(locations), max_leaves, 6), ABSENT, np.int32)
    pending = np.empty((max_leaves, 6), np.int32)
    for index in range(len(locations)):
        node, octave, y, x = locations[index]
        locations[index, NODE] = node = _best_rule(maps, tables, node, octave, y, x)
        scores[index] = maps.scores[_index(maps, node, octave, y, x)]
        found = 0
        set_leaf(pending[0], node, octave, y, x, np.intp(0), np.intp(0))
        waiting = 1
        while waiting:
            waiting -= 1
            node, octave, y, x, dy, dx = pending[waiting]
            node = _best_rule(maps, tables, node, octave, y, x)
            if tables.nodes[node, 0] == FILTER:
                set_leaf(leaves[index, found], node, octave, y, x, dy, dx)
                found += 1
            for link in range(tables.nodes[node, 2] - 1, tables.nodes[node, 1] - 1, -1):
                child, finer = tables.links[link, 0], octave - tables.links[link, 3]
                anchor_y, anchor_x = follow(tables, link, y, x)
                at = _index(maps, child, finer, anchor_y, anchor_x)
                reach = REACH * tables.links[link, 4]
                dy, dx = best_move(
                    maps.scores, at, maps.shapes[finer, 2], reach, tables.costs[link]
                )
                set_leaf(pending[waiting], child, finer, anchor_y - dy, anchor_x - dx, dy, dx)
                waiting += 1
    return scores, leaves


@inline
def _index(maps: Maps, node: int, octave: int, y: int, x: int) -> int:
    at: int = maps.origins[octave, node] + y * maps.shapes[octave, 2] + x
    return at


@inline
def set_leaf(leaf: Ints, node: int, octave: int, y: int, x: int, dy: Index, dx: Index) -> None:
    leaf[NODE], leaf[LEVEL], leaf[Y], leaf[X], leaf[DY], leaf[DX] = node, octave, y, x, dy, dx


@inline
def _best_rule(maps: Maps, tables: Tables, node: int, octave: int, y: int, x: int) -> int:
    """The first rule that gives a choice its score. Any other node stands for itself."""
    if tables.nodes[node, 0] == BEST:
        score = maps.scores[_index(maps, node, octave, y, x)]
        for link in range(tables.nodes[node, 1], tables.nodes[node, 2]):
            rule: int = tables.links[link, 0]
            is_scored = maps.origins[octave, rule] != ABSENT
            if is_scored and maps.scores[_index(maps, rule, octave, y, x)] == score:
                return rule
    return node


@inline
def best_move(scores: Floats, at: int, step: int, reach: int, cost: Floats) -> tuple[int, int]:
    """Anchor minus placement, down and across, for the anchor at `at`."""
    best, best_dy, best_dx = np.float32(-np.inf), 0, 0
    for dx in range(-reach, reach + 1):
        sideways = (cost[0] * np.float32(dx) + cost[1]) * np.float32(dx)
        for dy in range(-reach, reach + 1):
            vertical = (cost[2] * np.float32(dy) + cost[3]) * np.float32(dy)
            score = scores[np.uintp(at - dy * step - dx)] - vertical - sideways
            if score > best:
                best, best_dy, best_dx = score, dy, dx
    return best_dy, best_dx
