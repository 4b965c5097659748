"""Mining: running the proposer over the training pictures, for the network's training windows."""

from collections.abc import Callable
from contextlib import closing
from typing import TypeAlias

import numpy as np

from findling.arrays import Pixels
from findling.core.detections import Detections
from findling.core.interleaving import interleave
from findling.core.modelfile import StateDict
from findling.data.dataset import Dataset, Sample
from findling.errors import FindlingError
from findling.runtime.parallel.threads import parallel_map
from findling.training.context import TrainContext

Propose: TypeAlias = Callable[[Pixels], Detections]
"""Gives the proposer's whole ranked list for a picture of any size."""

_PROPOSALS_AN_OBJECT = 4  # Proposals that one object draws.
_TRAINING_SURPLUS = 1.5  # The network trains on more false positives than it will score.
_MAX_QUOTAS = 3  # A busy picture may give this many times its quota.


def mine(data: Dataset, propose: Propose, others: int, ctx: TrainContext) -> StateDict:
    """The `boxes`, `scores` and `pictures` of the proposals, from as many as there is time for.

    The header has the minimum score (`min_score`), which gives a labelled picture, on average, some
    proposals for each of its objects and so many `others`.
    """

    def search(index: int) -> Detections:
        try:
            pixels = ctx.read(data.samples[index].path)
        except FindlingError:  # Training reports a damaged picture, when it meets it.
            return Detections()
        return propose(pixels)[
            : _MAX_QUOTAS * _quota(data.samples[index], _TRAINING_SURPLUS * others)
        ]

    order, proposals = _interleaved(data, np.random.default_rng(ctx.seed)), {}
    with closing(parallel_map(search, order)) as results:
        for index, found in zip(order, results, strict=True):
            proposals[index] = found
            ctx.report("Gathering proposals", len(proposals) / len(order))
            if len(proposals) < len(order) and ctx.budget.stop_if_spent():
                break
    labelled = [index for index in proposals if len(data.samples[index].boxes)]
    ranked = np.sort(np.concatenate([proposals[index].scores for index in labelled]))[::-1]

    def min_score(each: float) -> float:
        wanted = sum(_quota(data.samples[index], each) for index in labelled)
        return float(ranked[wanted]) if wanted < len(ranked) else 0.0

    lowest = min_score(_TRAINING_SURPLUS * others)
    kept = [found.at_least(lowest) for found in proposals.values()]
    arrays = {
        "boxes": np.concatenate([found.boxes for found in kept]),
        "scores": np.concatenate([found.scores for found in kept]),
        "pictures": np.repeat(list(proposals), list(map(len, kept))),
    }
    return StateDict({"floor": min_score(others)}, arrays)


def _quota(sample: Sample, others: float) -> int:
    return round(others) + _PROPOSALS_AN_OBJECT * len(sample.boxes)


def _interleaved(data: Dataset, random: np.random.Generator) -> list[int]:
    """A labelled picture, then one of background, and so on: any start is a fair sample."""
    labelled = np.array([len(sample.boxes) > 0 for sample in data])
    shuffled = [random.permutation(np.flatnonzero(own)) for own in (labelled, ~labelled)]
    return interleave(np.concatenate(shuffled).tolist(), lambda index: [labelled[index]])
