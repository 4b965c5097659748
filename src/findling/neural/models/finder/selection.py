"""Training `finder`: choosing its input size and whether it has DINOv2 features, and running it."""

import gc
import logging
import math
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from findling.data.dataset import Dataset
from findling.errors import FindlingError
from findling.neural.inference.detector import NetworkDetector
from findling.neural.models import dino
from findling.neural.models.backbones import DownloadError
from findling.neural.models.finder import format3
from findling.neural.models.finder.neck import WIDTHS
from findling.neural.models.finder.recipe import input_scale, recipe
from findling.neural.models.finder.weights import to_store
from findling.neural.settings import FinderSettings
from findling.neural.training.latency import LatencyLimit
from findling.neural.training.loop import TrainingLoop
from findling.neural.training.recipe import Recipe
from findling.neural.training.trainer import Trainer
from findling.training.context import TrainContext, TrainResult

log = logging.getLogger(__name__)

_TRIAL_STEPS, _TRIAL_FRACTION, _MAX_TRIAL_FRACTION = (80, 400), 0.08, 0.5  # Of the schedule.
_MIN_BUDGET_TO_TRY, _MIN_STEPS_TO_TRY = 40, 1000
_VALIDATION_BATCHES = 12
_ERROR_A_DOUBLING = (
    0.91  # Twice the time to detect is worth it if it leaves this much of the error.
)
_PIXELS_A_PATCH = 1800  # The rest of the network takes as long for these as DINOv2 for one patch.
_MIN_OBJECT_SIZE = 6  # In pixels of the input.


def train(
    trainer: Trainer, data: Dataset, settings: FinderSettings, ctx: TrainContext
) -> TrainResult[NetworkDetector]:
    """The trained network, and the settings that were chosen for it."""
    if ctx.resumed and not ctx.resumed.header.get("chosen"):
        return trainer.run(format3.recipe(data, settings, ctx))
    selection = Selection(trainer, data, settings, ctx)
    loop = selection.resumed() if ctx.resumed else selection.best()
    gc.collect()  # The loser of a trial holds its features in a reference cycle.
    result = loop.run(partial(selection.finished_detector, loop))
    chosen = {**result.chosen, "input_size": result.detector.transform.size[0]}
    new = [f"{k}={v}" for k, v in chosen.items() if v and v != getattr(settings, k)]
    if new:
        log.info("Settings chosen for this data: %s.", ", ".join(new))
    return result._replace(chosen=chosen)


