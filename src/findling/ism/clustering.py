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


class Tree(NamedTuple):
    """The N - 1 merges, lowest first.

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


class _Forest(NamedTuple):
    """A cluster lives in the row of one of its members.

    Attributes:
        sizes: 0 once it has been merged into its `heir`.
        shortlists: the nearest cluster first. Its size is in `seen`, and its distance in `gaps`.
        horizons: no cluster off the shortlist is nearer than this.
    """

    means: Doubles
    variances: Doubles
    sizes: Ints
    heirs: Ints
    shortlists: Ints
    seen: Ints
    gaps: Doubles
    horizons: Doubles


def average_link(points: Reals) -> Tree:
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
    return Tree(pairs[order], heights[order])


def _merge_all(means: Doubles, sizes: Ints) -> tuple[Ints, Doubles]:
    count = len(means)
    forest = _Forest(
        means,
        variances=np.zeros(count),
        sizes=sizes,
        heirs=np.arange(count),
        shortlists=np.full((count, _SHORTLIST), _NONE),
        seen=np.full(count, _NONE),
        gaps=np.full(count, np.inf),
        horizons=np.zeros(count),
    )
    pairs, heights = np.empty((count - 1, 2), np.int64), np.empty(count - 1)
    while len(alive := np.flatnonzero(sizes)) > 1:
        lost = alive[forest.gaps[alive] > forest.horizons[alive]]
        searched = Neighbours.among(means[alive], forest.variances[alive])
        found, distances = searched.nearest(means[lost], min(_SHORTLIST, len(alive)))
        forest.shortlists[lost, : found.shape[1]] = alive[found]
        forest.horizons[lost] = distances[:, -1] + forest.variances[lost]
        if len(alive) <= _SHORTLIST:
            forest.horizons[lost] = np.inf
        merged = count - len(alive)
        _merge_known(forest, alive, lost, pairs[merged:], heights[merged:])
    return pairs, heights


@kernel
def _merge_known(forest: _Forest, alive: Ints, fresh: Ints, pairs: Ints, heights: Doubles) -> None:
    """Merge until the shortlists can tell no more. Those of `fresh` have just been made."""
    room = np.empty(2 * _SHORTLIST, np.int64), np.empty(2 * _SHORTLIST)
    for a in fresh:
        _review(forest, a, a, room)
        forest.horizons[a] = max(forest.horizons[a], forest.gaps[a])  # Despite rounding.
    merged, before = 0, _NONE
    while merged > before:
        before = merged
        for a in alive:
            if not forest.sizes[a] or _least_gap(forest, a, room) < forest.gaps[a]:
                continue
            b, gap = forest.shortlists[a, 0], forest.gaps[a]
            if b != _NONE and _least_gap(forest, b, room) >= gap:
                pairs[merged, 0], pairs[merged, 1], heights[merged] = a, b, gap
                merged += 1
                _merge(forest, a, b)
                _review(forest, a, b, room)


@inline
def _least_gap(forest: _Forest, a: int, room: tuple[Ints, Doubles]) -> float:
    """No cluster is nearer to `a` than this."""
    nearest = forest.shortlists[a, 0]
    if nearest != _NONE and forest.sizes[nearest] != forest.seen[a]:
        _review(forest, a, a, room)
    return float(min(forest.gaps[a], forest.horizons[a]))


@subroutine
def _merge(forest: _Forest, a: int, b: int) -> None:
    means, variances, sizes, heirs, _, _, _, horizons = forest
    share = sizes[b] / (sizes[a] + sizes[b])
    within = (1 - share) * variances[a] + share * variances[b]
    variances[a] = within + share * (1 - share) * _squared_distance(means[a], means[b])
    for axis in range(means.shape[1]):
        means[a, axis] += share * (means[b, axis] - means[a, axis])
    horizons[a] = (1 - share) * horizons[a] + share * horizons[b]
    sizes[a], sizes[b], heirs[b] = sizes[a] + sizes[b], 0, a


@subroutine
def _review(forest: _Forest, a: int, b: int, room: tuple[Ints, Doubles]) -> None:
    """Make the shortlist of `a` from what has become of its own and that of `b`."""
    (clusters, gaps), count = room, 0
    for place in range(_SHORTLIST if a == b else 2 * _SHORTLIST):
        other = forest.shortlists[a if place < _SHORTLIST else b, place % _SHORTLIST]
        if other == _NONE:
            continue
        while not forest.sizes[other]:
            other = forest.heirs[other]
        is_new = other != a
        for at in range(count):
            is_new &= clusters[at] != other
        if is_new:
            gap = _squared_distance(forest.means[a], forest.means[other])
            gap += forest.variances[a] + forest.variances[other]
            at, count = count, count + 1
            while at and gap < gaps[at - 1]:
                clusters[at], gaps[at] = clusters[at - 1], gaps[at - 1]
                at -= 1
            clusters[at], gaps[at] = other, gap
    if count > _SHORTLIST:
        forest.horizons[a] = min(forest.horizons[a], gaps[_SHORTLIST])
    for at in range(_SHORTLIST):
        forest.shortlists[a, at] = clusters[at] if at < count else _NONE
    forest.gaps[a] = gaps[0] if count else np.inf
    forest.seen[a] = forest.sizes[clusters[0]] if count else _NONE


@summing_kernel
def _squared_distance(first: Doubles, second: Doubles) -> float:
    total = 0.0
    for axis in range(len(first)):
        total += (first[axis] - second[axis]) ** 2
    return total
