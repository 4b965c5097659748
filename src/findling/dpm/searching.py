"""Searching a pyramid for the objects of several grammars, exactly or with a cascade."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from findling.arrays import Floats
from findling.dpm.cascade.projection import project
from findling.dpm.cascade.search import CascadeSearch
from findling.dpm.cascade.thresholds import Cascade
from findling.dpm.grammar import Grammar
from findling.dpm.parsing import NODE, find_locations
from findling.dpm.scoring import Parses, Scorer, batches
from findling.features.pyramid import Pyramid
from findling.runtime.parallel.threads import parallel_map


class Ranking(NamedTuple):
    """The parses of one grammar, best first, and the nodes of its components in the scorer."""

    scorer: Scorer
    nodes: list[int]
    parses: Parses


class Searcher:
    """Searches a picture's pyramid for every grammar, a chain at a time. Threads may share it."""

    def __init__(
        self,
        grammars: Sequence[Grammar],
        pyramid: Pyramid,
        peaks_only: bool,
        cascade: Cascade | None,
    ) -> None:
        self._pyramid, self._peaks_only, self._cascade = pyramid, peaks_only, cascade
        self._padding = tuple(np.max([grammar.padding for grammar in grammars], axis=0).tolist())
        self._scorers: list[Scorer] = []
        self._pruned: list[CascadeSearch] = []
        for batch in batches(grammars):
            own = [grammars[index] for index in batch]
            self._scorers.append(scorer := Scorer(own, pyramid, choose=not peaks_only))
            if cascade:
                pruning = [cascade.pruning[index] for index in batch]
                self._pruned.append(CascadeSearch(scorer, own, cascade.pca, pruning, peaks_only))

    def search(self, planes: Floats, cutoff: float) -> list[Ranking]:
        """What each grammar finds above a margin."""
        chains = parallel_map(partial(self._chain, planes, cutoff), range(self._pyramid.interval))
        return [
            ranking
            for scorer, *groups in zip(self._scorers, *chains, strict=True)
            for ranking in _rankings(scorer, groups)
        ]

    def _chain(self, planes: Floats, cutoff: float, first: int) -> list[Parses]:
        """Each scorer's parses above a margin, in the chain that starts at level `first`."""
        levels, cascade = self._pyramid.chain(planes, first), self._cascade
        if cascade is None or cutoff < cascade.lowest:
            return [_narrow(self._dense(own, levels, first, cutoff)) for own in self._scorers]
        projected, found = project(levels, cascade.pca, self._padding), []
        for scorer, pruned in zip(self._scorers, self._pruned, strict=True):
            parses = pruned.search(levels, projected, first, min(cutoff, cascade.highest))
            parses = parses or self._dense(scorer, levels, first, cutoff)
            found.append(parses[parses.scores > cutoff])
        return found

    def cost(self, planes: Floats, cutoff: float) -> float:
        """The cascade's estimated cost in the first chain, as a fraction of the exact search's."""
        if self._cascade is None or cutoff < self._cascade.lowest:
            return 1.0
        levels, capped = self._pyramid.chain(planes, 0), min(cutoff, self._cascade.highest)
        projected = project(levels, self._cascade.pca, self._padding)
        costs = [own.candidates(levels, projected, 0, capped)[1] for own in self._pruned]
        return float(np.mean(costs))

    def _dense(self, scorer: Scorer, levels: Sequence[Floats], first: int, cutoff: float) -> Parses:
        maps = scorer.score(levels, first)
        locations = find_locations(maps, scorer.goals, cutoff, self._peaks_only)
        return scorer.parse(maps, first, locations)


def _narrow(parses: Parses) -> Parses:
    """The parses with 16-bit leaves if those fit. At a threshold of 0 they fill the memory."""
    if parses.leaves.max(initial=0) > np.iinfo(np.int16).max:
        return parses
    return replace(parses, leaves=parses.leaves.astype(np.int16))


def _rankings(scorer: Scorer, groups: Sequence[Parses]) -> Iterator[Ranking]:
    components = scorer.graph.components
    component_ids = np.concatenate(
        [scorer.graph.grammar_indices(own.locations[:, NODE]) for own in groups]
    )
    scores = np.concatenate([group.scores for group in groups])
    parses = Parses.join(groups, np.lexsort((-scores, component_ids)))
    counts = np.bincount(component_ids, minlength=len(components))
    for nodes, count, end in zip(components, counts, counts.cumsum(), strict=True):
        yield Ranking(scorer, nodes, parses[end - count : end])
