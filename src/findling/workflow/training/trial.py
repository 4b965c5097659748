"""Training and measuring one of the methods that are compared, here or on a cluster's worker."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from statistics import median
from typing import NamedTuple

from findling.data.dataset import Dataset
from findling.errors import FindlingError
from findling.neural.extra import has_deep_extra
from findling.runtime.job import Job, Progress
from findling.workflow.evaluation.evaluate import validation_details
from findling.workflow.evaluation.results import EvaluationDetails
from findling.workflow.methods import needs_pytorch
from findling.workflow.training.split import ValidationSplit
from findling.workflow.training.train import train_and_validate

_TIMED_PICTURES = 3
_TIMING_SHARE = 0.05  # Of each method's time.


@dataclass(frozen=True)
class ComparisonEntry:
    """One method's row. Its figures are None if it failed, and `remark` then says why.

    Attributes:
        ap, ap50, f1, count_error: as in `Evaluation`, on the held-out pictures.
        detect_ms: the median time for a decoded picture, at the model's threshold.
    """

    method: str
    train_seconds: float
    ap50: float | None = None
    ap: float | None = None
    f1: float | None = None
    count_error: float | None = None
    detect_ms: float | None = None
    megabytes: float | None = None
    remark: str = ""


class TrialTask(NamedTuple):
    """The `seconds` that are left go in equal shares to so many `sharers`, this method included."""

    method: str
    seconds: float
    sharers: int
    settings: Mapping[str, object]
    progress: Progress | None


@dataclass(frozen=True, eq=False)
class Trial:
    """What is the same for every method."""

    data: Dataset
    holdout: ValidationSplit
    seed: int
    device: str
    goal: str

    def __call__(self, turn: TrialTask) -> tuple[ComparisonEntry, EvaluationDetails | None, float]:
        """The method's row, its review unless it failed, and the seconds that it took."""
        loading = _load_trainer(turn.method)
        share = max(turn.seconds - loading, 1e-3) / turn.sharers
        job = Job(self.seed, progress=turn.progress, device=self.device)
        try:
            entry, review = self._enter(turn, share, job)
        except Exception as error:  # Whatever befell one method, the others' work is kept.
            cause = str(error) if isinstance(error, FindlingError) else repr(error)
            entry, review = ComparisonEntry(turn.method, job.elapsed(), remark=cause), None
        return entry, review, loading + job.elapsed()

    def _enter(
        self, turn: TrialTask, seconds: float, job: Job
    ) -> tuple[ComparisonEntry, EvaluationDetails]:
        method, settings = turn.method, turn.settings
        budget = (1 - _TIMING_SHARE) * seconds
        too_short = FindlingError(f"Too little time: {budget:.1f} s. Give a longer budget.")
        try:
            model = train_and_validate(
                self.data, method, budget, settings, job, self.goal, self.holdout
            )
        except FindlingError as error:
            raise too_short if job.cut_short else error from None
        trained = job.elapsed()
        review = validation_details(model, self.data, job.exam)
        if job.cut_short and not self.holdout.asked <= job.exam.answers.keys():
            raise too_short
        if review is None:
            raise FindlingError("With these settings it holds no pictures out.")
        times = []
        for image_result in review.image_results[:_TIMED_PICTURES]:
            pixels, began = model.read(image_result.sample.path), time.perf_counter()
            model.search(pixels)
            times.append(time.perf_counter() - began)
            if job.elapsed() > seconds:
                break
        size = sum(array.nbytes for array in model.detector.to_state_dict().arrays.values())
        result, remark = review.evaluation, "Cut short by the budget." * job.cut_short
        figures = result.ap50, result.ap, result.f1, result.count_error
        return ComparisonEntry(
            method, trained, *figures, 1e3 * median(times), size / 1e6, remark
        ), review


def _load_trainer(method: str) -> float:
    """The seconds that it took, which the first network must not pay for alone."""
    began = time.monotonic()
    if needs_pytorch(method) and has_deep_extra():
        import_module("findling.neural.training.trainer")
    return time.monotonic() - began
