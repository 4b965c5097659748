"""The schedule of voc-release5.

The original also feeds in each positive mirrored. A mirrored pair of components gives that the
same feature vector, so here each positive counts twice instead.
"""

from collections.abc import Iterator, Sequence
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
from findling.dpm.training.data_warnings import warn_of_gaps
from findling.dpm.training.finalise import make_kind
from findling.dpm.training.images import Album
from findling.dpm.training.init import root_shapes
from findling.dpm.training.init.left_right import split_by_facing
from findling.dpm.training.init.warped_examples import first_lesson
from findling.dpm.training.mining.class_miner import HARD, Quest
from findling.dpm.training.mining.latent import GOOD_IOU
from findling.dpm.training.mining.miner import Miner
from findling.dpm.training.runner import Classroom, Finds, State, Step, extend
from findling.dpm.training.state import Pupil, enrol
from findling.dpm.training.svm import pruning
from findling.dpm.training.svm.fitting import fit_by_working_set
from findling.dpm.training.svm.solver import Objective, Problem
from findling.features.pyramid import Pyramid
from findling.training.context import TrainContext

_OBJECTIVE = Objective(
    c=0.001, positive_weight=2, rounding=0, sharpness=1000, tolerance=1e-6, most_steps=1000
)
_COMPONENTS = 3
_PART_SIDE = 6
_POSITIVE_INTERVAL, _NEGATIVE_INTERVAL, _DETECTION_INTERVAL = 5, 4, 10
_MIN_IOU = GOOD_IOU - 0.01  # The search may trade a hair of overlap for score.
_FEW_PICTURES = 200
_NEGATIVES = 24000
_NEGATIVES_A_PICTURE = 2000  # The original has no such cap. It bounds what the threads hold.
_MINED_ENOUGH, _RELABELLED_ENOUGH = 1.05, 0.999
_MISSED_SHARE = 0.05


