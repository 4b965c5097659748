"""Running a schedule, with progress and checkpoints."""

import logging
from collections.abc import Iterator
from functools import partial
from itertools import count

from threadpoolctl import threadpool_limits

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
from findling.runtime.job import Job

log = logging.getLogger(__name__)

_FINISHING = 0.02  # Its share of the work.
_CASCADE_EFFORT = 3  # Of the work between two looks at the clock, against a view.


def train(data: Dataset, settings: DpmSettings, job: Job) -> PartDetector:
    if not (saved := job.saved()):
        settings.refuse_ignored()
    preset = PaperSchedule if settings.preset == "paper" else DefaultSchedule
    schedule = preset(data, settings, job)
    steps, room = list(schedule.steps()), schedule.room
    done, state = 0, schedule.start
    if saved:
        done, state = checkpoint.unpack(saved, state, room)
    work = [step.views * step.effort for step in steps]

    def report(number: int, views: Iterator[int]) -> None:
        so_far = sum(work[:number]) + work[number] * min(next(views) / steps[number].views, 1)
        job.report(steps[number].stage, (1 - _FINISHING) * so_far / sum(work))

    # Our pool shares out the work. More BLAS threads would also change the order of sums.
    with threadpool_limits(1, "blas"):
        for number, step in list(enumerate(steps))[done:]:
            if number and job.must_stop():
                break
            if step.stage == state.settled:
                continue
            room.on_view = partial(report, number, count(1))
            began, before, state = job.elapsed(), state, step.run(state)
            _check_taught(state, job)
            if job.interrupted and before.cursor:
                job.save(partial(checkpoint.pack, number, before, room), force=True)
            elif (
                state.cursor and state is not before and job.seconds_left() > job.elapsed() - began
            ):
                # With less time left than a step takes, a checkpoint would only delay the end.
                job.save(partial(checkpoint.pack, number + 1, state, room))
            del before  # Its cache is as large as the new one.
        if not state.cursor:  # Until it has met hard negatives, a model fires on everything.
            raise job.too_short()
        job.report("Finishing", 1 - _FINISHING)
        detector = with_context(schedule.finish(state), data, job.exam)
        return _with_pruning(detector, data, settings, room)


def _with_pruning(
    detector: PartDetector, data: Dataset, settings: DpmSettings, room: Classroom
) -> PartDetector:
    """A cascade gets only the time that the sweeps leave. A model is whole without one."""
    if settings.cascade or (settings.cascade is None and settings.preset != "paper"):
        job, reserve = room.job, _CASCADE_EFFORT * room.view_seconds
        detector = learn_cascade(
            detector, data.samples, job.read, lambda: job.seconds_left() <= reserve
        )
    if settings.cascade and not (detector := detector.with_cascade(True)).cascade:
        log.warning("A class has no parts to prune, so the model has no cascade.")
    return detector


def _check_taught(state: State, job: Job) -> None:
    if untaught := [pupil.name for pupil in state.pupils if not pupil.is_taught]:
        if job.cut_short or job.interrupted:
            raise job.too_short()
        raise FindlingError(
            f"Nothing could be learned of {', '.join(untaught)}. The pictures must show edges in "
            "the boxes, and some background outside them or in --negatives."
        )
