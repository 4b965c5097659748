"""Two courses: one without the held-out pictures, for validation, and one with them all."""

from functools import partial

from findling.core.modelfile import StateDict
from findling.data.crop_warning import warn_of_no_background
from findling.data.dataset import Dataset
from findling.ism.detector import ShapeDetector
from findling.ism.settings import IsmSettings
from findling.ism.training.images import Album
from findling.ism.training.plan import Plan
from findling.ism.training.training_pass import Course
from findling.runtime.parallel.blas import one_blas_thread
from findling.training.context import TrainContext, TrainResult

_FIRST, _VALIDATION = 0.42, 0.05  # Their shares of the work and of the time.
_WORTH_REPEATING = 0.8  # The second course needs this share of the time that the first took.
_SPARE = 0.05


@one_blas_thread
def train(data: Dataset, settings: IsmSettings, ctx: TrainContext) -> TrainResult[ShapeDetector]:
    warn_of_no_background(data)
    plan = Plan.of(data, settings)
    album = Album(data.samples, plan, ctx)
    budget, validation, validated, took = ctx.budget, ctx.validation, None, 0.0
    if ctx.resumed:
        validated, took = ShapeDetector.restore(ctx.resumed), ctx.resumed.header["seconds"]
    elif validation.is_pending:
        began = budget.elapsed()
        course = Course(album, plan, ctx, _FIRST * budget.seconds_left(), (0, _FIRST))
        if (validated := course.learn(validation.held_out)) is None:
            raise budget.too_short()
        if budget.interrupted:
            return TrainResult(validated, validation)
        took = budget.elapsed() - began
        validation = validation.run(validated)
        ctx.save(partial(_checkpoint, validated, took), validation, force=True)
    if validated and budget.stop_if_spent(_WORTH_REPEATING * took):
        return TrainResult(validated, validation)
    span = (_FIRST + _VALIDATION if validated else 0, 1)
    final = Course(album, plan, ctx, (1 - _SPARE) * budget.seconds_left(), span).learn(())
    if validated and (final is None or budget.interrupted):
        return TrainResult(validated, validation)
    if final is None:
        raise budget.too_short()
    return TrainResult(final, validation)


def _checkpoint(validated: ShapeDetector, seconds: float) -> StateDict:
    """With the time that it took, so that a hurried resumption does not replace it by a worse."""
    contents = validated.to_state_dict()
    return StateDict(contents.header | {"seconds": seconds}, contents.arrays)
