"""The schedule of voc-release5.

The original also feeds in each positive mirrored. A mirrored pair of components gives that the
same feature vector, so here each positive counts twice instead.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles
from findling.core.logistic import logistic
from findling.data.allowed_overlaps import AllowedOverlaps
from findling.data.dataset import Dataset
from findling.dpm.detector import PartDetector
from findling.dpm.settings import DpmSettings
from findling.dpm.training.class_state import Classes, ClassState, initial_state
from findling.dpm.training.images import ImageAugmenter, Variant
from findling.dpm.training.init import root_shapes
from findling.dpm.training.mining.latent import GOOD_IOU
from findling.dpm.training.mining.miner import HARD_MARGIN, MiningOptions
from findling.dpm.training.runner import MiningRunner, extend
from findling.dpm.training.state import TrainingState, TrainingStep
from findling.dpm.training.svm import pruning
from findling.dpm.training.svm.cache import MinedExamples
from findling.dpm.training.svm.solver import SvmObjective, SvmProblem, fit_by_working_set
from findling.features.pyramid import Pyramid
from findling.training.context import TrainContext

_OBJECTIVE = SvmObjective(
    c=0.001, positive_weight=2, rounding=0, sharpness=1000, tolerance=1e-6, max_steps=1000
)
_COMPONENTS = 3
_PART_SIDE = 6
_DETECTION_INTERVAL = 10
_FEW_PICTURES = 200
_NEGATIVES = 24000
_MINED_ENOUGH, _RELABELLED_ENOUGH = 1.05, 0.999
_MISSED_FRACTION = 0.05
# The search may trade a hair of overlap for score.
_RELABELLING = MiningOptions(interval=5, positives=True, min_iou=GOOD_IOU - 0.01, cropped=True)
# The original has no limit for an image. It bounds what the threads hold.
_MINING = MiningOptions(interval=4, negatives=2000)


class _Stage(NamedTuple):
    """So many relabellings of the positives, each with so many rounds of mining negatives."""

    name: str
    relabellings: int
    minings: int
    merged: bool = True
    parts: bool = False
    final: bool = False


_STAGES = (
    _Stage("Learning mirrored roots", 4, 3, merged=False),
    _Stage("Merging components", 1, 5),
    _Stage("Learning parts", 8, 10, parts=True),
    _Stage("Mining all pictures", 1, 5, parts=True, final=True),
)


class PaperSchedule:
    """The original's stages, with the interface of `DefaultSchedule`."""

    def __init__(self, data: Dataset, settings: DpmSettings, ctx: TrainContext) -> None:
        self._data, self._settings, self._ctx = data, settings, ctx
        self.validation = ctx.validation  # Never run: the original trains on every picture.
        classes = []
        for name, sizes in zip(data.classes, root_shapes.box_sizes(data), strict=True):
            groups = root_shapes.aspect_groups(sizes, settings.components or _COMPONENTS)
            own = initial_state(data, name, root_shapes.paper_mixture(sizes, groups), groups)
            # The original needs pictures without the class. Where there are none, make do.
            classes.append(replace(own, own_background=all(name in s.labels for s in data)))
        self.start = TrainingState(tuple(classes))
        self._between = AllowedOverlaps.of(data).between
        self._zoom = root_shapes.paper_zoom(settings.smallest)
        mixtures = [c.mixture for c in classes]
        root_shapes.warn_of_small_boxes(data, mixtures, self._zoom, _RELABELLING.min_iou)
        augmenter = ImageAugmenter(data.samples, self._zoom, ctx.seed, ctx.read)
        self.runner = MiningRunner(augmenter, ctx, fit_by_working_set)
        self._labelled = [(index, 0) for index, sample in enumerate(data) if sample.usable.any()]
        self._objective = replace(_OBJECTIVE, c=settings.c or _OBJECTIVE.c)

    def steps(self) -> Iterator[TrainingStep]:
        yield TrainingStep("Starting", len(self._data), 0.3, self._initialise)
        for stage in _STAGES:
            images = len(self._labelled) + stage.minings / 2 * len(self._background(stage.final))
            for number in range(stage.relabellings):
                run = partial(self._round, stage, number)
                yield TrainingStep(stage.name, images, 3 if stage.parts else 1, run)

    def finish(self, state: TrainingState) -> PartDetector:
        """The detector, with each class's margins shifted from its own threshold to the mean."""
        thresholds = [np.quantile(c.scores()[c.positive], _MISSED_FRACTION) for c in state.classes]
        interval, mean = self._settings.interval or _DETECTION_INTERVAL, float(np.mean(thresholds))
        models = tuple(
            own.to_model((1, mean - threshold), interval)
            for own, threshold in zip(state.classes, thresholds, strict=True)
        )
        pyramid = Pyramid(interval=interval, zoom=self._zoom)
        return PartDetector(models, pyramid, float(logistic(mean)), cross_class_iou=self._between)

    def _initialise(self, state: TrainingState) -> TrainingState:
        variants = [(index, 0) for index in range(len(self._data))]
        each = -(-_NEGATIVES // 2 // len(self._background(final=True)))
        classes = self.runner.initialise(state.classes, variants, _MINING.interval, each)
        classes = self.runner.split(classes, self._settings.mirror is not False)
        objective = replace(self._objective, positive_weight=1, sharpness=0)
        return TrainingState(self.runner.fit(classes, objective))

    def _round(self, stage: _Stage, number: int, state: TrainingState) -> TrainingState:
        """Relabel the positives, then mine and fit in turn."""
        # Unmerged components are separate SVMs, so their regularisers add up.
        objective = self._objective if stage.merged else replace(self._objective, sharpness=0)
        classes: Classes = state.classes
        if number == 0 and not stage.final:
            random = np.random.default_rng(self._ctx.seed)
            parts = self._settings.parts * stage.parts
            classes = [c.with_new_parts(parts, _PART_SIDE, random) for c in classes]
        if not stage.final:
            before, classes = classes, self._relabel(classes, stage.merged)
            old, new = (_positive_losses(group, objective) for group in (before, classes))
            if number and (new >= _RELABELLED_ENOUGH * old).all():
                return replace(state, converged=stage.name)
        cursor = state.cursor
        for mining in range(stage.minings):
            enough = False
            if mining or not number:  # Later rounds start with the negatives of the last.
                cached = _values(classes, objective)
                # Where nothing is hard, easy negatives still tell the SVM where to stop.
                min_margin = HARD_MARGIN - mining * any(c.positive.all() for c in classes)
                classes, cursor, complete = self._mine(classes, stage, cursor, min_margin)
                grown = _values(classes, objective) >= _MINED_ENOUGH * cached
                enough = mining > 0 and complete and not grown.any()
            if not enough or number == stage.relabellings - 1:
                classes = [self._shrunk(c) for c in self.runner.fit(classes, objective)]
            if self._ctx.budget.stop_if_spent():
                break
            pairs = zip(state.classes, classes, strict=True)
            kept = tuple(new if new.has_both_signs else old for old, new in pairs)
            state = TrainingState(kept, cursor)
            if enough:
                break
        return state

    def _relabel(self, classes: Classes, merged: bool) -> list[ClassState]:
        options = replace(_RELABELLING, merged=merged)
        mined = list(self.runner.mine(classes, self._labelled, options, reserve=0))
        return extend([c.subset(~c.positive) for c in classes], mined)

    def _mine(
        self, classes: Classes, stage: _Stage, cursor: int, min_margin: float
    ) -> tuple[list[ClassState], int, bool]:
        """The classes and cursor once a cache is full, and whether no negative was left out."""
        variants = self._background(stage.final)
        variants = variants[cursor % len(variants) :] + variants[: cursor % len(variants)]
        options = replace(_MINING, merged=stage.merged, min_margin=min_margin)
        free = np.array([self._capacity(c) - len(c.keys) for c in classes])
        mined: list[MinedExamples] = []
        complete = True
        for found in self.runner.mine(classes, variants, options, reserve=0):
            mined.append(found)
            counts = np.array([sum(map(len, stars)) for stars in found])
            free -= counts
            complete &= bool(free.min() > 0 and counts.max() < options.negatives)
            if free.min() <= 0:
                break
        grown = [pruning.without_repeats(c) for c in extend(classes, mined)]
        return grown, cursor + len(mined), complete

    def _capacity(self, own: ClassState) -> int:
        positives = int(own.positive.sum())
        fitting = own.capacity(self._settings.cache_mb / len(self._data.classes))
        return max(min(max(10 * positives, _NEGATIVES + positives), fitting), 2 * positives)

    def _shrunk(self, own: ClassState) -> ClassState:
        """Keep the support vectors, and the hardest others in half of the room that is left."""
        free = self._capacity(own) - int(own.positive.sum())
        supports = int((own.scores()[~own.positive] >= -1 - 1e-4).sum())
        return pruning.hardest(own, min((free + supports) // 2, free), -np.inf)

    def _background(self, final: bool) -> list[Variant]:
        order = np.random.default_rng(self._ctx.seed).permutation(len(self._data)).tolist()
        chosen: set[int] = set()
        for own in self.start.classes:
            free = [i for i in order if own.mines(self._data.samples[i].labels)]
            chosen.update(free if final else free[:_FEW_PICTURES])
        return [(index, 0) for index in order if index in chosen]


def _values(classes: Classes, objective: SvmObjective) -> Doubles:
    return np.array([SvmProblem(c, objective).value(c.weights)[0] for c in classes])


def _positive_losses(classes: Classes, objective: SvmObjective) -> Doubles:
    return np.array(
        [SvmProblem(c, objective).losses(c.weights)[0][c.positive].sum() for c in classes]
    )
