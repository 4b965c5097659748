"""The default schedule, made for few pictures and little time.

Where the original relabels and mines in separate passes over the same pictures, each round here
does both at once, for all classes, on augmentations that the model has not seen before.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from findling.data.allowed_overlaps import AllowedOverlaps
from findling.data.dataset import Dataset
from findling.dpm.detector import PartDetector
from findling.dpm.settings import DpmSettings
from findling.dpm.training.class_state import Classes, ClassState, initial_state
from findling.dpm.training.images import FOLDS, ImageAugmenter, Variant
from findling.dpm.training.init import root_shapes
from findling.dpm.training.margin_calibration import MarginScale, calibrate, cross_validate
from findling.dpm.training.mining.miner import MiningOptions
from findling.dpm.training.runner import MiningRunner, collect, extend
from findling.dpm.training.sampler import ImageSampler
from findling.dpm.training.state import TrainingState, TrainingStep
from findling.dpm.training.svm import pruning
from findling.dpm.training.svm.solver import SvmObjective, fit_whole
from findling.features.pyramid import Pyramid
from findling.runtime.allocator import release_freed_memory
from findling.runtime.parallel.threads import parallel_map
from findling.training.context import TrainContext

_ROUND_SIZES = (30, 200)  # The fewest and the most labelled images between two fits.
_ROOT_ROUNDS, _ROOT_EPOCHS = 4, 0.5
_PART_ROUNDS, _PART_EPOCHS = 6, 2.0
_ROOT_FRACTION = 0.35  # Of a budget.
_INITIAL_COST, _PART_COST = 0.3, 3.0  # Of an image, against one searched with roots.
_SEARCH_COST = 2.0  # Of a validation picture, against a mined image.
_CONTEXT_COST = 0.25  # Of rescoring its predictions, likewise.
_LATE_ROUNDS = 2
_MAX_INITIAL_BOXES = 20_000
_MINED_MB = 500  # A round ends once its examples take this, or cache_mb if that is more.
_ROOTS, _PARTS = "Learning roots", "Learning parts"
_DETECTION_INTERVAL = 6
_RANDOM_NEGATIVES = 10  # Of an image.
_MINING = MiningOptions(
    interval=3, positives=True, negatives=40, negatives_per_box=10, distinct=True, iou_reward=2
)
_EASY_MARGIN = -1.2
_OBJECTIVE = SvmObjective(
    c=0.02, positive_weight=10, rounding=0.5, sharpness=0, tolerance=1e-4, max_steps=200
)


class _Round(NamedTuple):
    """One round of mining. `late` ones come after validation, and see the held-out pictures."""

    size: int
    first: bool
    late: bool


class DefaultSchedule:
    """Its `steps` lead from the state `start` to one that `finish` makes a detector of."""

    def __init__(self, data: Dataset, settings: DpmSettings, ctx: TrainContext) -> None:
        self._data, self._settings, self._seed = data, settings, ctx.seed
        self._budget, self.validation = ctx.budget, ctx.validation
        sizes = root_shapes.box_sizes(data)
        groups = [
            root_shapes.aspect_groups(own, settings.components or root_shapes.component_count(own))
            for own in sizes
        ]
        mixtures, self._zoom = root_shapes.fitted_mixtures(sizes, groups, settings.smallest)
        root_shapes.warn_of_small_boxes(data, mixtures, self._zoom, _MINING.min_iou)
        classes = map(partial(initial_state, data), data.classes, mixtures, groups)
        self.start = TrainingState(tuple(classes))
        self._overlaps = AllowedOverlaps.of(data)
        augmenter = ImageAugmenter(data.samples, self._zoom, ctx.seed, ctx.read, reframe=True)
        self.runner = MiningRunner(augmenter, ctx, fit_whole)
        self._sampler = ImageSampler(data.samples, ctx.seed)
        pictures = min(len(self._sampler.labelled), _ROUND_SIZES[1])
        self._initial_size = max(pictures, 2 * _ROUND_SIZES[0], len(data.classes))
        self._objective = replace(_OBJECTIVE, c=settings.c or _OBJECTIVE.c)

    def steps(self) -> Iterator[TrainingStep]:
        each = 1 + self._sampler.background_ratio
        yield TrainingStep("Starting", self._initial_size * each, _INITIAL_COST, self._initialise)
        roots = list(self._round_sizes(_ROOT_ROUNDS, _ROOT_EPOCHS))
        parts = list(self._round_sizes(_PART_ROUNDS, _PART_EPOCHS)) if self._settings.parts else []
        for number, size in enumerate(roots + parts):
            plan = _Round(size, number == 0, number >= len(roots + parts) - _LATE_ROUNDS)
            if number < len(roots):
                yield TrainingStep(_ROOTS, size * each, 1, partial(self._root_round, plan))
            else:
                yield TrainingStep(_PARTS, size * each, _PART_COST, partial(self._part_round, plan))

    def finish(self, state: TrainingState) -> PartDetector:
        lines, threshold = state.scale or self._scale(state)
        interval = self._settings.interval or _DETECTION_INTERVAL
        within, between = self._overlaps
        models = tuple(
            own.to_model(line, interval, within[own.name])
            for own, line in zip(state.classes, lines, strict=True)
        )
        pyramid = Pyramid(interval=interval, zoom=self._zoom)
        return PartDetector(models, pyramid, threshold, peaks_only=True, cross_class_iou=between)

    def _scale(self, state: TrainingState) -> MarginScale:
        objective, must_stop = self._objective, self._budget.stop_if_spent
        held_out = parallel_map(lambda c: cross_validate(c, objective, must_stop), state.classes)
        return calibrate(list(held_out))

    def _round_sizes(self, rounds: int, epochs: float) -> Iterator[int]:
        """The images of each round: more as the model settles, since a fit is costly."""
        pictures = max(len(self._sampler.labelled), len(self._sampler.background) // 2)
        seen = 0
        while seen < max(rounds * _ROUND_SIZES[0], epochs * pictures):
            yield (size := int(np.clip(min(seen, pictures / 2), *_ROUND_SIZES)))
            seen += size

    def _initialise(self, state: TrainingState) -> TrainingState:
        """The first roots. Held-out boxes help in the left-right split, but are not fitted."""
        variants = self._sampler.draw(0, self._initial_size, mirror=False)
        boxes = np.cumsum([len(self._data.samples[index].boxes) for index, _ in variants])
        fitting = int(np.searchsorted(boxes, _MAX_INITIAL_BOXES))
        del variants[max(fitting, _ROUND_SIZES[0], 2 * len(state.classes)) :]
        held_out = self.validation.held_out
        classes: Classes = state.classes
        for is_held_out, negatives in ((False, _RANDOM_NEGATIVES), (True, 0)):
            own = [at for at in variants if (at[0] in held_out) == is_held_out]
            classes = self.runner.initialise(classes, own, _MINING.interval, negatives)
        classes = self.runner.split(classes, self._settings.mirror)
        keys = [key for index in held_out for key in self.runner.augmenter.box_keys(index)]
        classes = [c.subset(~(c.positive & np.isin(c.keys, keys))) for c in classes]
        return TrainingState(self.runner.fit(classes, self._objective))

    def _root_round(self, plan: _Round, state: TrainingState) -> TrainingState:
        for_parts = (1 - _ROOT_FRACTION) * self._budget.seconds if self._budget.is_limited else 0
        parts_are_next = not plan.first and self._can_afford_parts(state)
        if parts_are_next and self._budget.stop_if_spent(for_parts):
            return replace(state, converged=_ROOTS)
        classes = [c.subset(~c.positive) for c in state.classes] if plan.first else state.classes
        return self._round(state, classes, plan)

    def _part_round(self, plan: _Round, state: TrainingState) -> TrainingState:
        classes = list(state.classes)
        lack_parts = not all(c.mixture.has_parts for c in classes)
        if lack_parts and not plan.late and self._can_afford_parts(state):
            random, count = np.random.default_rng(self._seed), self._settings.parts
            classes = [
                c if c.mixture.has_parts else c.with_new_parts(count, None, random) for c in classes
            ]
        return self._round(state, classes, plan)

    def _can_afford_parts(self, state: TrainingState) -> bool:
        """Whether there is time for the two rounds that parts need to catch up with roots."""
        one_round = _ROUND_SIZES[0] * self.runner.image_seconds + self.runner.fit_seconds
        seconds = _PART_COST * (2 * one_round + self._reserve(state))
        wanted = self._settings.parts > 0 and not state.scale
        return wanted and not self._budget.stop_if_spent(seconds)

    def _reserve(self, state: TrainingState) -> float:
        """Seconds for one more fit and the context, and for the scale and validation if due."""
        validation, fits, images = self.validation, 1.3, 1.0
        if len(state.classes) > 1:
            images += _CONTEXT_COST * len(validation.val_indices)
        if not state.scale:
            fits += 0.8 * FOLDS
        if self._awaits_validation(state):
            fits += 1
            images += _SEARCH_COST * validation.picture_count + len(validation.held_out)
        return fits * self.runner.fit_seconds + images * self.runner.image_seconds

    def _awaits_validation(self, state: TrainingState) -> bool:
        return bool(self.validation.is_pending and state.cursor and not state.scale)

    def _round(self, state: TrainingState, classes: Classes, plan: _Round) -> TrainingState:
        """The state after a round, before which the validation runs if it is due."""
        budget, mirror = self._budget, any(c.mixture.mirrored for c in classes)
        variants = self._sampler.draw(state.cursor, plan.size, mirror)
        due = self._awaits_validation(state) and (
            plan.late or budget.stop_if_spent(self._reserve(state))
        )
        if due and not budget.interrupted:
            state = replace(state, scale=self._scale(state))
            self.validation = self.validation.run(self.finish(state))
            variants[:0] = self._sampler.catch_up(self.validation.held_out, state.cursor, mirror)
        elif not state.scale:
            variants = [at for at in variants if at[0] not in self.validation.held_out]
        if budget.stop_if_spent(self._reserve(state)) or not variants:
            return state
        return self._mine_and_fit(state, classes, variants, plan)

    def _mine_and_fit(
        self, state: TrainingState, classes: Classes, variants: list[Variant], plan: _Round
    ) -> TrainingState:
        """The state after mining and a fit. A class without examples stays as it is."""
        merged = not plan.first
        options, reserve = replace(_MINING, merged=merged), self._reserve(state)
        max_bytes = 1e6 * max(self._settings.cache_mb, _MINED_MB)
        mined = collect(self.runner.mine(classes, variants, options, reserve), max_bytes)
        cursor = state.cursor + math.ceil(plan.size * len(mined) / len(variants))
        grown = extend(classes, mined)
        del mined
        release_freed_memory()
        for index, before in enumerate(classes):  # In place, so that each copy frees the last.
            grown[index] = pruning.without_unlabelled(grown[index], grown[index].rows_after(before))
            grown[index] = self._bounded(grown[index], -np.inf)
        fitted = self.runner.fit(grown, self._objective)
        if self._budget.stop_if_spent():
            return state
        if merged:
            # A fit sees only the hardest negatives, and may let others in. Half a step keeps a
            # weak class from swinging between the two.
            fitted = tuple(new.averaged_with(old) for old, new in zip(classes, fitted, strict=True))
        kept = (
            self._bounded(new, _EASY_MARGIN) if new.has_both_signs else old
            for old, new in zip(state.classes, fitted, strict=True)
        )
        return replace(state, classes=tuple(kept), cursor=cursor)

    def _bounded(self, own: ClassState, min_margin: float) -> ClassState:
        capacity = own.capacity(self._settings.cache_mb / len(self._data.classes))
        own = pruning.newest_positives(own, capacity // 2)
        return pruning.hardest(own, capacity - own.positive.sum(), min_margin)
