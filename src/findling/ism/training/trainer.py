"""Training in two passes: without the held-out pictures, for validation, and with them."""

import logging
import math
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import TypeVar

import numpy as np

from findling.arrays import Doubles
from findling.core.modelfile import StateDict
from findling.data.crop_warning import warn_of_no_background
from findling.data.dataset import Dataset
from findling.errors import FindlingError
from findling.ism.codebook import Codebook
from findling.ism.detector import ShapeDetector
from findling.ism.settings import IsmSettings
from findling.ism.training.class_trainer import ClassTrainer, MiningResult
from findling.ism.training.codebook_learning import learn_codebook
from findling.ism.training.exemplars import Exemplar, all_face_one_way, folds_of, sample_boxes
from findling.ism.training.images import ImageCropper
from findling.ism.training.plan import IsmPlan
from findling.runtime.parallel.blas import one_blas_thread
from findling.runtime.parallel.threads import parallel_map
from findling.training.context import TrainContext, TrainResult

_FIRST, _VALIDATION = 0.42, 0.05  # Their fractions of the work and of the time.
_WORTH_REPEATING = 0.8  # The second pass needs this fraction of the time that the first took.
_SPARE = 0.05
log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")
_Span = tuple[float, float]

_MAX_OBJECTS, _PAPER_OBJECTS = 600, 50  # The latter for each class.
_MIN_PARTS = 3  # Of the typical object.
_BACKGROUND_PIXELS, _MINED_PIXELS, _UNVERIFIED_PIXELS = 1.5e6, 20e6, 1e6
_CROP_OVERHEAD = 10_000  # What a crop costs besides its own pixels.
_MAX_VARIATIONS = 4
_REFITS = (1 / 8, 1 / 4, 1 / 2)  # After these fractions of the crops.
_CACHE_BYTES = 200e6
# How far through its work, and through its time at the most, the pass is after each stage.
_OBJECTS, _BACKGROUND, _OCCURRENCES, _MINING = 0.15, 0.3, 0.4, 0.9


@one_blas_thread
def train(data: Dataset, settings: IsmSettings, ctx: TrainContext) -> TrainResult[ShapeDetector]:
    """A detector from all the pictures if time allows, with the validation of the first pass."""
    warn_of_no_background(data)
    plan = IsmPlan.of(data, settings)
    cropper = ImageCropper(data.samples, plan, ctx)
    budget, validation, validated, took = ctx.budget, ctx.validation, None, 0.0
    if ctx.resumed:
        validated, took = ShapeDetector.restore(ctx.resumed), ctx.resumed.header["seconds"]
    elif validation.is_pending:
        began = budget.elapsed()
        first = TrainingPass(cropper, plan, ctx, _FIRST * budget.seconds_left(), (0, _FIRST))
        if (validated := first.run(validation.held_out)) is None:
            raise budget.too_short()
        if budget.interrupted:
            return TrainResult(validated, validation)
        took = budget.elapsed() - began
        validation = validation.run(validated)
        ctx.save(partial(_checkpoint, validated, took), validation, force=True)
    if validated and budget.stop_if_spent(_WORTH_REPEATING * took):
        return TrainResult(validated, validation)
    span = (_FIRST + _VALIDATION if validated else 0, 1)
    final = TrainingPass(cropper, plan, ctx, (1 - _SPARE) * budget.seconds_left(), span).run(())
    if validated and (final is None or budget.interrupted):
        return TrainResult(validated, validation)
    if final is None:
        raise budget.too_short()
    return TrainResult(final, validation)


def _checkpoint(validated: ShapeDetector, seconds: float) -> StateDict:
    """The first detector and its time, so that a hurried resumption does not replace it."""
    contents = validated.to_state_dict()
    return StateDict(contents.header | {"seconds": seconds}, contents.arrays)


