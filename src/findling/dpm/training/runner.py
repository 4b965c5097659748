"""The moves that any schedule is made of: showing views to all classes, and refitting them."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from findling.dpm.training.images import Album, View
from findling.dpm.training.margin_calibration import Scale
from findling.dpm.training.state import Pupil
from findling.dpm.training.svm.cache import Examples
from findling.dpm.training.svm.fitting import Fit, fit_whole
from findling.dpm.training.svm.solver import Objective
from findling.runtime.parallel.threads import parallel_map
from findling.training.context import TrainContext

Finds = list[list[Examples]]
"""What one view gave: examples for each class and star."""


@dataclass(frozen=True)
class State:
    """All that passes from one step to the next, and so all that a checkpoint holds.

    Attributes:
        cursor: where the next search for examples starts.
        settled: the name of a stage whose other steps are not needed.
        scale: that of the model that was validated, once it is.
    """

    pupils: tuple[Pupil, ...]
    cursor: int = 0
    settled: str = ""
    scale: Scale | None = None


class Step(NamedTuple):
    """About `views` searches, each of which costs `effort` times one with root filters."""

    stage: str
    views: float
    effort: float
    run: Callable[[State], State]


class Classroom:
    """Keeps the time, so that a schedule can hold back enough of a budget to finish.

    Attributes:
        view_seconds, fit_seconds: what a view and a refit of all classes last took.
    """

    def __init__(self, album: Album, ctx: TrainContext, fit: Fit = fit_whole) -> None:
        self.album, self.ctx, self._fit = album, ctx, fit
        self.view_seconds = self.fit_seconds = 0.0
        self.on_view: Callable[[], None] = lambda: None

    def show(
        self, search: Callable[[View], Finds], views: Sequence[tuple[int, int]], reserve: float = 0
    ) -> Generator[Finds, None, None]:
        """Search each (picture, variation), until only `reserve` seconds are left."""
        began, album, pool = self.ctx.budget.elapsed(), self.album, self.ctx.pool
        pool.share(album)  # A cluster's workers keep it, and its decoded pictures, between sweeps.
        with closing(pool.map(lambda view: search(album.view(*view)), views)) as results:
            for count, finds in enumerate(results, 1):
                self.view_seconds = (self.ctx.budget.elapsed() - began) / count
                self.on_view()
                yield finds
                if self.ctx.budget.stop_if_spent(reserve):
                    return

    def fit(self, pupils: Iterable[Pupil], objective: Objective) -> tuple[Pupil, ...]:
        def refit(pupil: Pupil) -> Pupil:
            if not pupil.has_both_signs or self.ctx.budget.stop_if_spent():
                return pupil
            return self._fit(pupil, objective, self.ctx.budget.stop_if_spent)

        began = self.ctx.budget.elapsed()
        fitted = tuple(parallel_map(refit, pupils))
        self.fit_seconds = self.ctx.budget.elapsed() - began
        return fitted


def collect(finds: Generator[Finds, None, None], max_bytes: float) -> list[Finds]:
    """The finds of the first views, up to the one that takes them past `max_bytes`."""
    collected = []
    with closing(finds):
        for found in finds:
            collected.append(found)
            max_bytes -= sum(examples.nbytes for stars in found for examples in stars)
            if max_bytes < 0:
                break
    return collected


def extend(pupils: Sequence[Pupil], finds: Sequence[Finds]) -> list[Pupil]:
    return [pupil.extended([view[index] for view in finds]) for index, pupil in enumerate(pupils)]
