"""The one training loop: steps within a budget, with progress, the exam and checkpoints."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from findling.core.errors import FindlingError
from findling.core.modelfile import Contents
from findling.data.dataset import Dataset
from findling.data.overlaps import class_overlaps, rival_overlap
from findling.data.shelf import shelve
from findling.neural.detector import NetworkDetector
from findling.neural.runner import Runner
from findling.neural.settings import NetworkSettings
from findling.neural.training.batches import Batches
from findling.neural.training.devices import borrowing_torch, choose_device
from findling.neural.training.learner import Diverged, Learner
from findling.neural.training.recipe import Recipe
from findling.neural.training.symmetry import find_symmetry
from findling.neural.training.views import Augmenter
from findling.runtime.job import Job
from findling.runtime.threads import parallel_map, thread_count

RecipeMaker: TypeAlias = Callable[[Dataset, Any, Job], Recipe]

_SHELF_BYTES = 1e9
_EXAM_AT = 0.7  # Of the schedule.
_SETTLING_STEPS = 10  # The first steps are slow, and say little of the pace.
_AMPLE_STEPS = 300
_SECONDS_TO_FINISH, _SECONDS_A_WEIGHT = 1.0, 6e-8


@dataclass
class Position:
    """`done` is the share of the schedule. From batch `open_from` on, no picture is held out."""

    step: int = 0
    done: float = 0.0
    open_from: int | None = None


def train(
    make_recipe: RecipeMaker,
    kind: type[NetworkDetector],
    data: Dataset,
    settings: NetworkSettings,
    job: Job,
) -> NetworkDetector:
    device = choose_device(job.device)
    with borrowing_torch(job.seed), threadpool_limits(1, "blas"):
        recipe = make_recipe(data, settings, job)
        given = settings.model_dump(include={"steps", "batch", "rate"}, exclude_none=True)
        run = Run(replace(recipe, **given), kind, data, settings, job, device)
        try:
            return run.finish()
        except Diverged as error:
            names = ", ".join(str(data.samples[index].path) for index in error.pictures)
            raise FindlingError(
                f"The {error.term} term of the loss is not finite at step {run.position.step + 1}, "
                f"on {names}. Check their boxes, or set a rate below {run.recipe.rate:g}."
            ) from error


class Run:
    def __init__(
        self,
        recipe: Recipe,
        kind: type[NetworkDetector],
        data: Dataset,
        settings: NetworkSettings,
        job: Job,
        device: torch.device,
    ) -> None:
        self.recipe, self._kind, self._data, self._job = recipe, kind, data, job
        # Small layers share out badly, so each of our threads takes views of its own instead.
        self._side_by_side = device.type == "cpu" and recipe.backbone.frozen is not None
        shards = -(-recipe.batch // recipe.shard) if self._side_by_side else 1
        torch.set_num_threads(max(thread_count() // shards, 1))
        saved = job.saved()
        self.position = Position(**saved.header) if saved else Position()

        shrinks = (recipe.zooms * (4 if recipe.published else 1.5)).clip(max=1).tolist()
        picture = shelve(data.samples, shrinks, job.read, _SHELF_BYTES)
        variety, held_out = recipe.variety, job.exam.held_out
        if recipe.published:
            symmetry = replace(variety.symmetry, mirror=settings.mirror is not False, turns=4 if settings.turn else 1)
        else:
            symmetry = find_symmetry(data, picture, settings.mirror, settings.turn)
        variety = replace(variety, symmetry=symmetry)
        self._before_exam = Augmenter(data, picture, recipe.zooms, variety, absent=held_out)
        self._after_exam = Augmenter(data, picture, recipe.zooms, variety, favoured=held_out)
        self._batches = Batches(recipe, job.seed, self._augmenter)
        self._learner = Learner(recipe, device, self._batches.first())
        if saved:
            self._learner.restore(saved)
        weights = sum(weight.numel() for weight in self._learner.network.parameters())
        self._reserve = _SECONDS_TO_FINISH + weights * _SECONDS_A_WEIGHT

    def finish(self) -> NetworkDetector:
        job, position = self._job, self.position
        first_step, began = position.step, job.elapsed()
        while position.done < 1:
            if position.done >= _EXAM_AT and not job.exam.is_sat and not job.interrupted:
                before = job.elapsed()
                if job.exam.pictures:
                    job.exam.sit(self._detector())
                    position.open_from = self._batches.made_by(position.step)
                began += job.elapsed() - before
            if not self._step():
                break
            position.step += 1
            if position.step - first_step <= _SETTLING_STEPS // 2:
                began = job.elapsed()
            self._advance((job.elapsed() - began) / max(position.step - first_step - _SETTLING_STEPS // 2, 1))
            job.report("Training", position.done)
            job.save(self._state)
        if not position.step:
            raise job.too_short()
        if job.interrupted:
            job.save(self._state, force=True)
        if self.recipe.open_ended:
            job.cut_short &= position.step < _AMPLE_STEPS
        import os; os.environ.get("DBG") and print("steps",position.step,self._after_exam._variety.symmetry,self.recipe.fitting,self.recipe.side)
        return self._detector()

    def _advance(self, seconds_a_step: float) -> None:
        """Move on by a step, or by more if the rest would not fit into the budget."""
        job, position, steps = self._job, self.position, self.recipe.steps
        seconds = job.budget - job.elapsed() - self._reserve
        hurried = (1 - position.done) * seconds_a_step / max(seconds, seconds_a_step, 1e-9)
        job.cut_short |= hurried > 1 / steps
        position.done = max(position.done + hurried, position.done + 1 / steps)
        if position.done > 1 - 0.5 / steps:
            position.done = 1.0

    def _step(self) -> bool:
        """False if the time ran out first."""
        step, done = self.position.step, self.position.done
        torch.default_generator.manual_seed(self._job.seed * 2**32 % 2**63 + step)  # For dropout.
        numbers = self._batches.numbers(step)

        def gradients(number: int) -> Sequence[Tensor] | None:
            if self._job.must_stop(self._reserve):
                return None
            return self._learner.gradients(self._batches[number], step * self.recipe.batch)

        total: list[Tensor] = []
        for part in (parallel_map if self._side_by_side else map)(gradients, numbers):
            if part is None:
                return False
            total = list(torch._foreach_add(total, list(part)) if total else part)
        self._learner.step(torch._foreach_div(total, len(numbers)), step, done)
        return True

    def _augmenter(self, batch: int) -> Augmenter:
        open_from = self.position.open_from
        return self._before_exam if open_from is None or batch < open_from else self._after_exam

    def _state(self) -> Contents:
        return Contents(asdict(self.position), self._learner.contents())

    def _detector(self) -> NetworkDetector:
        runner = Runner(self._learner.graph())
        return self._kind(self._data.classes, runner, self.recipe.fitting, **self._detection)

    @cached_property
    def _detection(self) -> dict[str, Any]:
        if self.recipe.published:
            return dict(self.recipe.detection)
        samples = self._data.samples
        ious, shares = zip(*(class_overlaps(samples, name) for name in self._data.classes), strict=True)
        return {
            "most_iou": max(*ious, 0.4),
            "most_covered": max(*shares, 0.8),
            "rival_iou": max(rival_overlap(samples), 0.6),
            **self.recipe.detection,
        }
