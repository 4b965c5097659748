"""Learning one detector from some of the pictures, in a given time."""

import logging
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from typing import TypeVar

import numpy as np

from findling.arrays import Doubles
from findling.errors import FindlingError
from findling.ism.codebook import Codebook
from findling.ism.detector import ShapeDetector
from findling.ism.training.exemplars import (
    Exemplar,
    addresses,
    exemplar_at,
    face_one_way,
    folds_of,
)
from findling.ism.training.images import Album
from findling.ism.training.plan import Plan
from findling.ism.training.state import Lesson, Pupil
from findling.ism.training.vocabulary import learn_codebook
from findling.runtime.parallel.threads import parallel_map
from findling.training.context import TrainContext

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_OBJECTS, _PAPER_OBJECTS = 600, 50  # The latter for each class.
_MIN_PARTS = 3  # Of the typical object.
_BACKGROUND_PIXELS, _STUDIED_PIXELS, _UNVERIFIED_PIXELS = 1.5e6, 20e6, 1e6
_VIEW_PIXELS = 10_000  # What a view costs besides its own.
_MAX_VARIATIONS = 4
_REVISIONS = (1 / 8, 1 / 4, 1 / 2)  # After these shares of the views.
_CACHE_BYTES = 200e6
# How far through its work, and through its time at the most, the course is after each stage.
_OBJECTS, _BACKGROUND, _PUPILS, _STUDY = 0.15, 0.3, 0.4, 0.9


