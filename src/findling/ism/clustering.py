"""Average-link clustering by reciprocal nearest neighbours, in linear memory.

The mean squared distance between the members of two clusters is the sum of their variances and of
the squared distance between their means. Merging two clusters brings neither nearer to a third,
so two that are each other's nearest can be merged at once, whatever happens elsewhere.

For the same reason a cluster's shortlist of neighbours stays good: all that was beyond it remains
so. The whole set is searched again only for a cluster whose shortlist has drifted out that far.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from findling.arrays import Doubles, Ints, Reals
from findling.ism.neighbours import Neighbours
from findling.runtime.kernels.jit import inline, kernel, subroutine, summing_kernel

_SHORTLIST = 24
_NONE = -1


class Dendrogram(NamedTuple):
    """The dendrogram: the N - 1 merges, lowest first.

    Attributes:
        pairs: (N - 1, 2) a member of each of the two clusters.
        heights: the mean squared distance between their members.
    """

    pairs: Ints
    heights: Doubles

    def cut(self, height: float) -> Ints:
        """Each point's cluster, when merging stops above that height."""
        pairs, count = self.pairs[self.heights <= height], len(self.pairs) + 1
        links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
        return connected_components(links, directed=False)[1]


class _Clusters(NamedTuple):
    """The clusters so far. Each lives in the row of one of its members.

    Attributes:
        sizes: 0 once it has been merged into the cluster that `parents` names.
        shortlists: the nearest first, with its size in `nearest_sizes` and its distance in `gaps`.
        horizons: no cluster off the shortlist is nearer than this.
    """

    means: Doubles
    variances: Doubles
    sizes: Ints
    parents: Ints
    shortlists: Ints
    nearest_sizes: Ints
    gaps: Doubles
    horizons: Doubles


def average_link(points: Reals) -> Dendrogram:
    """The merges of SciPy's `linkage(pdist(points, "sqeuclidean"), "average")`."""
    # Copies would merge one at a time, after a search each.
    rows = np.ascontiguousarray(points).view(f"V{points.itemsize * points.shape[1]}").ravel()
    firsts, originals, sizes = np.unique(rows, True, True, True)[1:]
    copies = np.flatnonzero(firsts[originals] != np.arange(len(points)))
    means = points[firsts].astype(np.float64)
    means -= means.mean(axis=0)  # The search is in single precision.
    pairs, heights = _merge_all(means, sizes)
    pairs = np.vstack([np.column_stack([firsts[originals[copies]], copies]), firsts[pairs]])
    heights = np.concatenate([np.zeros(len(copies)), heights])
    order = np.argsort(heights, kind="stable")
    return Dendrogram(pairs[order], heights[order])


def _merge_all(means: Doubles, sizes: Ints) -> tuple[Ints, Doubles]:
    count = len(means)
    state = _Clusters(
        means,
        variances=np.zeros(count),
        sizes=sizes,
        parents=np.arange(count),
        shortlists=np.full((count, _SHORTLIST), _NONE),
        nearest_sizes=np.full(count, _NONE),
        gaps=np.full(count, np.inf),
        horizons=np.zeros(count),
    )
    pairs, heights = np.empty((count - 1, 2), np.int64), np.empty(count - 1)
    while len(alive := np.flatnonzero(sizes)) > 1:
        stale = alive[state.gaps[alive] > state.horizons[alive]]
        searched = Neighbours.among(means[alive], state.variances[alive])
        found, distances = searched.nearest(means[stale], min(_SHORTLIST, len(alive)))
        state.shortlists[stale, : found.shape[1]] = alive[found]
        state.horizons[stale] = distances[:, -1] + state.variances[stale]
        if len(alive) <= _SHORTLIST:
            state.horizons[stale] = np.inf
        merged = count - len(alive)
        _merge_known(state, alive, stale, pairs[merged:], heights[merged:])
    return pairs, heights


@kernel
def _merge_known(state: _Clusters, alive: Ints, fresh: Ints, pairs: Ints, heights: Doubles) -> None:
    """Merge until the shortlists can tell no more. Those of `fresh` have just been made."""
    scratch = np.empty(2 * _SHORTLIST, np.int64), np.empty(2 * _SHORTLIST)
    for a in fresh:
        _refresh(state, a, a, scratch)
        state.horizons[a] = max(state.horizons[a], state.gaps[a])  # Despite rounding.
    merged, before = 0, _NONE
    while merged > before:
        before = merged
        for a in alive:
            if not state.sizes[a] or _min_gap(state, a, scratch) < state.gaps[a]:
                continue
            b, gap = state.shortlists[a, 0], state.gaps[a]
            if b != _NONE and _min_gap(state, b, scratch) >= gap:
                pairs[merged, 0], pairs[merged, 1], heights[merged] = a, b, gap
                merged += 1
                _merge(state, a, b)
                _refresh(state, a, b, scratch)


@inline
def _min_gap(state: _Clusters, a: int, scratch: tuple[Ints, Doubles]) -> float:
    """A lower bound on the distance from `a` to any other cluster."""
    nearest = state.shortlists[a, 0]
    if nearest != _NONE and state.sizes[nearest] != state.nearest_sizes[a]:
        _refresh(state, a, a, scratch)
    return float(min(state.gaps[a], state.horizons[a]))


@subroutine
def _merge(state: _Clusters, a: int, b: int) -> None:
    means, variances, sizes, parents, _, _, _, horizons = state
    fraction = sizes[b] / (sizes[a] + sizes[b])
    within = (1 - fraction) * variances[a] + fraction * variances[b]
    variances[a] = within + fraction * (1 - fraction) * _squared_distance(means[a], means[b])
    for axis in range(means.shape[1]):
        means[a, axis] += fraction * (means[b, axis] - means[a, axis])
    horizons[a] = (1 - fraction) * horizons[a] + fraction * horizons[b]
    sizes[a], sizes[b], parents[b] = sizes[a] + sizes[b], 0, a


@subroutine
def _refresh(state: _Clusters, a: int, b: int, scratch: tuple[Ints, Doubles]) -> None:
    """Make the shortlist of `a` from what has become of its own and that of `b`."""
    (clusters, gaps), count = scratch, 0
    for slot in range(_SHORTLIST if a == b else 2 * _SHORTLIST):
        other = state.shortlists[a if slot < _SHORTLIST else b, slot % _SHORTLIST]
        if other == _NONE:
            continue
        while not state.sizes[other]:
            other = state.parents[other]
        is_new = other != a
        for at in range(count):
            is_new &= clusters[at] != other
        if is_new:
            gap = _squared_distance(state.means[a], state.means[other])
            gap += state.variances[a] + state.variances[other]
            at, count = count, count + 1
            while at and gap < gaps[at - 1]:
                clusters[at], gaps[at] = clusters[at - 1], gaps[at - 1]
                at -= 1
            clusters[at], gaps[at] = other, gap
    if count > _SHORTLIST:
        state.horizons[a] = min(state.horizons[a], gaps[_SHORTLIST])
    for at in range(_SHORTLIST):
        state.shortlists[a, at] = clusters[at] if at < count else _NONE
    state.gaps[a] = gaps[0] if count else np.inf
    state.nearest_sizes[a] = state.sizes[clusters[0]] if count else _NONE


@summing_kernel
def _squared_distance(first: Doubles, second: Doubles) -> float:
    total = 0.0
    for axis in range(len(first)):
        total += (first[axis] - second[axis]) ** 2
    return total
