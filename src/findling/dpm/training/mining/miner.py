"""Searching one view for latent positives and hard negatives, for all classes at once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from findling.core.boxes import areas
from findling.dpm.scoring import Scorer, batches
from findling.dpm.training.images import View
from findling.dpm.training.mining.class_miner import Hunt, Quest
from findling.dpm.training.state import Pupil
from findling.dpm.training.svm.cache import Examples
from findling.features.pyramid import Pyramid


class Miner:
    def __init__(self, pupils: Sequence[Pupil], pyramid: Pyramid, quest: Quest) -> None:
        self._pyramid, self._quest = pyramid, quest
        grammars = [pupil.mixture.grammar(pyramid.interval) for pupil in pupils]
        self._batches = [
            (Scorer([grammars[i] for i in batch], pyramid), [pupils[i] for i in batch])
            for batch in batches(grammars)
        ]

    def __reduce__(self) -> tuple[type["Miner"], tuple[list[Pupil], Pyramid, Quest]]:
        """A cluster's worker makes its own scorers, and has no use for the caches."""
        pupils = [replace(pupil, cache=()) for _, own in self._batches for pupil in own]
        return Miner, (pupils, self._pyramid, self._quest)

    def __call__(self, view: View) -> list[list[Examples]]:
        """Examples for each class and star."""
        view = view.cropped() if self._quest.cropped else view
        chains = [
            self._pyramid.chain(view.planes, first) for first in range(self._pyramid.interval)
        ]
        found = []
        for scorer, pupils in self._batches:
            hunts = [
                Hunt(scorer, np.array(nodes), pupil, view, self._quest)
                for pupil, nodes in zip(pupils, scorer.graph.components, strict=True)
            ]
            for chain, levels in enumerate(chains):
                idle = self._idle_octaves(scorer, view, chain, len(levels))
                first = chain + idle * self._pyramid.interval
                maps = scorer.score(levels[idle:], first)
                for hunt in hunts:
                    hunt.search(maps, first)
            found += [hunt.examples(chains) for hunt in hunts]
        return found

    def _idle_octaves(self, scorer: Scorer, view: View, chain: int, octaves: int) -> int:
        """A search for positives skips the octaves that serve only windows too small to fit."""
        if self._quest.negatives:
            return 0
        cells = self._pyramid.cell_sizes(self._pyramid.chain_levels(chain, octaves)[1:-1])
        widest = scorer.graph.windows[scorer.goals, 2:].prod(axis=1).max()
        least = areas(view.boxes[view.usable]).min(initial=np.inf)
        return int((widest * cells**2 < self._quest.least_iou * least).sum())
