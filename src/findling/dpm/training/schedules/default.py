"""The default schedule, made for few pictures and little time.

Where the original relabels and mines in separate passes over the same pictures, each sweep here
does both at once, for all classes, on views that the model has not seen before.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from findling.data.allowed_overlaps import AllowedOverlaps
from findling.data.dataset import Dataset
from findling.dpm.detector import PartDetector
from findling.dpm.settings import DpmSettings
from findling.dpm.training.data_warnings import warn_of_gaps
from findling.dpm.training.finalise import make_kind
from findling.dpm.training.images import FOLDS, Album
from findling.dpm.training.init import root_shapes
from findling.dpm.training.init.left_right import split_by_facing
from findling.dpm.training.init.warped_examples import first_lesson
from findling.dpm.training.margin_calibration import Scale, calibrate, cross_validate
from findling.dpm.training.mining.class_miner import Quest
from findling.dpm.training.mining.miner import Miner
from findling.dpm.training.runner import Classroom, State, Step, collect, extend
from findling.dpm.training.sampler import Rota
from findling.dpm.training.state import Pupil, enrol
from findling.dpm.training.svm import pruning
from findling.dpm.training.svm.solver import Objective
from findling.features.pyramid import Pyramid
from findling.runtime.allocator import release_freed_memory
from findling.runtime.parallel.threads import parallel_map
from findling.training.context import TrainContext

_SWEEP = (30, 200)  # The fewest and the most labelled views between two fits.
_ROOT_SWEEPS, _ROOT_PASSES = 4, 0.5
_PART_SWEEPS, _PART_PASSES = 6, 2.0
_ROOT_SHARE = 0.35  # Of a budget.
_SEED_EFFORT, _PART_EFFORT = 0.3, 3.0  # Of a view, against one searched with roots.
_SEARCH_EFFORT = 2.0  # Of a validation picture, against a view.
_CONTEXT_EFFORT = 0.25  # Of rescoring its predictions, likewise.
_SWEEPS_AFTER_VALIDATION = 2
_MAX_SEED_BOXES = 20_000
_FINDS_MB = 500  # A sweep ends once its finds take this, or cache_mb if that is more.
_ROOTS = "Learning roots"
_MINING_INTERVAL, _DETECTION_INTERVAL = 3, 6
_RANDOM_NEGATIVES = 10  # Of a view.
_QUEST = Quest(positives=True, negatives=40, more=10, distinct=True, iou_reward=2)
_EASY = -1.2
_OBJECTIVE = Objective(
    c=0.02, positive_weight=10, rounding=0.5, sharpness=0, tolerance=1e-4, most_steps=200
)


class _Sweep(NamedTuple):
    """`late` ones come after validation, and so see the held-out pictures too."""

    size: int
    first: bool
    late: bool


class DefaultSchedule:
    def __init__(self, data: Dataset, settings: DpmSettings, ctx: TrainContext) -> None:
        self._data, self._settings, self._random_seed = data, settings, ctx.seed
        self._budget, self.validation = ctx.budget, ctx.validation
        sizes = root_shapes.box_sizes(data)
        groups = [
            root_shapes.aspect_groups(own, settings.components or root_shapes.component_count(own))
            for own in sizes
        ]
        mixtures, self._zoom = root_shapes.fitted_mixtures(sizes, groups, settings.smallest)
        warn_of_gaps(data, mixtures, self._zoom, _QUEST.least_iou)
        self.start = State(tuple(map(partial(enrol, data), data.classes, mixtures, groups)))
        self._overlaps = AllowedOverlaps.of(data)
        album = Album(data.samples, self._zoom, ctx.seed, ctx.read, reframed=True)
        self.room = Classroom(album, ctx)
        self._rota = Rota(data.samples, ctx.seed)
        pictures = min(len(self._rota.labelled), _SWEEP[1])
        self._seed_size = max(pictures, 2 * _SWEEP[0], len(data.classes))
        self._pyramid = Pyramid(interval=_MINING_INTERVAL, zoom=self.room.album.zoom)
        self._objective = replace(_OBJECTIVE, c=settings.c or _OBJECTIVE.c)

    def steps(self) -> Iterator[Step]:
        each = 1 + self._rota.background_share
        yield Step("Starting", self._seed_size * each, _SEED_EFFORT, self._seed)
        roots = list(self._sweep_sizes(_ROOT_SWEEPS, _ROOT_PASSES))
        parts = list(self._sweep_sizes(_PART_SWEEPS, _PART_PASSES)) if self._settings.parts else []
        for number, size in enumerate(roots + parts):
            sweep = _Sweep(
                size, number == 0, number >= len(roots + parts) - _SWEEPS_AFTER_VALIDATION
            )
            if number < len(roots):
                yield Step(_ROOTS, size * each, 1, partial(self._roots, sweep))
            else:
                yield Step("Learning parts", size * each, _PART_EFFORT, partial(self._parts, sweep))

    def finish(self, state: State) -> PartDetector:
        lines, threshold = state.scale or self._scale(state)
        interval, (within, cross_class_iou) = (
            self._settings.interval or _DETECTION_INTERVAL,
            self._overlaps,
        )
        kinds = tuple(
            make_kind(pupil, line, interval, within[pupil.name])
            for pupil, line in zip(state.pupils, lines, strict=True)
        )
        pyramid = Pyramid(interval=interval, zoom=self._zoom)
        return PartDetector(
            kinds, pyramid, threshold, peaks_only=True, cross_class_iou=cross_class_iou
        )

    def _scale(self, state: State) -> Scale:
        trial = partial(
            cross_validate, objective=self._objective, must_stop=self._budget.stop_if_spent
        )
        return calibrate(list(parallel_map(trial, state.pupils)))

    def _sweep_sizes(self, sweeps: int, passes: float) -> Iterator[int]:
        """They grow as the model settles, because a fit costs as much as many views."""
        pictures = max(len(self._rota.labelled), len(self._rota.background) // 2)
        seen = 0
        while seen < max(sweeps * _SWEEP[0], passes * pictures):
            yield (size := int(np.clip(min(seen, pictures / 2), *_SWEEP)))
            seen += size

    def _seed(self, state: State) -> State:
        """Held-out boxes help to tell whether a class faces one way, but are not fitted."""
        views = self._rota.views(0, self._seed_size, mirror=False)
        boxes = np.cumsum([len(self._data.samples[index].boxes) for index, _ in views])
        fitting = int(np.searchsorted(boxes, _MAX_SEED_BOXES))
        del views[max(fitting, _SWEEP[0], 2 * len(state.pupils)) :]
        held_out = self.validation.held_out
        pupils: Sequence[Pupil] = state.pupils
        for hidden, negatives in ((False, _RANDOM_NEGATIVES), (True, 0)):
            own = [view for view in views if (view[0] in held_out) == hidden]
            pupils = first_lesson(self.room, pupils, own, self._pyramid, negatives)
        random, mirror = np.random.default_rng(self._random_seed), self._settings.mirror
        pupils = [
            split_by_facing(pupil, mirror, random, self._budget.stop_if_spent) for pupil in pupils
        ]
        keys = [key for index in held_out for key in self.room.album.box_keys(index)]
        pupils = [pupil.keeping(~(pupil.positive & np.isin(pupil.keys, keys))) for pupil in pupils]
        return State(self.room.fit(pupils, self._objective))

    def _roots(self, sweep: _Sweep, state: State) -> State:
        for_parts = (1 - _ROOT_SHARE) * self._budget.seconds if self._budget.is_limited else 0
        if (
            not sweep.first
            and self._can_afford_parts(state)
            and self._budget.stop_if_spent(for_parts)
        ):
            return replace(state, settled=_ROOTS)
        pupils = [p.keeping(~p.positive) for p in state.pupils] if sweep.first else state.pupils
        return self._sweep(state, pupils, sweep)

    def _parts(self, sweep: _Sweep, state: State) -> State:
        pupils = list(state.pupils)
        bare = [index for index, pupil in enumerate(pupils) if not pupil.mixture.has_parts]
        if bare and not sweep.late and self._can_afford_parts(state):
            random = np.random.default_rng(self._random_seed)
            for index in bare:
                pupils[index] = pupils[index].given_parts(self._settings.parts, None, random)
        return self._sweep(state, pupils, sweep)

    def _can_afford_parts(self, state: State) -> bool:
        """Parts start with an empty cache, and take two sweeps to catch up with the roots."""
        sweep = _SWEEP[0] * self.room.view_seconds + self.room.fit_seconds
        seconds = _PART_EFFORT * (2 * sweep + self._reserve(state))
        return (
            self._settings.parts > 0 and not state.scale and not self._budget.stop_if_spent(seconds)
        )

    def _reserve(self, state: State) -> float:
        """Seconds for one more fit and the context, and for the scale and validation if due."""
        validation, fits, views = self.validation, 1.3, 1.0
        if len(state.pupils) > 1:
            views += _CONTEXT_EFFORT * len(validation.val_indices)
        if not state.scale:
            fits += 0.8 * FOLDS
        if self._awaits_validation(state):
            fits += 1
            views += _SEARCH_EFFORT * validation.picture_count + len(validation.held_out)
        return fits * self.room.fit_seconds + views * self.room.view_seconds

    def _awaits_validation(self, state: State) -> bool:
        return bool(self.validation.is_pending and state.cursor and not state.scale)

    def _sweep(self, state: State, pupils: Sequence[Pupil], sweep: _Sweep) -> State:
        """Run the validation if its time has come, and choose the views."""
        budget, mirror = self._budget, any(pupil.mixture.mirrored for pupil in pupils)
        views = self._rota.views(state.cursor, sweep.size, mirror)
        due = self._awaits_validation(state) and (
            sweep.late or budget.stop_if_spent(self._reserve(state))
        )
        if due and not budget.interrupted:
            state = replace(state, scale=self._scale(state))
            self.validation = self.validation.run(self.finish(state))
            views = self._rota.catch_up(self.validation.held_out, state.cursor, mirror) + views
        elif not state.scale:
            views = [view for view in views if view[0] not in self.validation.held_out]
        if budget.stop_if_spent(self._reserve(state)) or not views:
            return state
        return self._teach(state, pupils, views, sweep)

    def _teach(
        self, state: State, pupils: Sequence[Pupil], views: list[tuple[int, int]], sweep: _Sweep
    ) -> State:
        """A class that finds nothing to learn from stays as it is in `state`."""
        merged = not sweep.first
        miner = Miner(pupils, self._pyramid, replace(_QUEST, merged=merged))
        max_bytes = 1e6 * max(self._settings.cache_mb, _FINDS_MB)
        finds = collect(self.room.show(miner, views, self._reserve(state)), max_bytes)
        cursor = state.cursor + math.ceil(sweep.size * len(finds) / len(views))
        taught = extend(pupils, finds)
        del finds
        release_freed_memory()
        for index, before in enumerate(pupils):  # In place, so that each copy frees the last.
            taught[index] = pruning.without_unlabelled(
                taught[index], taught[index].rows_after(before)
            )
            taught[index] = self._bounded(taught[index], -np.inf)
        fitted = self.room.fit(taught, self._objective)
        if self._budget.stop_if_spent():
            return state
        if merged:
            # A fit answers only the hardest negatives, and may open the door to others. Half a
            # step keeps a weak class from swinging between the two.
            fitted = tuple(new.halfway_from(old) for old, new in zip(pupils, fitted, strict=True))
        kept = (
            self._bounded(new, _EASY) if new.has_both_signs else old
            for old, new in zip(state.pupils, fitted, strict=True)
        )
        return replace(state, pupils=tuple(kept), cursor=cursor)

    def _bounded(self, pupil: Pupil, floor: float) -> Pupil:
        capacity = pupil.capacity(self._settings.cache_mb / len(self._data.classes))
        pupil = pruning.newest_positives(pupil, capacity // 2)
        return pruning.hardest(pupil, capacity - pupil.positive.sum(), floor)
