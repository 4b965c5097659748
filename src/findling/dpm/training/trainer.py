"""Running a schedule, with progress and checkpoints."""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import count

from findling.data.dataset import Dataset
from findling.dpm.cascade.learning import learn_cascade
from findling.dpm.context_learning import with_context
from findling.dpm.detector import PartDetector
from findling.dpm.settings import DpmSettings
from findling.dpm.training import checkpoint
from findling.dpm.training.runner import Classroom, State
from findling.dpm.training.schedules.default import DefaultSchedule
from findling.dpm.training.schedules.paper import PaperSchedule
from findling.errors import FindlingError
from findling.runtime.budget import Budget
from findling.runtime.parallel.blas import one_blas_thread
from findling.training.context import TrainContext, TrainResult

log = logging.getLogger(__name__)

_FINISHING = 0.02  # Its share of the work.
_CASCADE_EFFORT = 3  # Of the work between two looks at the clock, against a view.


@one_blas_thread
def train(data: Dataset, settings: DpmSettings, ctx: TrainContext) -> TrainResult[PartDetector]:
    budget = ctx.budget
    preset = PaperSchedule if settings.preset == "paper" else DefaultSchedule
    schedule = preset(data, settings, ctx)
    steps, room = list(schedule.steps()), schedule.room
    done, state = 0, schedule.start
    if ctx.resumed:
        done, state = checkpoint.unpack(ctx.resumed, state, room)
    work = [step.views * step.effort for step in steps]

    def report(number: int, views: Iterator[int]) -> None:
        so_far = sum(work[:number]) + work[number] * min(next(views) / steps[number].views, 1)
        ctx.report(steps[number].stage, (1 - _FINISHING) * so_far / sum(work))

    for number, step in list(enumerate(steps))[done:]:
        if number and budget.stop_if_spent():
            break
        if step.stage == state.settled:
            continue
        room.on_view = partial(report, number, count(1))
        began, before, state = budget.elapsed(), state, step.run(state)
        _check_taught(state, budget)
        validation, took = schedule.validation, budget.elapsed() - began
        if budget.interrupted and before.cursor:
            ctx.save(partial(checkpoint.pack, number, before, room), validation, force=True)
        elif state.cursor and state is not before and not budget.is_spent(took):
            # With less time left than a step takes, a checkpoint would only delay the end.
            ctx.save(partial(checkpoint.pack, number + 1, state, room), validation)
        del before  # Its cache is as large as the new one.
    if not state.cursor:  # Until it has met hard negatives, a model fires on everything.
        raise budget.too_short()
    ctx.report("Finishing", 1 - _FINISHING)
    detector, validation = with_context(schedule.finish(state), data, schedule.validation)
    return TrainResult(_with_pruning(detector, data, settings, room), validation)


def _with_pruning(
    detector: PartDetector, data: Dataset, settings: DpmSettings, room: Classroom
) -> PartDetector:
    """A cascade gets only the time that the sweeps leave. A model is whole without one."""
    if settings.cascade or (settings.cascade is None and settings.preset != "paper"):
        ctx, reserve = room.ctx, _CASCADE_EFFORT * room.view_seconds
        detector = learn_cascade(
            detector, data.samples, ctx.read, lambda: ctx.budget.is_spent(reserve)
        )
    if settings.cascade and not (detector := detector.with_cascade(True)).cascade:
        log.warning("A class has no parts to prune, so the model has no cascade.")
    return detector


def _check_taught(state: State, budget: Budget) -> None:
    if untaught := [pupil.name for pupil in state.pupils if not pupil.is_taught]:
        if budget.cut_short or budget.interrupted:
            raise budget.too_short()
        raise FindlingError(
            f"Nothing could be learned of {', '.join(untaught)}. The pictures must show edges in "
            "the boxes, and some background outside them or in --negatives."
        )
