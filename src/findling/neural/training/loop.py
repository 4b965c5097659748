"""The one training loop: steps within a budget, with progress, validation and checkpoints."""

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
from findling.runtime.parallel.threads import free_threads
from findling.training.context import TrainContext, TrainResult

Trained = TypeVar("Trained", bound=Detector)

_VALIDATE_AT = 0.7  # Of the schedule.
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
    """`augmenters` make the views before validation and after it."""

    def __init__(
        self, recipe: Recipe, augmenters: tuple[ViewMaker, ViewMaker], ctx: TrainContext
    ) -> None:
        self._recipe, self._augmenters, self._ctx = recipe, augmenters, ctx
        self._validation, saved = ctx.validation, ctx.resumed
        self.position = Position(**saved.header) if saved else Position()
        # Behind a frozen backbone, making the views is about half of the work.
        torch.set_num_threads(max(free_threads() // (2 if recipe.backbone.frozen else 1), 1))
        self._batches = Batches(recipe, ctx.seed, self._augmenter)
        self._device = choose_device(ctx.device, recipe, self._batches.first)
        self._learner = Learner(recipe, self._device, self._batches.first)
        if saved:
            self._learner.restore(saved)
        self._pacer = Pacer(recipe.steps, ctx.budget)
        self._packing = _SECONDS_TO_PACK + _SECONDS_A_WEIGHT * self._learner.weight_count

    def complete(self, detector: Callable[[bytes], Trained], data: Dataset) -> TrainResult[Trained]:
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

    def _learn(self, detector: Callable[[bytes], Trained]) -> TrainResult[Trained]:
        ctx, budget, position = self._ctx, self._ctx.budget, self.position
        next_save = budget.elapsed() + _SECONDS_BETWEEN_SAVES
        while position.done < 1:
            is_due = position.done >= _VALIDATE_AT and self._validation.is_pending
            if is_due and not budget.interrupted:
                self._batches.close()
                self._validation = self._validation.run(detector(self._learner.graph()))
                position.open_from = self._batches.made_by(position.step)
            began = budget.elapsed()
            if not self._step():
                break
            position.step += 1
            position.done = self._pacer.advance(
                position.done, budget.elapsed() - began, self._reserve()
            )
            if self._validation.is_pending:
                position.done = min(position.done, _VALIDATE_AT)
            ctx.report("Training", position.done)
            if budget.elapsed() > next_save:
                ctx.save(self._state, self._validation)
                release_freed_memory()
                next_save = budget.elapsed() + _SECONDS_BETWEEN_SAVES
        if not position.step:
            raise budget.too_short()
        if budget.interrupted:
            ctx.save(self._state, self._validation, force=True)
        if self._recipe.open_ended and position.step >= _AMPLE_STEPS:
            budget.mark_cut_short(False)
        return TrainResult(detector(self._learner.graph()), self._validation)

    def _reserve(self) -> float:
        """The seconds that validation, if it is still to come, and the end will take."""
        if not self._validation.is_pending:
            return self._packing
        context = self._recipe.context.seconds / free_threads() if self._recipe.context else 0
        seconds_a_picture = self._pacer.seconds_a_step + context
        return 2 * self._packing + self._validation.picture_count * seconds_a_picture

    def _step(self) -> bool:
        """False if the time ran out first."""
        ctx, step = self._ctx, self.position.step
        torch.manual_seed(hash((ctx.seed, step)))  # For dropout.
        total: Sequence[Tensor] = ()
        for batch in self._batches.of_step(step):
            if ctx.budget.stop_if_spent(self._packing):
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
