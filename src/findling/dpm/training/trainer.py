"""Running a schedule, with progress and checkpoints."""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import count

from findling.data.crop_warning import warn_of_no_background
from findling.data.dataset import Dataset
from findling.dpm.cascade.learning import learn_cascade
from findling.dpm.context_learning import with_context
from findling.dpm.detector import PartDetector
from findling.dpm.settings import DpmSettings
from findling.dpm.training.runner import MiningRunner
from findling.dpm.training.schedules.default import DefaultSchedule
from findling.dpm.training.schedules.paper import PaperSchedule
from findling.dpm.training.state import TrainingState
from findling.errors import FindlingError
from findling.runtime.budget import Budget
from findling.runtime.parallel.blas import one_blas_thread
from findling.training.context import TrainContext, TrainResult

log = logging.getLogger(__name__)

_FINISHING = 0.02  # Its fraction of the work.
_CASCADE_COST = 3  # Of the work between two checks of the clock, in mined images.


@one_blas_thread
def train(data: Dataset, settings: DpmSettings, ctx: TrainContext) -> TrainResult[PartDetector]:
    """A detector by the schedule of the preset, with its validation."""
    warn_of_no_background(data)
    budget = ctx.budget
    preset = PaperSchedule if settings.preset == "paper" else DefaultSchedule
    schedule = preset(data, settings, ctx)
    steps, runner = list(schedule.steps()), schedule.runner
    done, state = 0, schedule.start
    if ctx.resumed:
        done, state = ctx.resumed.header["steps"], state.resumed(ctx.resumed)
        runner.image_seconds, runner.fit_seconds = ctx.resumed.header["pace"]
    work = [step.images * step.cost for step in steps]

    def report(number: int, searched: Iterator[int]) -> None:
        so_far = sum(work[:number]) + work[number] * min(next(searched) / steps[number].images, 1)
        ctx.report(steps[number].stage, (1 - _FINISHING) * so_far / sum(work))

    for number, step in list(enumerate(steps))[done:]:
        if number and budget.stop_if_spent():
            break
        if step.stage == state.converged:
            continue
        runner.on_image = partial(report, number, count(1))
        began, before, state = budget.elapsed(), state, step.run(state)
        _check_trained(state, budget)
        validation, took = schedule.validation, budget.elapsed() - began
        pace = [runner.image_seconds, runner.fit_seconds]
        if budget.interrupted and before.cursor:
            ctx.save(partial(before.to_state_dict, steps=number, pace=pace), validation, force=True)
        elif state.cursor and state is not before and not budget.is_spent(took):
            # With less time left than a step takes, a checkpoint would only delay the end.
            ctx.save(partial(state.to_state_dict, steps=number + 1, pace=pace), validation)
        del before  # Its cache is as large as the new one.
    if not state.cursor:  # Until it has met hard negatives, a model fires on everything.
        raise budget.too_short()
    ctx.report("Finishing", 1 - _FINISHING)
    detector, validation, *_ = with_context(schedule.finish(state), data, schedule.validation)
    return TrainResult(_with_cascade(detector, data, settings, runner), validation)


def _with_cascade(
    detector: PartDetector, data: Dataset, settings: DpmSettings, runner: MiningRunner
) -> PartDetector:
    """The detector with a cascade, which gets only the time that mining leaves."""
    if settings.cascade or (settings.cascade is None and settings.preset != "paper"):
        ctx, reserve = runner.ctx, _CASCADE_COST * runner.image_seconds
        detector = learn_cascade(
            detector, data.samples, ctx.read, lambda: ctx.budget.is_spent(reserve)
        )
    if settings.cascade and not (detector := detector.with_cascade(True)).cascade:
        log.warning("A class has no parts to prune, so the model has no cascade.")
    return detector


def _check_trained(state: TrainingState, budget: Budget) -> None:
    if untrained := [own.name for own in state.classes if not own.is_trained]:
        if budget.cut_short or budget.interrupted:
            raise budget.too_short()
        raise FindlingError(
            f"Nothing could be learned of {', '.join(untrained)}. The pictures must show edges in "
            "the boxes, and some background outside them or in --negatives."
        )
