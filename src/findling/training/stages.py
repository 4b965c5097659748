"""One training as several stages in a row, which share its budget, progress and checkpoint."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from findling.core.bundles import bundle, unbundle
from findling.core.modelfile import StateDict
from findling.training.context import TrainContext
from findling.training.validation import Validation

_CURRENT = "current"


class Stages:
    """Gives each stage a context of its own. Only the last stage may run the validation.

    A checkpoint holds the result of each finished stage, and the state of the current one.
    """

    def __init__(self, ctx: TrainContext) -> None:
        self._ctx, self._results = ctx, unbundle(ctx.resumed) if ctx.resumed else {}
        self._resumed = self._results.pop(_CURRENT, None)
        self._done = 0.0

    def run(self, name: str, until: float, work: Callable[[TrainContext], StateDict]) -> StateDict:
        """The result of a stage that ends at a fraction of the whole. It is computed only once."""
        ctx = self._ctx
        if name not in self._results:
            result = work(self._begin(until))
            if ctx.budget.interrupted:
                raise ctx.budget.too_short()
            self._results[name] = result
            ctx.save(partial(bundle, self._results), ctx.validation, force=True)
        self._done = until
        return self._results[name]

    def last(self) -> TrainContext:
        """The context of the last stage."""
        return self._begin(1.0)

    def _begin(self, end: float) -> TrainContext:
        ctx, start = self._ctx, self._done
        resumed, self._resumed = self._resumed, None

        def report(
            activity: str, done: float, step: int | None = None, loss: float | None = None
        ) -> None:
            ctx.report(activity, start + done * (end - start), step, loss)

        def save(
            state: Callable[[], StateDict], validation: Validation, force: bool = False
        ) -> None:
            validation = validation if end == 1 else ctx.validation
            ctx.save(lambda: bundle(self._results | {_CURRENT: state()}), validation, force)

        budget = ctx.budget.for_stage((end - start) / (1 - start))
        return replace(ctx, budget=budget, report=report, save=save, resumed=resumed)
