"""Searching with a cascade: prefilters everywhere, PCA filters where they pass, then exact ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from findling.arrays import Flags, Floats, Ints
from findling.dpm.cascade.projection import PcaProjection
from findling.dpm.cascade.stages import SparseScorer
from findling.dpm.cascade.thresholds import PruningThresholds
from findling.dpm.grammar import Anchor, Grammar
from findling.dpm.parsing import LEVEL, NODE, X, Y, find_locations, scores_at
from findling.dpm.scoring import Parses, Scorer

# What it costs to score one location, relative to the dense search's cost for one.
_PCA_COST, _EXACT_COST = 3.5, 45.0

# A location as one number. Numbers rise with the level, then the node, the row and the column.
_SHIFTS = np.array([42, 56, 21, 0])
_MASKS = (1 << np.array([14, 7, 21, 21])) - 1
_STEPS = np.array([(0, 0, y, x) for y, x in product((-1, 0, 1), repeat=2)])


class CascadeSearch:
    """Finds what `scorer` would, less what is pruned. Threads may share it."""

    def __init__(
        self,
        scorer: Scorer,
        grammars: Sequence[Grammar],
        pca: PcaProjection,
        pruning: Sequence[Sequence[PruningThresholds]],
        peaks_only: bool,
    ) -> None:
        self._scorer, self._peaks_only, graph = scorer, peaks_only, scorer.graph
        self._prefilters = Scorer(list(map(_prefilter_grammar, grammars, pruning)), scorer.pyramid)
        flat = [thresholds for own in pruning for thresholds in own]
        self._pca, self._exact = SparseScorer(graph, pca, flat), SparseScorer(graph)
        self._biases = cache(graph.biases)
        nodes = np.concatenate(graph.components)
        self._nodes = np.zeros(len(self._prefilters.graph.windows), np.int32)
        self._nodes[self._prefilters.goals] = nodes
        self._constants = np.zeros(len(graph.windows), np.float32)  # Of the first bounds.
        self._constants[nodes] = [thresholds.stages[0, 2] for thresholds in flat]
        self._root_shapes = np.zeros((len(graph.windows), 2), np.int64)
        self._root_shapes[nodes] = [thresholds.prefilter.shape[:2] for thresholds in flat]

    def search(
        self, levels: Sequence[Floats], projected: Sequence[Floats], first: int, cutoff: float
    ) -> Parses | None:
        """The parses above a margin in a chain, unless the exact search would be quicker."""
        locations, cost = self.candidates(levels, projected, first, cutoff)
        if cost > 1:
            return None
        found = self._exact.score(levels, locations)
        margins = found.totals + self._biases_at(locations, first, len(levels))
        parses = Parses(margins, locations, found.leaves)[margins > cutoff]
        if len(parses.scores) and self._peaks_only:
            parses = parses[_peaks(parses.locations, parses.scores)]
        elif len(parses.scores):
            positions = parses.locations.copy()  # The components of a class compete for a position.
            positions[:, NODE] = self._scorer.graph.grammar_indices(positions[:, NODE])
            parses = parses[_best_of_each(positions, parses.scores)]
        return self._scorer.in_pyramid(parses, first)

    def candidates(
        self, levels: Sequence[Floats], projected: Sequence[Floats], first: int, cutoff: float
    ) -> tuple[Ints, float]:
        """The locations that pass every stage, and the cost as a fraction of the exact search's.

        It returns none as soon as the cost is known to exceed 1.
        """
        maps = self._prefilters.score(levels[1:], first + self._scorer.pyramid.interval)
        locations = find_locations(maps, self._prefilters.goals, cutoff, False)
        total = maps.shapes[:, :2].prod(axis=1).sum() * len(self._prefilters.goals)
        cost = _PCA_COST * len(locations) / total
        if not 0 < cost <= 1:
            return locations[:0], cost
        bounds = scores_at(maps, locations)
        locations[:, NODE] = self._nodes[locations[:, NODE]]
        locations[:, LEVEL] += 1
        biases = self._biases_at(locations, first, len(levels))
        prefiltered = bounds - biases - self._constants[locations[:, NODE]]
        cutoffs = np.float32(cutoff) - biases
        found = self._pca.score(levels, locations, projected, prefiltered, cutoffs)
        # Where parts move freely, the best location may be beside the one whose root fits.
        locations = _with_neighbours(locations[found.totals > -np.inf])
        padded = np.array([level.shape[:2] for level in levels]) + 2 * (self._scorer.padding + 1)
        ends = locations[:, Y : X + 1] + self._root_shapes[locations[:, NODE]]
        locations = locations[(ends <= padded[locations[:, LEVEL]]).all(axis=1)]
        return locations, cost + _EXACT_COST * len(locations) / total

    def _biases_at(self, locations: Ints, first: int, octaves: int) -> Floats:
        biases = self._biases(self._scorer.pyramid.chain_levels(first, octaves))
        return biases[locations[:, LEVEL], locations[:, NODE]]


def _prefilter_grammar(grammar: Grammar, pruning: Sequence[PruningThresholds]) -> Grammar:
    """The grammar of the prefilters, whose scores are the first bounds."""
    components = tuple(
        replace(rule, children=(Anchor(index),), bias=tuple(np.add(rule.bias, own.stages[0, 2])))
        for index, (rule, own) in enumerate(zip(grammar.components, pruning, strict=True))
    )
    return Grammar(tuple(own.prefilter for own in pruning), (), components, grammar.padding)


def _with_neighbours(locations: Ints) -> Ints:
    """The locations and the eight around each, once each, in the order of their levels."""
    around = (locations[:, None] + _STEPS).reshape(-1, 4)
    keys = np.unique(_keys(around[(around >= 0).all(axis=1)]))
    grown: Ints = (keys[:, None] >> _SHIFTS & _MASKS).astype(np.int32)
    return grown


def _peaks(locations: Ints, scores: Floats) -> Flags:
    """Which locations are local maxima, as in `find_locations`. A missing neighbour is lower."""
    keys, steps = _keys(locations), _keys(_STEPS)
    order, wanted = np.argsort(keys), keys[:, None] + steps
    nearest = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    around, own = scores[nearest], scores[:, None]
    higher = (keys[nearest] == wanted) & np.where(steps < 0, around >= own, around > own)
    found: Flags = ~higher.any(axis=1)
    return found


def _best_of_each(locations: Ints, scores: Floats) -> Ints:
    """For each distinct location, the index of its best score; the first, if several tie."""
    best_first = np.argsort(-scores, kind="stable")
    return best_first[np.unique(_keys(locations)[best_first], return_index=True)[1]]


def _keys(locations: Ints) -> Ints:
    keys: Ints = locations @ (1 << _SHIFTS)
    return keys
