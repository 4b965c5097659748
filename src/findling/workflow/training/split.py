"""Choosing the pictures on which a model is examined."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from findling.arrays import Flags, Ints
from findling.data.dataset import Dataset
from findling.media.pictures.reader import PictureReader
from findling.workflow.training.near_duplicates import NearDuplicates

_SHARE = 0.2
_ASKED = (6, 40)  # The limits that a budget may set.
_SECONDS_A_PICTURE = 3
_MAX_TAKEN = 0.4  # Of the pictures, and of each class's boxes, near-duplicates included.
_MAX_AT_A_PINCH = 0.75  # Of a class's boxes. A threshold that was never tried may find nothing.
_MAX_FITTED = 6
_MAX_TRIED = 400  # Each is compared with all the others.
_DECODED_PIXELS_A_SECOND = 1e7  # Of the budget. For PNG, that takes about a tenth of it.
_MIN_DECODED = 64


class ValidationSplit(NamedTuple):
    """`held_out` is the `asked` pictures and their near-duplicates. `fitted` are a few others."""

    asked: frozenset[int]
    held_out: frozenset[int]
    fitted: frozenset[int]


def split_for_validation(
    data: Dataset, read: PictureReader, seed: int, budget: float
) -> ValidationSplit:
    """About a fifth of the pictures with objects, and background pictures in proportion."""
    boxes = np.array([(s.labels[s.usable, None] == data.classes).sum(axis=0) for s in data])
    pixels = np.mean([sample.width * sample.height for sample in data])
    twins = NearDuplicates(
        data, read, max(budget * _DECODED_PIXELS_A_SECOND / float(pixels), _MIN_DECODED)
    )
    order = np.random.default_rng(seed).permutation(len(data))
    order = order[twins.readable[order]]
    labelled, background = order[boxes[order].any(axis=1)], order[~boxes[order].any(axis=1)]
    sizes = np.array([len(labelled), min(len(background), len(labelled))])
    share = min(_SHARE, np.clip(budget / _SECONDS_A_PICTURE, *_ASKED) / max(sizes.sum(), 1))
    quotas = (share * sizes).round().astype(int).tolist()
    held = np.zeros(len(data), bool)

    def take(index: int, most_of_a_class: float = _MAX_TAKEN) -> bool:
        """Hold a picture out with its twins, if the rest are enough to learn from."""
        if held[index]:
            return False
        trial = held.copy()
        trial[twins.of(index)] = True
        shares = boxes[trial].sum(axis=0) / boxes.sum(axis=0).clip(1)
        enough = shares.max() <= most_of_a_class and trial.mean() <= _MAX_TAKEN
        if taken := bool(enough and twins.readable[index]):
            held[:] = trial
        return taken

    for most in (_MAX_TAKEN, _MAX_AT_A_PINCH):
        candidates = islice(_by_need(labelled, boxes > 0, held), _MAX_TRIED)
        if asked := list(islice((i for i in candidates if take(i, most)), quotas[0])):
            break
    if asked:
        asked += islice(filter(take, background[:_MAX_TRIED].tolist()), quotas[1])
    fitted = labelled[~held[labelled]][: min(-(-len(asked) // 2), _MAX_FITTED)]
    return ValidationSplit(*map(frozenset, (asked, np.flatnonzero(held).tolist(), fitted.tolist())))


def _by_need(candidates: Ints, shows: Flags, held: Flags) -> Iterator[int]:
    """Each next picture shows the class of which the least has been `held` by then."""
    totals = shows.sum(axis=0).clip(1)
    while len(candidates):
        available = shows[candidates]
        shares = np.where(available.any(axis=0), shows[held].sum(axis=0) / totals, np.inf)
        place = available[:, shares == shares.min()].any(axis=1).argmax()
        yield int(candidates[place])
        candidates = np.delete(candidates, place)
