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
from findling.dpm.cascade.derivation import SLACK, CascadeBuilder
from findling.dpm.cascade.thresholds import Cascade, are_stars, have_parts
from findling.dpm.detector import PartDetector, search_floor
from findling.dpm.parsing import LEVEL, NODE
from findling.errors import FindlingError
from findling.features.resample import to_planes

_PICTURES, _SIDE_CELLS = 8, 140  # How many are searched, and their most cells of the finest level.
_MARGIN_RANGE = (
    2.0  # Logits about the detector's threshold. Calibration and context move the one in use.
)
_MAX_COST = 0.4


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
    builder, usual = CascadeBuilder(grammars), search_floor(detector.threshold)
    lowest, highest = usual - _MARGIN_RANGE, usual + _MARGIN_RANGE
    pictures, slacks = [], np.full(len(grammars), SLACK)
    for picture in _crops(detector, samples, read):
        if must_stop():
            return detector
        pictures.append(picture)
        slacks = np.maximum(slacks, _needed_slacks(detector, builder, picture, lowest))
    cascade = Cascade(builder.pca, builder.pruning(slacks.tolist()), lowest, highest)
    pruned = replace(detector, cascade=cascade)
    costs = []
    for picture in pictures:
        if must_stop():
            return detector
        costs.append(pruned.searcher.cost(to_planes(picture), usual))
    return pruned if costs and np.mean(costs) <= _MAX_COST else detector


def _crops(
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
        max_start = np.maximum((sample.width, sample.height) - extent, 0)
        start = np.clip(centres(box)[0] - extent / 2, 0, max_start)
        left, top, right, bottom = np.append(start, start + extent).astype(int)
        with suppress(FindlingError):  # Training reports a damaged picture, when it meets it.
            yield np.ascontiguousarray(read(sample.path)[top:bottom, left:right])


def _needed_slacks(
    detector: PartDetector, builder: CascadeBuilder, picture: Pixels, cutoff: float
) -> list[float]:
    """For each class, the slack that would keep each of its detections at its own margin."""
    interval, found = detector.pyramid.interval, []
    searches = detector.search(picture, cutoff)
    for model, sampler, (scorer, nodes, parses) in zip(
        detector.class_models, builder.samplers, searches, strict=True
    ):
        kept = nms(scorer.boxes(parses.locations), model.nms_iou, model.nms_ioa)
        locations, witness_nodes = parses.locations[kept], np.array(list(sampler.bases))
        locations[:, NODE] = witness_nodes[np.searchsorted(nodes, locations[:, NODE])]
        found.append(locations)
    slacks = [0.0] * len(found)
    planes = to_planes(picture)
    for first in np.unique(np.concatenate(found)[:, LEVEL] % interval).tolist():
        levels = detector.pyramid.chain(planes, first)
        for index, locations in enumerate(found):
            own = _in_chain(locations, first, interval)
            observed = builder.samplers[index].sample(levels, own) if len(own) else []
            for regression, sampled in zip(builder.regressions[index], observed, strict=False):
                shortfalls = (
                    sampled.totals[:, None] - regression.bounds(sampled)
                ) / regression.errors
                slacks[index] = shortfalls.max(initial=slacks[index])
    return slacks


def _in_chain(locations: Ints, first: int, interval: int) -> Ints:
    own: Ints = locations[locations[:, LEVEL] % interval == first]
    own[:, LEVEL] //= interval
    return own
