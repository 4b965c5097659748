"""Exact nearest neighbours by blocked products, without ever holding a matrix of distances."""

from typing import NamedTuple, Self

import numpy as np

from findling.arrays import Floats, Ints, Reals
from findling.runtime.kernels.jit import inline, kernel
from findling.runtime.kernels.simd import LANES, Vector, broadcast, load, minimum, store
from findling.runtime.parallel.threads import parallel_map

_PANEL = 2 * LANES  # Points that are compared at once,
_QUERIES = 4  # with so many queries. Their products fill half the vector registers.
_BLOCK = 256  # Queries that stay in the processor's cache while all the points go by.


class Neighbours(NamedTuple):
    """Points, laid out for searching.

    Attributes:
        panels: (N / _PANEL, D + 1, _PANEL): each point times -2, and then its squared length.
    """

    panels: Floats

    @classmethod
    def among(cls, points: Reals, penalties: Reals | float = 0.0) -> Self:
        """An index of (N, D) points. A point's penalty is added to its squared distances."""
        count, length = points.shape
        rows = np.zeros((-(-count // _PANEL) * _PANEL, length + 1), np.float32)
        np.multiply(points, -2, out=rows[:count, :-1])
        rows[:count, -1] = np.einsum("ij,ij->i", points, points) + penalties
        rows[count:, -1] = np.inf
        return cls(rows.reshape(-1, _PANEL, length + 1).transpose(0, 2, 1).copy())

    def nearest(self, queries: Reals, count: int) -> tuple[Ints, Floats]:
        """(Q, count) points, the nearest first, and their squared distances.

        Where there are too few points, the rest are point 0 at an infinite distance.
        """
        found = np.zeros((len(queries), count), np.int32)
        distances = np.full((len(queries), count), np.inf, np.float32)

        def search(start: int) -> None:
            rows = slice(start, start + _BLOCK)
            block = np.ascontiguousarray(queries[rows], np.float32)
            _search(self.panels, block, found[rows], distances[rows])
            distances[rows] += np.einsum("ij,ij->i", block, block)[:, None]

        list(parallel_map(search, range(0, len(queries), _BLOCK)))
        return found, distances


@kernel
def _search(panels: Floats, queries: Floats, found: Ints, distances: Floats) -> None:
    """The distances lack each query's own squared length."""
    count, length = queries.shape
    work = np.empty(_PANEL + LANES, np.float32)
    for panel in range(len(panels)):
        start = panel * (length + 1) * _PANEL
        for a in range(0, count, _QUERIES):
            b, c, d = min(a + 1, count - 1), min(a + 2, count - 1), min(a + 3, count - 1)
            a0 = b0 = c0 = d0 = load(panels, start + length * _PANEL)
            a1 = b1 = c1 = d1 = load(panels, start + length * _PANEL + LANES)
            for axis in range(length):
                low = load(panels, start + axis * _PANEL)
                high = load(panels, start + axis * _PANEL + LANES)
                value = broadcast(queries, a * length + axis)
                a0, a1 = a0 + low * value, a1 + high * value
                value = broadcast(queries, b * length + axis)
                b0, b1 = b0 + low * value, b1 + high * value
                value = broadcast(queries, c * length + axis)
                c0, c1 = c0 + low * value, c1 + high * value
                value = broadcast(queries, d * length + axis)
                d0, d1 = d0 + low * value, d1 + high * value
            _keep(a0, a1, panel, a, work, found, distances)
            if b > a:
                _keep(b0, b1, panel, b, work, found, distances)
            if c > b:
                _keep(c0, c1, panel, c, work, found, distances)
            if d > c:
                _keep(d0, d1, panel, d, work, found, distances)


@inline
def _keep(
    low: Vector, high: Vector, panel: int, query: int, work: Floats, found: Ints, distances: Floats
) -> None:
    """Insert those of a panel's distances that are among the query's least so far."""
    last = distances.shape[1] - 1
    store(work, _PANEL, minimum(low, high))
    any_nearer = False
    for lane in range(_PANEL, _PANEL + LANES):
        any_nearer |= work[lane] < distances[query, last]
    if not any_nearer:
        return
    store(work, 0, low)
    store(work, LANES, high)
    for lane in range(_PANEL):
        if work[lane] < distances[query, last]:
            at = last
            while at and work[lane] < distances[query, at - 1]:
                found[query, at] = found[query, at - 1]
                distances[query, at] = distances[query, at - 1]
                at -= 1
            found[query, at], distances[query, at] = panel * _PANEL + lane, work[lane]
