"""Training and measuring one of the methods that are compared, here or on a cluster's worker."""

import time
from dataclasses import dataclass
from importlib import import_module
from statistics import median
from typing import NamedTuple

from findling.data.dataset import Dataset
from findling.errors import FindlingError
from findling.neural.extra import has_deep_extra
from findling.runtime.budget import Budget
from findling.runtime.progress import ProgressCallback
from findling.training.validation import Validation
from findling.workflow.evaluation.results import EvaluationDetails
from findling.workflow.methods import find_method
from findling.workflow.training.comparison import ComparisonEntry
from findling.workflow.training.request import TrainRequest, start_budget
from findling.workflow.training.run import train_and_validate
from findling.workflow.training.validator import validation_details

_TIMED_PICTURES = 3
_TIMING_FRACTION = 0.05  # Of each method's time.


class TrialTask(NamedTuple):
    """The `seconds_left` are divided evenly among the `methods_left`, this one included."""

    request: TrainRequest
    seconds_left: float
    methods_left: int
    progress: ProgressCallback | None


class TrialResult(NamedTuple):
    """A method's row, its `details` unless it failed, and the `seconds` that the trial took."""

    entry: ComparisonEntry
    details: EvaluationDetails | None
    seconds: float


@dataclass(frozen=True, eq=False)
class TrialRunner:
    """Trains and measures each method on the same pictures."""

    data: Dataset
    split: Validation

    def __call__(self, task: TrialTask) -> TrialResult:
        method = task.request.choice.method
        loading = _load_trainer(method)
        seconds = max(task.seconds_left - loading, 1e-3) / task.methods_left
        budget = start_budget((1 - _TIMING_FRACTION) * seconds, task.progress)
        try:
            entry, details = self._measure(task.request, budget, seconds)
        except Exception as error:  # Whatever befell one method, the others' work is kept.
            cause = str(error) if isinstance(error, FindlingError) else repr(error)
            entry, details = ComparisonEntry(method, budget.elapsed(), remark=cause), None
        return TrialResult(entry, details, loading + budget.elapsed())

    def _measure(
        self, request: TrainRequest, budget: Budget, deadline: float
    ) -> tuple[ComparisonEntry, EvaluationDetails]:
        too_short = FindlingError(f"Too little time: {budget.seconds:.1f} s. Give a longer budget.")
        try:
            model, validation = train_and_validate(self.data, request, budget, split=self.split)
        except FindlingError as error:
            raise too_short if budget.cut_short else error from None
        train_seconds = budget.elapsed()
        details = validation_details(model, self.data, validation)
        if budget.cut_short and not self.split.val_indices <= validation.predictions.keys():
            raise too_short
        if details is None:
            raise FindlingError("With these settings it holds no pictures out.")
        times = []
        for image_result in details.image_results[:_TIMED_PICTURES]:
            pixels, began = model.read(image_result.sample.path), time.perf_counter()
            model.search(pixels)
            times.append(time.perf_counter() - began)
            if budget.elapsed() > deadline:
                break
        size = sum(array.nbytes for array in model.detector.to_state_dict().arrays.values())
        result, remark = details.evaluation, "Cut short by the budget." * budget.cut_short
        metrics = result.ap50, result.ap, result.f1, result.count_error
        costs = 1e3 * median(times), size / 1e6
        return ComparisonEntry(model.method, train_seconds, *metrics, *costs, remark), details


def _load_trainer(method: str) -> float:
    """The seconds that importing PyTorch took, which the first network must not pay for alone."""
    began = time.monotonic()
    if find_method(method).uses_pytorch and has_deep_extra():
        import_module("findling.neural.training.trainer")
    return time.monotonic() - began
