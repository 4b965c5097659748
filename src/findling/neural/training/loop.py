"""The one training loop: steps within a budget, with progress, the exam and checkpoints."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import TypeVar

import torch
from torch import Tensor

from findling.core.detector import Detector
from findling.core.modelfile import StateDict
from findling.data.dataset import Dataset
from findling.errors import FindlingError
from findling.neural.training.batches import Batches, ViewMaker
from findling.neural.training.devices import borrowing_generator, choose_device
from findling.neural.training.learner import Diverged, Learner
from findling.neural.training.pacing import Pacer
from findling.neural.training.recipe import Recipe
from findling.runtime.allocator import release_freed_memory
from findling.runtime.job import Job
from findling.runtime.parallel.threads import free_threads

Trained = TypeVar("Trained", bound=Detector)

_EXAM_AT = 0.7  # Of the schedule.
_AMPLE_STEPS = 400
_SECONDS_BETWEEN_SAVES = 5.0
_SECONDS_TO_PACK, _SECONDS_A_WEIGHT = 1.2, 1e-7


@dataclass
class Position:
    """`done` is the share of the schedule. From batch `open_from` on, no picture is held out."""

    step: int = 0
    done: float = 0.0
    open_from: int | None = None


class Run:
    """`augmenters` make the views before the exam and after it."""

    def __init__(
        self,
        recipe: Recipe,
        augmenters: tuple[ViewMaker, ViewMaker],
        job: Job,
        saved: StateDict | None,
    ) -> None:
        self._recipe, self._augmenters, self._job = recipe, augmenters, job
        self.position = Position(**saved.header) if saved else Position()
        # Behind a frozen backbone, making the views is about half of the work.
        torch.set_num_threads(max(free_threads() // (2 if recipe.backbone.frozen else 1), 1))
        self._batches = Batches(recipe, job.seed, self._augmenter)
        self._device = choose_device(job.device, recipe, self._batches.first)
        self._learner = Learner(recipe, self._device, self._batches.first)
        if saved:
            self._learner.restore(saved)
        self._pacer = Pacer(recipe.steps, job)
        self._packing = _SECONDS_TO_PACK + _SECONDS_A_WEIGHT * self._learner.weight_count

    def complete(self, detector: Callable[[bytes], Trained], data: Dataset) -> Trained:
        """If the loss is not finite, it names the pictures of `data` that are at fault."""
        try:
            with borrowing_generator(self._device):
                return self._learn(detector)
        except Diverged as error:
            names = ", ".join(str(data.samples[index].path) for index in error.pictures)
            raise FindlingError(
                f"The {error.term} term of the loss is not finite at step "
                f"{self.position.step + 1}, on {names}. Check their boxes, or set a rate "
                f"below {self._recipe.rate:g}."
            ) from error
        finally:
            self._batches.close()

    def _learn(self, detector: Callable[[bytes], Trained]) -> Trained:
        job, position = self._job, self.position
        next_save = job.elapsed() + _SECONDS_BETWEEN_SAVES
        while position.done < 1:
            if position.done >= _EXAM_AT and self._exam_is_due() and not job.interrupted:
                self._batches.close()
                job.exam.sit(detector(self._learner.graph()))
                position.open_from = self._batches.made_by(position.step)
            began = job.elapsed()
            if not self._step():
                break
            position.step += 1
            position.done = self._pacer.advance(
                position.done, job.elapsed() - began, self._reserve()
            )
            if self._exam_is_due():
                position.done = min(position.done, _EXAM_AT)
            job.report("Training", position.done)
            if job.elapsed() > next_save:
                job.save(self._state)
                release_freed_memory()
                next_save = job.elapsed() + _SECONDS_BETWEEN_SAVES
        if not position.step:
            raise job.too_short()
        if job.interrupted:
            job.save(self._state, force=True)
        if self._recipe.open_ended:
            job.cut_short &= position.step < _AMPLE_STEPS
        return detector(self._learner.graph())

    def _exam_is_due(self) -> bool:
        return bool(self._job.exam.held_out) and not self._job.exam.is_sat

    def _reserve(self) -> float:
        """The seconds that the exam, if it is still to come, and the end will take."""
        if not self._exam_is_due():
            return self._packing
        context = self._recipe.context.seconds / free_threads() if self._recipe.context else 0
        return 2 * self._packing + self._job.exam.pictures * (self._pacer.seconds_a_step + context)

    def _step(self) -> bool:
        """False if the time ran out first."""
        job, step = self._job, self.position.step
        torch.manual_seed(hash((job.seed, step)))  # For dropout.
        total: Sequence[Tensor] = ()
        for batch in self._batches.of_step(step):
            if job.must_stop(self._packing):
                return False
            part = self._learner.gradients(batch, step * self._recipe.batch)
            total = torch._foreach_add(list(total), list(part)) if total else part
        mean = torch._foreach_div(list(total), self._recipe.shards)
        self._learner.step(mean, step, self.position.done)
        return True

    def _augmenter(self, batch: int) -> ViewMaker:
        open_from = self.position.open_from
        return self._augmenters[open_from is not None and batch >= open_from]

    def _state(self) -> StateDict:
        return StateDict(asdict(self.position), self._learner.arrays())
