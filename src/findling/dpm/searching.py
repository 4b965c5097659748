"""Searching a pyramid for the objects of several grammars, exactly or with a cascade."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from findling.arrays import Floats
from findling.dpm.cascade.gates import Cascade
from findling.dpm.cascade.lens import roughen
from findling.dpm.cascade.search import CascadeSearch
from findling.dpm.grammar import Grammar
from findling.dpm.parsing import NODE, find_places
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
                gates = [cascade.gates[index] for index in batch]
                self._pruned.append(CascadeSearch(scorer, own, cascade.lens, gates, peaks_only))

    def search(self, planes: Floats, floor: float) -> list[Ranking]:
        """What each grammar finds above a margin."""
        chains = parallel_map(partial(self._chain, planes, floor), range(self._pyramid.interval))
        return [
            ranking
            for scorer, *groups in zip(self._scorers, *chains, strict=True)
            for ranking in _rankings(scorer, groups)
        ]

    def _chain(self, planes: Floats, floor: float, first: int) -> list[Parses]:
        """Each scorer's parses above a margin, in the chain that starts at level `first`."""
        levels, cascade = self._pyramid.chain(planes, first), self._cascade
        if cascade is None or floor < cascade.lowest:
            return [_narrow(self._dense(own, levels, first, floor)) for own in self._scorers]
        projected, found = roughen(levels, cascade.lens, self._padding), []
        for scorer, pruned in zip(self._scorers, self._pruned, strict=True):
            parses = pruned.search(levels, projected, first, min(floor, cascade.highest))
            parses = parses or self._dense(scorer, levels, first, floor)
            found.append(parses[parses.scores > floor])
        return found

    def effort(self, planes: Floats, floor: float) -> float:
        """The cascade's estimated cost in the first chain, as a fraction of the exact search's."""
        if self._cascade is None or floor < self._cascade.lowest:
            return 1.0
        levels, cutoff = self._pyramid.chain(planes, 0), min(floor, self._cascade.highest)
        projected = roughen(levels, self._cascade.lens, self._padding)
        costs = [own.candidates(levels, projected, 0, cutoff)[1] for own in self._pruned]
        return float(np.mean(costs))

    def _dense(self, scorer: Scorer, levels: Sequence[Floats], first: int, floor: float) -> Parses:
        maps = scorer.score(levels, first)
        places = find_places(maps, scorer.goals, floor, self._peaks_only)
        return scorer.parse(maps, first, places)


def _narrow(parses: Parses) -> Parses:
    """The parses with 16-bit leaves if those fit. At a threshold of 0 they fill the memory."""
    if parses.leaves.max(initial=0) > np.iinfo(np.int16).max:
        return parses
    return replace(parses, leaves=parses.leaves.astype(np.int16))


def _rankings(scorer: Scorer, groups: Sequence[Parses]) -> Iterator[Ranking]:
    components = scorer.network.components
    owners = np.concatenate([scorer.network.owners(own.places[:, NODE]) for own in groups])
    scores = np.concatenate([group.scores for group in groups])
    parses = Parses.join(groups, np.lexsort((-scores, owners)))
    counts = np.bincount(owners, minlength=len(components))
    for nodes, count, end in zip(components, counts, counts.cumsum(), strict=True):
        yield Ranking(scorer, nodes, parses[end - count : end])
