"""One job as several in a row, which share its clock, its progress and its checkpoint."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

from findling.core.bundles import bundle, unbundle
from findling.core.modelfile import StateDict
from findling.errors import FindlingError
from findling.runtime.job import Job


class Stages:
    """A checkpoint holds the result of each finished stage, and the state of the current one."""

    def __init__(self, job: Job) -> None:
        saved = job.saved()
        self.job, self._results = job, unbundle(saved) if saved else {}
        self._resumed = self._results.pop("current", None)
        self._done = 0.0

    def run(self, name: str, until: float, work: Callable[[Job], StateDict]) -> StateDict:
        """The result of a stage that ends at a share of the job. It is worked out only once."""
        if name not in self._results:
            result = work(self._begin(until))
            if self.job.interrupted:
                raise self.job.too_short()
            self._results[name] = result
            self.job.save(partial(bundle, self._results), force=True)
        self._done = until
        return self._results[name]

    def last(self) -> Job:
        return self._begin(1.0)

    def _begin(self, until: float) -> Job:
        resumed, self._resumed = self._resumed, None
        return _Stage(self.job, (self._done, until), self._results, resumed)


class _Stage(Job):
    """The code that runs a stage takes this for a whole job. It may be given an exam of its own."""

    def __init__(
        self,
        whole: Job,
        span: tuple[float, float],
        results: dict[str, StateDict],
        resumed: StateDict | None,
    ) -> None:
        self._whole, self._span, self._results, self._resumed = whole, span, results, resumed
        share = (span[1] - span[0]) / (1 - span[0])
        deadline = whole.elapsed() + share * whole.seconds_left()
        shared = ("seed", "interrupted", "cut_short", "device", "exam", "read", "pool")
        super().__init__(budget=deadline, **{name: getattr(whole, name) for name in shared})

    @property
    def interrupted(self) -> bool:
        return self._whole.interrupted

    @interrupted.setter
    def interrupted(self, value: bool) -> None:
        self._whole.interrupted |= value

    @property
    def cut_short(self) -> bool:
        return self._whole.cut_short

    @cut_short.setter
    def cut_short(self, value: bool) -> None:
        self._whole.cut_short = value

    def elapsed(self) -> float:
        return self._whole.elapsed()

    def aside(self) -> AbstractContextManager[None]:  # type: ignore[override]
        return self._whole.aside()

    def too_short(self) -> BaseException:
        if self.interrupted or not self._whole.is_limited:
            return self._whole.too_short()
        budget = self._whole.budget
        return FindlingError(
            f"A budget of {budget:g} s is too short for all the stages of this method. "
            f"Give it {max(30, math.ceil(3 * max(budget, self.elapsed())))} s or more."
        )

    def report(self, doing: str, done: float) -> None:
        start, end = self._span
        self._whole.report(doing, start + done * (end - start))

    def save(self, state: Callable[[], StateDict], force: bool = False) -> None:
        self._whole.save(lambda: bundle(self._results | {"current": state()}), force)

    def saved(self) -> StateDict | None:
        return self._resumed
