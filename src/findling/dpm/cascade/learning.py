"""A cascade for a model that was just trained, held to what it finds in its training pictures."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path

import numpy as np

from findling.arrays import Ints, Pixels
from findling.core.boxes import centres, sizes
from findling.core.nms import nms
from findling.data.dataset import Sample
from findling.dpm.cascade.derivation import CAUTION, Draft
from findling.dpm.cascade.gates import Cascade, are_stars, have_parts
from findling.dpm.detector import PartDetector, search_floor
from findling.dpm.parsing import LEVEL, NODE
from findling.errors import FindlingError
from findling.features.resample import to_planes

_PICTURES, _SIDE_CELLS = 8, 140  # How many are searched, and their most cells of the finest level.
_LEEWAY = 2.0  # Logits about the detector's threshold. Calibration and context move the one in use.
_MAX_EFFORT = 0.4


def learn_cascade(
    detector: PartDetector,
    samples: Sequence[Sample],
    read: Callable[[Path], Pixels],
    must_stop: Callable[[], bool],
) -> PartDetector:
    """The detector with a cascade that keeps all that it finds in a few of the pictures.

    It comes back as it was if such a cascade would save little, or if time runs out.
    """
    grammars = detector.grammars
    if must_stop() or not (have_parts(grammars) and are_stars(grammars)):
        return detector
    draft, usual = Draft(grammars), search_floor(detector.threshold)
    lowest, highest = usual - _LEEWAY, usual + _LEEWAY
    pictures, cautions = [], np.full(len(grammars), CAUTION)
    for picture in _pieces(detector, samples, read):
        if must_stop():
            return detector
        pictures.append(picture)
        cautions = np.maximum(cautions, _needed_cautions(detector, draft, picture, lowest))
    cascade = Cascade(draft.lens, draft.gates(cautions.tolist()), lowest, highest)
    pruned = replace(detector, cascade=cascade)
    efforts = []
    for picture in pictures:
        if must_stop():
            return detector
        efforts.append(pruned.searcher.effort(to_planes(picture), usual))
    return pruned if efforts and np.mean(efforts) <= _MAX_EFFORT else detector


def _pieces(
    detector: PartDetector, samples: Sequence[Sample], read: Callable[[Path], Pixels]
) -> Iterator[Pixels]:
    """A few pictures, with the classes taking turns. A large one is cut around its object."""
    random = np.random.default_rng(0)
    shuffled = [samples[index] for index in random.permutation(len(samples))]
    queues = [[(s, name) for s in shuffled if name in s.labels] for name in detector.classes]
    turns = filter(None, chain.from_iterable(zip_longest(*queues)))
    side = _SIDE_CELLS * detector.pyramid.finest_cell
    for sample, name in list(dict(turns).items())[:_PICTURES]:
        box = sample.boxes[sample.labels == name][:1]
        extent = np.maximum(side, 1.5 * sizes(box)[0])
        room = np.maximum((sample.width, sample.height) - extent, 0)
        start = np.clip(centres(box)[0] - extent / 2, 0, room)
        left, top, right, bottom = np.append(start, start + extent).astype(int)
        with suppress(FindlingError):  # Training reports a damaged picture, when it meets it.
            yield np.ascontiguousarray(read(sample.path)[top:bottom, left:right])


def _needed_cautions(
    detector: PartDetector, draft: Draft, picture: Pixels, floor: float
) -> list[float]:
    """For each class, the caution that would keep each of its finds at that find's own margin."""
    interval, found = detector.pyramid.interval, []
    searches = detector.search(picture, floor)
    for kind, witness, (scorer, nodes, parses) in zip(
        detector.kinds, draft.witnesses, searches, strict=True
    ):
        kept = nms(scorer.boxes(parses.places), kind.nms_iou, kind.nms_ioa)
        places, witness_nodes = parses.places[kept], np.array(list(witness.ingredients))
        places[:, NODE] = witness_nodes[np.searchsorted(nodes, places[:, NODE])]
        found.append(places)
    cautions = [0.0] * len(found)
    planes = to_planes(picture)
    for first in np.unique(np.concatenate(found)[:, LEVEL] % interval).tolist():
        levels = detector.pyramid.chain(planes, first)
        for index, places in enumerate(found):
            own = _in_chain(places, first, interval)
            observed = draft.witnesses[index].observe(levels, own) if len(own) else []
            for forecast, evidence in zip(draft.forecasts[index], observed, strict=False):
                shortfalls = (evidence.totals[:, None] - forecast.hopes(evidence)) / forecast.errors
                cautions[index] = shortfalls.max(initial=cautions[index])
    return cautions


def _in_chain(places: Ints, first: int, interval: int) -> Ints:
    own: Ints = places[places[:, LEVEL] % interval == first]
    own[:, LEVEL] //= interval
    return own
