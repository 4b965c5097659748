"""Searching with a cascade: sketches everywhere, rough filters where they pass, then exact ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from findling.arrays import Floats, Ints
from findling.dpm.cascade.gates import Gate
from findling.dpm.cascade.lens import Lens
from findling.dpm.cascade.places import best_of_each, peaks, with_neighbours
from findling.dpm.cascade.tracing import Tracer
from findling.dpm.grammar import Anchor, Grammar
from findling.dpm.parsing import LEVEL, NODE, X, Y, find_places, scores_at
from findling.dpm.scoring import Parses, Scorer

# What it costs to trace a place, against the exact search's cost for a place.
_ROUGH_COST, _EXACT_COST = 3.5, 45.0


class Pruner:
    """Finds what `scorer` would, less what the gates drop. Threads may share it."""

    def __init__(
        self,
        scorer: Scorer,
        grammars: Sequence[Grammar],
        lens: Lens,
        gates: Sequence[Sequence[Gate]],
        peaks_only: bool,
    ) -> None:
        self._scorer, self._peaks_only, network = scorer, peaks_only, scorer.network
        self._sketcher = Scorer(list(map(_sketched, grammars, gates)), scorer.pyramid)
        every_gate = [gate for own in gates for gate in own]
        self._rough, self._exact = Tracer(network, lens, every_gate), Tracer(network)
        self._biases = cache(network.biases)
        nodes = np.concatenate(network.components)
        self._nodes = np.zeros(len(self._sketcher.network.windows), np.int32)  # By the sketcher's.
        self._nodes[self._sketcher.goals] = nodes
        self._constants = np.zeros(len(network.windows), np.float32)  # Of the first hopes.
        self._constants[nodes] = [gate.stages[0, 2] for gate in every_gate]
        self._root_shapes = np.zeros((len(network.windows), 2), np.int64)
        self._root_shapes[nodes] = [gate.sketch.shape[:2] for gate in every_gate]

    def search(
        self, levels: Sequence[Floats], rough: Sequence[Floats], first: int, floor: float
    ) -> Parses | None:
        """The parses above a margin in a chain, unless the exact search would be quicker."""
        places, effort = self.shortlist(levels, rough, first, floor)
        if effort > 1:
            return None
        trace = self._exact.trace(levels, places)
        margins = trace.totals + self._biases_at(places, first, len(levels))
        parses = Parses(margins, places, trace.leaves)[margins > floor]
        if len(parses.scores) and self._peaks_only:
            parses = parses[peaks(parses.places, parses.scores)]
        elif len(parses.scores):
            rivals = parses.places.copy()  # The components of a class compete for a position.
            rivals[:, NODE] = self._scorer.network.owners(rivals[:, NODE])
            parses = parses[best_of_each(rivals, parses.scores)]
        return self._scorer.in_pyramid(parses, first)

    def shortlist(
        self, levels: Sequence[Floats], rough: Sequence[Floats], first: int, floor: float
    ) -> tuple[Ints, float]:
        """The places that deserve an exact score, and the effort as a share of the exact search's.

        It gives up when the effort is sure to pass 1.
        """
        maps = self._sketcher.score(levels[1:], first + self._scorer.pyramid.interval)
        places = find_places(maps, self._sketcher.goals, floor, False)
        everywhere = maps.shapes[:, :2].prod(axis=1).sum() * len(self._sketcher.goals)
        effort = _ROUGH_COST * len(places) / everywhere
        if not 0 < effort <= 1:
            return places[:0], effort
        hopes = scores_at(maps, places)
        places[:, NODE] = self._nodes[places[:, NODE]]
        places[:, LEVEL] += 1
        biases = self._biases_at(places, first, len(levels))
        sketched = hopes - biases - self._constants[places[:, NODE]]
        trace = self._rough.trace(levels, places, rough, (sketched, np.float32(floor) - biases))
        # Where parts move freely, the best place may be beside the one whose root fits.
        places = with_neighbours(places[trace.totals > -np.inf])
        padded = np.array([level.shape[:2] for level in levels]) + 2 * (self._scorer.padding + 1)
        ends = places[:, Y : X + 1] + self._root_shapes[places[:, NODE]]
        places = places[(ends <= padded[places[:, LEVEL]]).all(axis=1)]
        return places, effort + _EXACT_COST * len(places) / everywhere

    def _biases_at(self, places: Ints, first: int, octaves: int) -> Floats:
        biases = self._biases(self._scorer.pyramid.chain_levels(first, octaves))
        return biases[places[:, LEVEL], places[:, NODE]]


def _sketched(grammar: Grammar, gates: Sequence[Gate]) -> Grammar:
    """The grammar whose scores are the first hopes."""
    components = tuple(
        replace(rule, children=(Anchor(index),), bias=tuple(np.add(rule.bias, gate.stages[0, 2])))
        for index, (rule, gate) in enumerate(zip(grammar.components, gates, strict=True))
    )
    return Grammar(tuple(gate.sketch for gate in gates), (), components, grammar.padding)