class _Stage(NamedTuple):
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
    def __init__(self, data: Dataset, settings: DpmSettings, ctx: TrainContext) -> None:
        self._data, self._settings, self._ctx = data, settings, ctx
        self.validation = ctx.validation  # Never run: the original trains on every picture.
        pupils = []
        for name, sizes in zip(data.classes, root_shapes.box_sizes(data), strict=True):
            groups = root_shapes.aspect_groups(sizes, settings.components or _COMPONENTS)
            pupil = enrol(data, name, root_shapes.paper_mixture(sizes, groups), groups)
            # The original needs pictures without the class. Where there are none, make do.
            pupils.append(replace(pupil, own_background=all(name in s.labels for s in data)))
        self.start = State(tuple(pupils))
        self._rival_iou = AllowedOverlaps.of(data).between
        self._zoom = root_shapes.paper_zoom(settings.smallest)
        warn_of_gaps(data, [pupil.mixture for pupil in pupils], self._zoom, _MIN_IOU)
        album = Album(data.samples, self._zoom, ctx.seed, ctx.read)
        self.room = Classroom(album, ctx, fit_by_working_set)
        self._labelled = [(index, 0) for index, sample in enumerate(data) if sample.usable.any()]
        self._objective = replace(_OBJECTIVE, c=settings.c or _OBJECTIVE.c)

    def steps(self) -> Iterator[Step]:
        yield Step("Starting", len(self._data), 0.3, self._seed)
        for stage in _STAGES:
            views = len(self._labelled) + stage.minings / 2 * len(self._background(stage.final))
            for number in range(stage.relabellings):
                run = partial(self._round, stage, number)
                yield Step(stage.name, views, 3 if stage.parts else 1, run)

    def finish(self, state: State) -> PartDetector:
        """Each class keeps its own threshold: its margins are shifted to the model's one."""
        bars = [np.quantile(p.scores()[p.positive], _MISSED_SHARE) for p in state.pupils]
        interval, mean = self._settings.interval or _DETECTION_INTERVAL, float(np.mean(bars))
        kinds = tuple(
            make_kind(pupil, (1, mean - bar), interval)
            for pupil, bar in zip(state.pupils, bars, strict=True)
        )
        pyramid = Pyramid(interval=interval, zoom=self._zoom)
        return PartDetector(kinds, pyramid, float(logistic(mean)), cross_class_iou=self._rival_iou)

    def _seed(self, state: State) -> State:
        views = [(index, 0) for index in range(len(self._data))]
        each = -(-_NEGATIVES // 2 // len(self._background(final=True)))
        pyramid = self._pyramid(_NEGATIVE_INTERVAL)
        pupils = first_lesson(self.room, state.pupils, views, pyramid, each)
        random, mirror = np.random.default_rng(self._ctx.seed), self._settings.mirror is not False
        pupils = [
            split_by_facing(pupil, mirror, random, self._ctx.budget.stop_if_spent)
            for pupil in pupils
        ]
        objective = replace(self._objective, positive_weight=1, sharpness=0)
        return State(self.room.fit(pupils, objective))

    def _round(self, stage: _Stage, number: int, state: State) -> State:
        """Relabel the positives, then mine and fit in turn."""
        # Unmerged components are separate SVMs, so their regularisers add up.
        objective = self._objective if stage.merged else replace(self._objective, sharpness=0)
        pupils: Sequence[Pupil] = state.pupils
        if number == 0 and not stage.final:
            random = np.random.default_rng(self._ctx.seed)
            parts = self._settings.parts * stage.parts
            pupils = [pupil.given_parts(parts, _PART_SIDE, random) for pupil in pupils]
        if not stage.final:
            before, pupils = pupils, self._relabel(pupils, stage.merged)
            old, new = (_positive_losses(group, objective) for group in (before, pupils))
            if number and (new >= _RELABELLED_ENOUGH * old).all():
                return replace(state, settled=stage.name)
        cursor = state.cursor
        for mining in range(stage.minings):
            enough = False
            if mining or not number:  # Later rounds start with the negatives of the last.
                cached = _values(pupils, objective)
                # Where nothing is hard, easy negatives still tell the SVM where to stop.
                floor = HARD - mining * any(pupil.positive.all() for pupil in pupils)
                pupils, cursor, complete = self._mine(pupils, stage, cursor, floor)
                grown = _values(pupils, objective) >= _MINED_ENOUGH * cached
                enough = mining > 0 and complete and not grown.any()
            if not enough or number == stage.relabellings - 1:
                pupils = [self._shrunk(pupil) for pupil in self.room.fit(pupils, objective)]
            if self._ctx.budget.stop_if_spent():
                break
            pairs = zip(state.pupils, pupils, strict=True)
            state = State(tuple(new if new.has_both_signs else old for old, new in pairs), cursor)
            if enough:
                break
        return state

    def _relabel(self, pupils: Sequence[Pupil], merged: bool) -> list[Pupil]:
        quest = Quest(positives=True, merged=merged, least_iou=_MIN_IOU, cropped=True)
        miner = Miner(pupils, self._pyramid(_POSITIVE_INTERVAL), quest)
        finds = list(self.room.show(miner, self._labelled))
        return extend([pupil.keeping(~pupil.positive) for pupil in pupils], finds)

    def _mine(
        self, pupils: Sequence[Pupil], stage: _Stage, cursor: int, floor: float
    ) -> tuple[list[Pupil], int, bool]:
        """Go on from `cursor` until a cache is full. Also says whether nothing was left out."""
        views = self._background(stage.final)
        views = views[cursor % len(views) :] + views[: cursor % len(views)]
        quest = Quest(negatives=_NEGATIVES_A_PICTURE, merged=stage.merged, floor=floor)
        free = np.array([self._capacity(pupil) - len(pupil.keys) for pupil in pupils])
        finds: list[Finds] = []
        complete = True
        for found in self.room.show(Miner(pupils, self._pyramid(_NEGATIVE_INTERVAL), quest), views):
            finds.append(found)
            counts = np.array([sum(map(len, stars)) for stars in found])
            free -= counts
            complete &= bool(free.min() > 0 and counts.max() < _NEGATIVES_A_PICTURE)
            if free.min() <= 0:
                break
        mined = [pruning.without_repeats(pupil) for pupil in extend(pupils, finds)]
        return mined, cursor + len(finds), complete

    def _capacity(self, pupil: Pupil) -> int:
        positives = int(pupil.positive.sum())
        fitting = pupil.capacity(self._settings.cache_mb / len(self._data.classes))
        return max(min(max(10 * positives, _NEGATIVES + positives), fitting), 2 * positives)

    def _shrunk(self, pupil: Pupil) -> Pupil:
        """Keep the support vectors, and the hardest others in half of the room that is left."""
        free = self._capacity(pupil) - int(pupil.positive.sum())
        supports = int((pupil.scores()[~pupil.positive] >= -1 - 1e-4).sum())
        return pruning.hardest(pupil, min((free + supports) // 2, free), -np.inf)

    def _background(self, final: bool) -> list[tuple[int, int]]:
        order = np.random.default_rng(self._ctx.seed).permutation(len(self._data)).tolist()
        chosen: set[int] = set()
        for pupil in self.start.pupils:
            free = [i for i in order if pupil.mines(self._data.samples[i].labels)]
            chosen.update(free if final else free[:_FEW_PICTURES])
        return [(index, 0) for index in order if index in chosen]

    def _pyramid(self, interval: int) -> Pyramid:
        return Pyramid(interval=interval, zoom=self.room.album.zoom)


def _values(pupils: Sequence[Pupil], objective: Objective) -> Doubles:
    return np.array([Problem(p.mixture, p.cache, objective).value(p.weights)[0] for p in pupils])


def _positive_losses(pupils: Sequence[Pupil], objective: Objective) -> Doubles:
    losses = (
        Problem(p.mixture, p.cache, objective).losses(p.weights)[0][p.positive] for p in pupils
    )
    return np.array([loss.sum() for loss in losses])