@dataclass(frozen=True)
class Selection:
    """Chooses the loop to run to its end. The loop may have taken its first steps in a trial."""

    trainer: Trainer
    data: Dataset
    settings: FinderSettings
    ctx: TrainContext

    @cached_property
    def limit(self) -> LatencyLimit | None:
        latency = self.settings.latency
        return LatencyLimit(latency, self.data, self.ctx.read) if latency else None

    def resumed(self) -> TrainingLoop:
        assert self.ctx.resumed
        chosen = self.ctx.resumed.header["chosen"]
        return self._loop(self.settings.model_copy(update=chosen))

    def best(self) -> TrainingLoop:
        settings = self.settings
        if settings.patches and not settings.context:
            settings = settings.model_copy(update={"context": dino.TRANSFORMER})
        scale, loop = input_scale(self.data, settings), self._within_limit(settings)
        has_time_to_spare = loop.recipe.transform == scale.transform
        if settings.context or not (has_time_to_spare and self._can_try(loop)):
            return loop
        patches = dino.affordable_patches(scale, self.ctx.first_budget)
        rival = self._with_context(loop, round(patches)) if patches else None
        return self._by_trial(loop, rival) if rival else loop

    def finished_detector(self, loop: TrainingLoop, graph: bytes) -> NetworkDetector:
        """The input is sized once, so that the final model has the one that was validated."""
        detector, state = self.trainer.detector(loop.recipe, graph), loop.state
        if self.limit:
            state.input_size = state.input_size or self.limit.input_size(detector)
            if state.input_size is None:
                log.warning("The model is slower than the latency that was asked for.")
            else:
                detector = detector.resized(state.input_size)
        return replace(detector, weights=to_store(loop.learner.weights()))

    def _can_try(self, loop: TrainingLoop) -> bool:
        """Whether the transformer is possible, and there are time and pictures for a trial."""
        ctx = self.ctx
        return (
            self.settings.is_frozen
            and not self.data.is_pseudo_labelled
            and ctx.validation.is_pending
            and ctx.first_budget >= _MIN_BUDGET_TO_TRY
            and loop.recipe.steps >= _MIN_STEPS_TO_TRY
            and not ctx.budget.is_spent()
        )

    def _loop(self, settings: FinderSettings) -> TrainingLoop:
        return self.trainer.loop(recipe(self.data, settings, self.ctx))

    def _to_time(self, made: Recipe) -> NetworkDetector:
        """The recipe's detector with no objectness. Untrained, it would propose far too much."""
        bias = np.array([-100, 0, 0, 0, 0], np.float32)
        silent = {f"head.predict.{stride}.bias": bias for stride in WIDTHS}
        loop = self.trainer.loop(replace(made, weights={**made.weights, **silent}))
        return self.trainer.detector(made, loop.learner.graph())

    def _within_limit(self, settings: FinderSettings) -> TrainingLoop:
        """A loop for these settings, with a smaller input if the latency calls for one."""
        loop = self._loop(settings)
        if not self.limit:
            return loop
        detector = self._to_time(loop.recipe)
        side, usual = self.limit.input_size(detector), detector.transform.size[0]
        if side == usual:
            return loop
        smaller: dict[str, object] = {"input_size": side}
        if side and loop.recipe.dino:
            smaller["patches"] = math.ceil(loop.recipe.dino.patches * (side / usual) ** 2)
        settings = settings.model_copy(update=smaller)
        if not side or input_scale(self.data, settings).object_size(50) < _MIN_OBJECT_SIZE:
            raise FindlingError(
                f"A latency of {self.limit.milliseconds:g} ms is too short for these pictures on "
                "this machine, since the objects would become too small to see. Allow more: at "
                f"its usual size, the network takes {self.limit.measure(detector):.0f} ms."
            )
        return self._loop(settings)

    def _with_context(self, plain: TrainingLoop, patches: int) -> Recipe | None:
        """A recipe with the transformer, unless that cannot be had or is too slow."""

        def with_patches(count: int) -> Recipe:
            update = {"context": dino.TRANSFORMER, "patches": count}
            return recipe(self.data, self.settings.model_copy(update=update), self.ctx)

        try:
            made = with_patches(patches)
        except DownloadError as error:
            log.warning("Training goes on without the DINOv2 features. %s", error)
            return None
        if not self.limit:
            return made
        with_it, without = (self.limit.spare(self._to_time(one)) for one in (made, plain.recipe))
        if with_it >= 0:
            return made
        patches = int(patches * without / (without - with_it)) if without > 0 else 0
        return with_patches(patches) if patches >= dino.MIN_PATCHES else None

    def _by_trial(self, plain: TrainingLoop, rival: Recipe) -> TrainingLoop:
        """The better loop after equally many steps, allowing for its time to detect.

        They are compared on the same crops. The AP of a few pictures would be far too noisy.
        """
        fewest, most = _TRIAL_STEPS
        assert rival.dino
        with rival.dino.prefetching():
            plain.begin("Trying without DINOv2", most, _TRIAL_FRACTION)
            if not plain.begin("Trying without DINOv2", fewest, _MAX_TRIAL_FRACTION / 2):
                return self._without_trial(plain)
        with_context = self.trainer.loop(rival)
        if not with_context.begin("Trying with DINOv2", plain.state.step, _MAX_TRIAL_FRACTION):
            return self._without_trial(plain)
        batches = with_context.validation_batches(_VALIDATION_BATCHES)
        ratio = sum(map(with_context.learner.error, batches)) / sum(
            map(plain.learner.error, batches)
        )
        slowdown = 1 + rival.dino.patches * _PIXELS_A_PATCH / rival.transform.size[0] ** 2
        is_used = ratio < (1 if self.limit else _ERROR_A_DOUBLING ** math.log2(slowdown))
        log.info(
            "In a short trial, the DINOv2 features changed the error on validation pictures by "
            "%+.0f%%. They make detection about %.0f times as slow, and are %s.",
            100 * (ratio - 1), slowdown, "used" if is_used else "left out",
        )  # fmt: skip
        return with_context if is_used else plain

    def _without_trial(self, plain: TrainingLoop) -> TrainingLoop:
        """The loop to finish if time ran out. After Ctrl-C, a resumed run must have its trial."""
        if self.ctx.budget.interrupted:
            raise self.ctx.budget.too_short()
        return plain
