"""Running the proposer over the training pictures, for the windows that the network will meet."""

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

_AN_OBJECT = 4  # Proposals that one object draws.
_TO_LEARN = 1.5  # The network learns from more mistakes than it will be asked about.
_SPARE = 3  # A busy picture may give this many times its share.


def mine(data: Dataset, propose: Propose, others: int, ctx: TrainContext) -> StateDict:
    """The `boxes`, `scores` and `pictures` of the proposals, from as many as there is time for.

    The header has the `floor`: the score that gives a labelled picture, on average, some proposals
    for each of its objects and so many `others`.
    """

    def search(index: int) -> Detections:
        try:
            pixels = ctx.read(data.samples[index].path)
        except FindlingError:  # Training reports a damaged picture, when it meets it.
            return Detections()
        return propose(pixels)[: _SPARE * _share(data.samples[index], _TO_LEARN * others)]

    order, finds = _in_turn(data, np.random.default_rng(ctx.seed)), {}
    with closing(parallel_map(search, order)) as results:
        for index, found in zip(order, results, strict=True):
            finds[index] = found
            ctx.report("Gathering proposals", len(finds) / len(order))
            if len(finds) < len(order) and ctx.budget.stop_if_spent():
                break
    labelled = [index for index in finds if len(data.samples[index].boxes)]
    ranked = np.sort(np.concatenate([finds[index].scores for index in labelled]))[::-1]

    def floor(each: float) -> float:
        wanted = sum(_share(data.samples[index], each) for index in labelled)
        return float(ranked[wanted]) if wanted < len(ranked) else 0.0

    lowest = floor(_TO_LEARN * others)
    kept = [found.at_least(lowest) for found in finds.values()]
    arrays = {
        "boxes": np.concatenate([found.boxes for found in kept]),
        "scores": np.concatenate([found.scores for found in kept]),
        "pictures": np.repeat(list(finds), list(map(len, kept))),
    }
    return StateDict({"floor": floor(others)}, arrays)


def _share(sample: Sample, others: float) -> int:
    return round(others) + _AN_OBJECT * len(sample.boxes)


def _in_turn(data: Dataset, random: np.random.Generator) -> list[int]:
    """A labelled picture, then one of background, and so on: any start is a fair sample."""
    labelled = np.array([len(sample.boxes) > 0 for sample in data])
    shuffled = [random.permutation(np.flatnonzero(own)) for own in (labelled, ~labelled)]
    return interleave(np.concatenate(shuffled).tolist(), lambda index: [labelled[index]])
