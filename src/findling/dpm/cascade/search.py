"""Searching with a cascade: prefilters everywhere, PCA filters where they pass, then exact ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np

from findling.arrays import Flags, Floats, Ints
from findling.dpm.cascade.gates import Gate
from findling.dpm.cascade.lens import Lens
from findling.dpm.cascade.tracing import Tracer
from findling.dpm.grammar import Anchor, Grammar
from findling.dpm.parsing import LEVEL, NODE, X, Y, find_places, scores_at
from findling.dpm.scoring import Parses, Scorer

# What it costs to score one location, relative to the dense search's cost for one.
_ROUGH_COST, _EXACT_COST = 3.5, 45.0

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
        lens: Lens,
        gates: Sequence[Sequence[Gate]],
        peaks_only: bool,
    ) -> None:
        self._scorer, self._peaks_only, network = scorer, peaks_only, scorer.network
        self._prefilters = Scorer(list(map(_prefilter_grammar, grammars, gates)), scorer.pyramid)
        flat = [gate for own in gates for gate in own]
        self._pca, self._exact = Tracer(network, lens, flat), Tracer(network)
        self._biases = cache(network.biases)
        nodes = np.concatenate(network.components)
        self._nodes = np.zeros(len(self._prefilters.network.windows), np.int32)
        self._nodes[self._prefilters.goals] = nodes
        self._constants = np.zeros(len(network.windows), np.float32)  # Of the first bounds.
        self._constants[nodes] = [gate.stages[0, 2] for gate in flat]
        self._root_shapes = np.zeros((len(network.windows), 2), np.int64)
        self._root_shapes[nodes] = [gate.sketch.shape[:2] for gate in flat]

    def search(
        self, levels: Sequence[Floats], projected: Sequence[Floats], first: int, floor: float
    ) -> Parses | None:
        """The parses above a margin in a chain, unless the exact search would be quicker."""
        places, effort = self.candidates(levels, projected, first, floor)
        if effort > 1:
            return None
        trace = self._exact.trace(levels, places)
        margins = trace.totals + self._biases_at(places, first, len(levels))
        parses = Parses(margins, places, trace.leaves)[margins > floor]
        if len(parses.scores) and self._peaks_only:
            parses = parses[_peaks(parses.places, parses.scores)]
        elif len(parses.scores):
            positions = parses.places.copy()  # The components of a class compete for a position.
            positions[:, NODE] = self._scorer.network.owners(positions[:, NODE])
            parses = parses[_best_of_each(positions, parses.scores)]
        return self._scorer.in_pyramid(parses, first)

    def candidates(
        self, levels: Sequence[Floats], projected: Sequence[Floats], first: int, floor: float
    ) -> tuple[Ints, float]:
        """The locations that pass every stage, and the cost as a fraction of the exact search's.

        It returns none as soon as the cost is known to exceed 1.
        """
        maps = self._prefilters.score(levels[1:], first + self._scorer.pyramid.interval)
        places = find_places(maps, self._prefilters.goals, floor, False)
        total = maps.shapes[:, :2].prod(axis=1).sum() * len(self._prefilters.goals)
        effort = _ROUGH_COST * len(places) / total
        if not 0 < effort <= 1:
            return places[:0], effort
        bounds = scores_at(maps, places)
        places[:, NODE] = self._nodes[places[:, NODE]]
        places[:, LEVEL] += 1
        biases = self._biases_at(places, first, len(levels))
        prefiltered = bounds - biases - self._constants[places[:, NODE]]
        cutoffs = np.float32(floor) - biases
        trace = self._pca.trace(levels, places, projected, prefiltered, cutoffs)
        # Where parts move freely, the best location may be beside the one whose root fits.
        places = _with_neighbours(places[trace.totals > -np.inf])
        padded = np.array([level.shape[:2] for level in levels]) + 2 * (self._scorer.padding + 1)
        ends = places[:, Y : X + 1] + self._root_shapes[places[:, NODE]]
        places = places[(ends <= padded[places[:, LEVEL]]).all(axis=1)]
        return places, effort + _EXACT_COST * len(places) / total

    def _biases_at(self, places: Ints, first: int, octaves: int) -> Floats:
        biases = self._biases(self._scorer.pyramid.chain_levels(first, octaves))
        return biases[places[:, LEVEL], places[:, NODE]]


def _prefilter_grammar(grammar: Grammar, gates: Sequence[Gate]) -> Grammar:
    """The grammar of the prefilters, whose scores are the first bounds."""
    components = tuple(
        replace(rule, children=(Anchor(index),), bias=tuple(np.add(rule.bias, own.stages[0, 2])))
        for index, (rule, own) in enumerate(zip(grammar.components, gates, strict=True))
    )
    return Grammar(tuple(own.sketch for own in gates), (), components, grammar.padding)


def _with_neighbours(places: Ints) -> Ints:
    """The locations and the eight around each, once each, in the order of their levels."""
    around = (places[:, None] + _STEPS).reshape(-1, 4)
    keys = np.unique(_keys(around[(around >= 0).all(axis=1)]))
    grown: Ints = (keys[:, None] >> _SHIFTS & _MASKS).astype(np.int32)
    return grown


def _peaks(places: Ints, scores: Floats) -> Flags:
    """Which locations are local maxima, as in `find_places`. A missing neighbour is lower."""
    keys, steps = _keys(places), _keys(_STEPS)
    order, wanted = np.argsort(keys), keys[:, None] + steps
    nearest = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
    around, own = scores[nearest], scores[:, None]
    higher = (keys[nearest] == wanted) & np.where(steps < 0, around >= own, around > own)
    found: Flags = ~higher.any(axis=1)
    return found


def _best_of_each(places: Ints, scores: Floats) -> Ints:
    """For each distinct location, the index of its best score; the first, if several tie."""
    best_first = np.argsort(-scores, kind="stable")
    return best_first[np.unique(_keys(places)[best_first], return_index=True)[1]]


def _keys(places: Ints) -> Ints:
    return places @ (1 << _SHIFTS)
