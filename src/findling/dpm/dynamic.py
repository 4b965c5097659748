"""Dynamic programming: the score map of each node from those of its children."""

from typing import NamedTuple

import numpy as np

from findling.arrays import Floats, Index, Ints
from findling.dpm.grammar import REACH
from findling.dpm.graph import BEST, SUM, Tables
from findling.runtime.kernels.jit import inline, kernel, subroutine
from findling.runtime.kernels.simd import LANES, Vector, full, load, maximum, store, whole_vectors

ABSENT = -1


class Maps(NamedTuple):
    """The score maps of one chain of levels, in one buffer.

    Each has a border of REACH cells of minus infinity, which spares the kernels all edge cases.

    Attributes:
        origins: (octaves, nodes) where each map's first cell is in `scores`, or ABSENT.
        shapes: (octaves, 3) rows, columns, and the step from one row to the next.
    """

    scores: Floats
    origins: Ints
    shapes: Ints


@kernel
def start_responses(maps: Maps, octave: int, nodes: Ints, extents: Ints, constants: Floats) -> None:
    """Set filters' maps to their response to padding, in the (rows, cols) where they fit."""
    for node in nodes:
        _reset(maps, octave, node, 0, extents[node, 0], 0, extents[node, 1], constants[node])


@kernel
def apply_rules(maps: Maps, octave: int, tables: Tables, biases: Floats) -> None:
    """Fill an octave's other maps, once its responses and all finer octaves are there."""
    rows, step = maps.shapes[octave, 0], maps.shapes[octave, 2]
    scratch = np.empty((rows + 1) * whole_vectors(maps.shapes[0, 2] + 2 * LANES), np.float32)
    for node in range(len(tables.nodes)):
        kind, origin = tables.nodes[node, 0], maps.origins[octave, node]
        if origin != ABSENT and kind == SUM:
            _sum_children(maps, octave, tables, node, biases[node], scratch)
        elif origin != ABSENT and kind == BEST:
            _reset(maps, octave, node, 0, 0, 0, 0, biases[node])
            for link in range(tables.nodes[node, 1], tables.nodes[node, 2]):
                child = maps.origins[octave, tables.links[link, 0]]
                for at in range(0, 0 if child == ABSENT else rows * step, LANES):
                    best = maximum(load(maps.scores, child + at), load(maps.scores, origin + at))
                    store(maps.scores, origin + at, best)


@inline
def follow(tables: Tables, link: int, y: Index, x: Index) -> tuple[int, int]:
    """The anchor in a child's map of its parent's position. Both count from their padding."""
    step = 1 << tables.links[link, 3]
    return (
        step * (y - tables.pad_rows) + tables.pad_rows + tables.links[link, 2],
        step * (x - tables.pad_cols) + tables.pad_cols + tables.links[link, 1],
    )


@subroutine
def _reset(
    maps: Maps, octave: int, node: int, top: int, bottom: int, left: int, right: int, value: float
) -> None:
    """Set a rectangle of a map to `value`, and the rest, with the border, to minus infinity."""
    rows, step = maps.shapes[octave, 0], maps.shapes[octave, 2]
    origin = maps.origins[octave, node]
    for y in range(-REACH, rows + REACH):
        row = origin + y * step
        for x in range(-REACH, step - REACH, LANES):
            store(maps.scores, row + x, full(-np.inf))
        if top <= y < bottom:
            inside = maps.scores[row + left : row + right]
            for x in range(len(inside)):
                inside[x] = value


@subroutine
def _sum_children(
    maps: Maps, octave: int, tables: Tables, node: int, bias: float, scratch: Floats
) -> None:
    links = range(tables.nodes[node, 1], tables.nodes[node, 2])
    # Only where every child's anchor is on its map.
    top, bottom, left, right = 0, maps.shapes[octave, 0], 0, maps.shapes[octave, 1]
    for link in links:
        finer, stride = octave - tables.links[link, 3], 1 << tables.links[link, 3]
        y, x = follow(tables, link, np.intp(0), np.intp(0))
        top, left = max(top, -(y // stride)), max(left, -(x // stride))
        bottom = min(bottom, -((y - maps.shapes[finer, 0]) // stride))
        right = min(right, -((x - maps.shapes[finer, 1]) // stride))
    if left >= right:
        bottom = top
    _reset(maps, octave, node, top, bottom, left, right, bias)

    step = maps.shapes[octave, 2]
    for link in links:
        finer, stride = octave - tables.links[link, 3], 1 << tables.links[link, 3]
        y, x = follow(tables, link, top, left)
        child_step, span = maps.shapes[finer, 2], (right - left - 1) * stride + 1
        at = maps.origins[finer, tables.links[link, 0]] + y * child_step + x
        source, source_step = maps.scores, stride * child_step
        if tables.links[link, 4]:
            cost = tables.costs[link]
            source_step = distance_transform(
                maps.scores, at, child_step, stride, bottom - top, span, cost, scratch
            )
            source, at = scratch, 0
        for row in range(bottom - top):
            total = maps.scores[maps.origins[octave, node] + (top + row) * step + left :]
            child = source[at + row * source_step :]
            for col in range(right - left):
                total[col] += child[np.uintp(col * stride)]


@kernel
def distance_transform(
    scores: Floats, at: int, step: int, stride: int, rows: int, cols: int, cost: Floats, out: Floats
) -> int:
    """The best score within REACH cells, less the cost of getting there, for every `stride`th row.

    With so short a reach, trying every move in vectors beats the lower envelope of parabolas.
    Returns the step between the rows of `out`.
    """
    out_step = whole_vectors(cols) + 2 * REACH
    dx2, dx, dy2, dy = cost[0], cost[1], cost[2], cost[3]
    for y in range(rows):
        for x in range(0, out_step, LANES):
            best = _best_move(scores, at + y * stride * step + x - REACH, step, dy2, dy)
            store(out, y * out_step + x, best)
    for y in range(rows):
        for x in range(0, cols, LANES):
            store(out, y * out_step + x, _best_move(out, y * out_step + x + REACH, 1, dx2, dx))
    return out_step


@inline
def _best_move(scores: Floats, at: int, step: int, square: float, linear: float) -> Vector:
    best = load(scores, at)
    for move in range(1, REACH + 1):
        back = load(scores, at - move * step) - (square * move + linear) * move
        forth = load(scores, at + move * step) - (square * move - linear) * move
        best = maximum(best, maximum(back, forth))
    return best