class TrainingPass:
    """Trains one detector within `seconds`. `span` is its part of all the reported progress."""

    def __init__(
        self, cropper: ImageCropper, plan: IsmPlan, ctx: TrainContext, seconds: float, span: _Span
    ) -> None:
        self._cropper, self._plan, self._ctx, self._span = cropper, plan, ctx, span
        self._began, self._seconds = ctx.budget.elapsed(), seconds

    def run(self, left_out: Collection[int]) -> ShapeDetector | None:
        """A detector from all but the pictures `left_out`, or None if stopped too early."""
        plan, ctx, pictures = self._plan, self._ctx, self._cropper.shuffled(left_out)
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
        trainers = []
        for own in plan.classes:
            if ctx.budget.stop_if_spent():
                return None
            trainers.append(ClassTrainer(own, exemplars[own.name], codebook, background, ctx.seed))
            done = len(trainers) / len(exemplars)
            self._report("Placing the parts", (_BACKGROUND, _OCCURRENCES), done)
        self._mine_and_fit(pictures, codebook, trainers, mirror)
        class_models = tuple(trainer.to_model() for trainer in trainers)
        return ShapeDetector(codebook, class_models, plan.zoom, plan.cross_class_iou)

    def _exemplars(self, pictures: list[int]) -> tuple[dict[str, list[Exemplar]], bool]:
        """The exemplars of each class, and whether all classes are mirrored."""
        plan, cropper = self._plan, self._cropper
        exemplars: dict[str, list[Exemplar]] = {own.name: [] for own in plan.classes}
        limit = _PAPER_OBJECTS * len(exemplars) if plan.is_paper else _MAX_OBJECTS
        for exemplar in self._stage(
            "Finding the parts",
            (0, _OBJECTS / 2),
            lambda at: Exemplar.at(cropper, at, plan.extractor),
            sample_boxes(cropper, pictures, max(limit, len(exemplars))),
            may_stop=lambda: all(exemplars.values()),
        ):
            if exemplar:
                exemplars[exemplar.name].append(exemplar)
        mirrored = [
            own
            for own in exemplars.values()
            if plan.mirror or (plan.mirror is None and not all_face_one_way(own))
        ]
        for own in mirrored:
            own += list(parallel_map(lambda exemplar: exemplar.mirrored(plan.extractor), own))
        return exemplars, len(mirrored) == len(exemplars)

    def _background(self, pictures: list[int], codebook: Codebook) -> Doubles:
        """Each entry's fraction of the parts that lie on no object."""

        def count(variant: tuple[int, int]) -> Doubles:
            if (crop := self._cropper.crop(*variant)) is None:
                return np.zeros(len(codebook))
            points, entries, activations = codebook.match_picture(crop.pixels)
            free = np.ones(crop.pixels.shape[:2], bool)
            for left, top, right, bottom in crop.boxes.clip(min=0).round().astype(int):
                free[top:bottom, left:right] = False
            activations *= free[points[:, 1].astype(int), points[:, 0].astype(int), None]
            return np.bincount(entries.ravel(), activations.ravel(), len(codebook)).astype(float)

        variants = self._variants(pictures, _BACKGROUND_PIXELS, variations=1)
        stage = self._stage("Weighing the parts", (_OBJECTS, _BACKGROUND), count, variants)
        counts: Doubles = sum(stage, np.ones(len(codebook)))
        return counts / float(counts.sum())

    def _mine_and_fit(
        self, pictures: list[int], codebook: Codebook, trainers: list[ClassTrainer], mirror: bool
    ) -> None:
        folds = folds_of(self._cropper, pictures)

        def mine(variant: tuple[int, int]) -> list[MiningResult]:
            if (crop := self._cropper.crop(*variant)) is None:
                return []
            crop = crop.mirrored() if mirror and sum(variant) % 2 else crop
            matches = codebook.match_picture(crop.pixels)
            random = np.random.default_rng([self._ctx.seed, *variant])
            return [trainer.mine(crop, matches, folds[variant[0]], random) for trainer in trainers]

        max_bytes = _CACHE_BYTES / 2 / len(trainers)
        if any(own.window for own in self._plan.classes):
            variants = self._variants(pictures, _MINED_PIXELS, _MAX_VARIATIONS)
        else:
            variants = self._variants(pictures, _UNVERIFIED_PIXELS, variations=1)
        # Threads see one verifier throughout a round, so their number changes nothing.
        ends = sorted({math.ceil(fraction * len(variants)) for fraction in (*_REFITS, 1)})
        for start, end in pairwise([0, *ends]):
            low, high = np.interp([start, end], [0, len(variants)], [_OCCURRENCES, _MINING])
            for mined in self._stage(
                "Learning from mistakes", (low, high), mine, variants[start:end], limit=_MINING
            ):
                for trainer, result in zip(trainers, mined, strict=False):
                    trainer.add(result)
            list(parallel_map(lambda trainer: trainer.refit(max_bytes), trainers))
            if end < len(variants) and self._is_late(_MINING):
                break

    def _variants(
        self, pictures: list[int], pixels: float, variations: int
    ) -> list[tuple[int, int]]:
        """Pictures and their variations, up to so many pixels, and a few for each class."""
        variants = [(index, variation) for variation in range(variations) for index in pictures]
        areas = np.cumsum([self._cropper.area(index) + _CROP_OVERHEAD for index, _ in variants])
        return variants[: max(int(np.searchsorted(areas, pixels)), 2 * len(self._plan.classes) + 2)]

    def _stage(
        self,
        activity: str,
        span: _Span,
        work: Callable[[Item], Result],
        items: Sequence[Item],
        may_stop: Callable[[], bool] = lambda: True,
        limit: float | None = None,
    ) -> Iterator[Result]:
        """The results, until the fraction `limit` of the time is used, or the span's end."""
        with closing(parallel_map(work, items)) as results:
            for count, result in enumerate(results, 1):
                yield result
                self._report(activity, span, count / len(items))
                unfinished = count < len(items) and (may_stop() or self._ctx.budget.stop_if_spent())
                if unfinished and self._is_late(limit or span[1]):
                    return

    def _is_late(self, fraction: float) -> bool:
        budget = self._ctx.budget
        late = budget.elapsed() > self._began + fraction * self._seconds
        if late:
            budget.mark_cut_short()
        return budget.stop_if_spent() or late

    def _report(self, activity: str, span: _Span, fraction: float) -> None:
        done = span[0] + fraction * (span[1] - span[0])
        self._ctx.report(activity, float(np.interp(done, (0, 1), self._span)))


def _check_parts(exemplars: dict[str, list[Exemplar]], warn: bool) -> None:
    if unseen := [name for name, own in exemplars.items() if not own]:
        raise FindlingError(
            f"No picture of {', '.join(unseen)} could be read. Find the damaged files with "
            "`findling check`."
        )
    counts = {name: np.median([len(e.points) for e in own]) for name, own in exemplars.items()}
    bare = [name for name, count in counts.items() if count < _MIN_PARTS]
    message = (
        f"The objects of {', '.join(bare)} have too few keypoints for an Implicit Shape Model: "
        f"most have under {_MIN_PARTS}. --method dpm suits smooth objects, and --method finder "
        "tiny ones. For faint ones, lower the setting contrast."
    )
    if len(bare) == len(counts):
        raise FindlingError(message)
    if bare and warn:
        log.warning("%s", message)
