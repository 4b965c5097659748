"""Two courses: one without the held-out pictures, for the exam, and one with them all."""

from functools import partial

from threadpoolctl import threadpool_limits

from findling.core.modelfile import StateDict
from findling.data.crop_warning import warn_of_no_background
from findling.data.dataset import Dataset
from findling.ism.detector import ShapeDetector
from findling.ism.settings import IsmSettings
from findling.ism.storage import unpack
from findling.ism.training.images import Album
from findling.ism.training.plan import Plan
from findling.ism.training.training_pass import Course
from findling.runtime.job import Job

_FIRST, _EXAM = 0.42, 0.05  # Their shares of the work and of the time.
_WORTH_REPEATING = 0.8  # The second course needs this share of the time that the first took.
_SPARE = 0.05


def train(data: Dataset, settings: IsmSettings, job: Job) -> ShapeDetector:
    warn_of_no_background(data)
    plan = Plan.of(data, settings)
    album = Album(data.samples, plan, job)
    examined, took = None, 0.0
    # Our pool shares out the work. More BLAS threads would also change the order of sums.
    with threadpool_limits(1, "blas"):
        if saved := job.saved():
            examined, took = unpack(saved), saved.header["seconds"]
        elif job.exam.held_out:
            began = job.elapsed()
            course = Course(album, plan, job, _FIRST * job.seconds_left(), (0, _FIRST))
            if (examined := course.learn(job.exam.held_out)) is None:
                raise job.too_short()
            if job.interrupted:
                return examined
            took = job.elapsed() - began
            job.exam.sit(examined)
            job.save(partial(_checkpoint, examined, took), force=True)
        if examined and job.must_stop(_WORTH_REPEATING * took):
            return examined
        span = (_FIRST + _EXAM if examined else 0, 1)
        final = Course(album, plan, job, (1 - _SPARE) * job.seconds_left(), span).learn(())
    if examined and (final is None or job.interrupted):
        return examined
    if final is None:
        raise job.too_short()
    return final


def _checkpoint(examined: ShapeDetector, seconds: float) -> StateDict:
    """With the time that it took, so that a hurried resumption does not replace it by a worse."""
    contents = examined.to_state_dict()
    return StateDict(contents.header | {"seconds": seconds}, contents.arrays)