class Course:
    """`span` is the part of all the training that this is, for the reports of progress."""

    def __init__(
        self, album: Album, plan: Plan, ctx: TrainContext, seconds: float, span: tuple[float, float]
    ) -> None:
        self._album, self._plan, self._ctx, self._span = album, plan, ctx, span
        self._began, self._seconds = ctx.budget.elapsed(), seconds

    def learn(self, left_out: Collection[int]) -> ShapeDetector | None:
        """None if it was stopped before it had anything to give."""
        plan, ctx, pictures = self._plan, self._ctx, self._album.in_turn(left_out)
        exemplars, mirror = self._exemplars(pictures)
        if ctx.budget.stop_if_spent():
            return None
        _check_parts(exemplars, warn=not left_out)
        everything = [exemplar for own in exemplars.values() for exemplar in own]
        codebook = learn_codebook(everything, plan, ctx.seed)
        if not len(codebook):
            raise FindlingError(
                "No part of the objects was seen twice, so the codebook is empty. Lower the "
                "setting similarity, label more objects, or use --method dpm."
            )
        background = None if plan.is_paper else self._background(pictures, codebook)
        pupils = []
        for kind in plan.classes:
            if ctx.budget.stop_if_spent():
                return None
            pupils.append(Pupil(kind, exemplars[kind.name], codebook, background, ctx.seed))
            self._report("Placing the parts", _BACKGROUND, _PUPILS, len(pupils) / len(exemplars))
        self._study(pictures, codebook, pupils, mirror)
        kinds = tuple(pupil.graduate() for pupil in pupils)
        return ShapeDetector(codebook, kinds, plan.zoom, plan.cross_class_iou)

    def _exemplars(self, pictures: Sequence[int]) -> tuple[dict[str, list[Exemplar]], bool]:
        """Those of each class, and whether all classes are mirrored."""
        plan, album = self._plan, self._album
        exemplars: dict[str, list[Exemplar]] = {kind.name: [] for kind in plan.classes}
        most = _PAPER_OBJECTS * len(exemplars) if plan.is_paper else _MAX_OBJECTS
        for exemplar in self._stage(
            "Finding the parts",
            (0, _OBJECTS / 2),
            lambda address: exemplar_at(album, address, plan.describer),
            addresses(album, pictures, max(most, len(exemplars))),
            may_stop=lambda: all(exemplars.values()),
        ):
            if exemplar:
                exemplars[exemplar.name].append(exemplar)
        mirrored = [
            own
            for own in exemplars.values()
            if plan.mirror or (plan.mirror is None and not face_one_way(own))
        ]
        for own in mirrored:
            own += list(parallel_map(lambda exemplar: exemplar.mirrored(plan.describer), own))
        return exemplars, len(mirrored) == len(exemplars)

    def _background(self, pictures: Sequence[int], codebook: Codebook) -> Doubles:
        """Each entry's share of the parts that lie on no object."""

        def count(turn: tuple[int, int]) -> Doubles:
            if (view := self._album.view(*turn)) is None:
                return np.zeros(len(codebook))
            points, entries, shares = codebook.match_picture(view.pixels)
            free = np.ones(view.pixels.shape[:2], bool)
            for left, top, right, bottom in view.boxes.clip(min=0).round().astype(int):
                free[top:bottom, left:right] = False
            shares *= free[points[:, 1].astype(int), points[:, 0].astype(int), None]
            return np.bincount(entries.ravel(), shares.ravel(), len(codebook)).astype(float)

        turns = self._turns(pictures, _BACKGROUND_PIXELS, variations=1)
        stage = self._stage("Weighing the parts", (_OBJECTS, _BACKGROUND), count, turns)
        counts: Doubles = sum(stage, np.ones(len(codebook)))
        return counts / float(counts.sum())

    def _study(
        self, pictures: Sequence[int], codebook: Codebook, pupils: Sequence[Pupil], mirror: bool
    ) -> None:
        folds = folds_of(self._album, pictures)

        def study(turn: tuple[int, int]) -> list[Lesson]:
            if (view := self._album.view(*turn)) is None:
                return []
            view = view.mirrored() if mirror and sum(turn) % 2 else view
            parts = codebook.match_picture(view.pixels)
            random = np.random.default_rng([self._ctx.seed, *turn])
            return [pupil.study(view, parts, folds[turn[0]], random) for pupil in pupils]

        def revise() -> None:
            list(parallel_map(lambda pupil: pupil.revise(_CACHE_BYTES / 2 / len(pupils)), pupils))

        if any(kind.window for kind in self._plan.classes):
            turns = self._turns(pictures, _STUDIED_PIXELS, _MAX_VARIATIONS)
        else:
            turns = self._turns(pictures, _UNVERIFIED_PIXELS, variations=1)
        # Threads see one verifier throughout a round, so their number changes nothing.
        ends = sorted({math.ceil(share * len(turns)) for share in (*_REVISIONS, 1)})
        for start, end in pairwise([0, *ends]):
            low, high = np.interp([start, end], [0, len(turns)], [_PUPILS, _STUDY])
            for lessons in self._stage(
                "Learning from mistakes", (low, high), study, turns[start:end], limit=_STUDY
            ):
                for pupil, lesson in zip(pupils, lessons, strict=False):
                    pupil.note(lesson)
            revise()
            if end < len(turns) and self._is_late(_STUDY):
                break

    def _turns(
        self, pictures: Sequence[int], pixels: float, variations: int
    ) -> list[tuple[int, int]]:
        """Pictures and their variations, up to so many pixels, and a few for each class."""
        turns = [(index, variation) for variation in range(variations) for index in pictures]
        areas = np.cumsum([self._album.area(index) + _VIEW_PIXELS for index, _ in turns])
        return turns[: max(int(np.searchsorted(areas, pixels)), 2 * len(self._plan.classes) + 2)]

    def _stage(
        self,
        doing: str,
        span: tuple[float, float],
        work: Callable[[Item], Result],
        items: Sequence[Item],
        may_stop: Callable[[], bool] = lambda: True,
        limit: float | None = None,
    ) -> Iterator[Result]:
        """The results, until the share `limit` of the time is used; by default, the span's end."""
        with closing(parallel_map(work, items)) as results:
            for count, result in enumerate(results, 1):
                yield result
                self._report(doing, *span, count / len(items))
                unfinished = count < len(items) and (may_stop() or self._ctx.budget.stop_if_spent())
                if unfinished and self._is_late(limit or span[1]):
                    return

    def _is_late(self, share: float) -> bool:
        budget = self._ctx.budget
        late = budget.elapsed() > self._began + share * self._seconds
        if late:
            budget.mark_cut_short()
        return budget.stop_if_spent() or late

    def _report(self, doing: str, start: float, end: float, share: float) -> None:
        self._ctx.report(doing, float(np.interp(start + share * (end - start), (0, 1), self._span)))


def _check_parts(exemplars: dict[str, list[Exemplar]], warn: bool) -> None:
    if unseen := [name for name, own in exemplars.items() if not own]:
        raise FindlingError(
            f"No picture of {', '.join(unseen)} could be read. Find the damaged files with "
            "`findling check`."
        )
    parts = {name: np.median([len(e.points) for e in own]) for name, own in exemplars.items()}
    bare = [name for name, count in parts.items() if count < _MIN_PARTS]
    message = (
        f"The objects of {', '.join(bare)} have too few keypoints for an Implicit Shape Model: "
        f"most have under {_MIN_PARTS}. --method dpm suits smooth objects, and --method finder "
        "tiny ones. For faint ones, lower the setting contrast."
    )
    if len(bare) == len(parts):
        raise FindlingError(message)
    if bare and warn:
        log.warning("%s", message)
