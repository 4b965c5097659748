"""What any schedule is made of: initialising, mining and refitting all classes."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from functools import partial

import numpy as np

from findling.dpm.training.class_state import Classes, ClassState
from findling.dpm.training.images import AugmentedImage, ImageAugmenter, Variant
from findling.dpm.training.init.left_right import split_left_right
from findling.dpm.training.init.warped_examples import initial_examples
from findling.dpm.training.mining.miner import Miner, MiningOptions
from findling.dpm.training.svm.cache import MinedExamples
from findling.dpm.training.svm.solver import Fit, SvmObjective
from findling.features.pyramid import Pyramid
from findling.runtime.parallel.threads import parallel_map
from findling.training.context import TrainContext

_Search = Callable[[AugmentedImage], MinedExamples]
Mining = Generator[MinedExamples, None, None]


class MiningRunner:
    """Mines and fits in parallel, and times both, so that a schedule can reserve time to finish.

    Attributes:
        image_seconds, fit_seconds: what an image and a refit of all classes last took.
    """

    def __init__(self, augmenter: ImageAugmenter, ctx: TrainContext, fit: Fit) -> None:
        self.augmenter, self.ctx, self._fit = augmenter, ctx, fit
        self.image_seconds = self.fit_seconds = 0.0
        self.on_image: Callable[[], None] = lambda: None

    def initialise(
        self, classes: Classes, variants: Sequence[Variant], interval: int, count: int
    ) -> list[ClassState]:
        """The classes with warped positives, and `count` random negatives an image."""
        budget, pyramid = self.ctx.budget, Pyramid(interval=interval, zoom=self.augmenter.zoom)
        search = partial(initial_examples, classes, pyramid, count, self.ctx.seed)
        reserve = budget.seconds_left() / 2 if budget.is_limited else 0
        return extend(classes, list(self._search(search, variants, reserve)))

    def split(self, classes: Classes, mirror: bool | None) -> list[ClassState]:
        """The classes after the left-right split."""
        random, must_stop = np.random.default_rng(self.ctx.seed), self.ctx.budget.stop_if_spent
        return [split_left_right(state, mirror, random, must_stop) for state in classes]

    def mine(
        self, classes: Classes, variants: Sequence[Variant], options: MiningOptions, reserve: float
    ) -> Mining:
        """The examples from each variant in turn, until only `reserve` seconds are left."""
        return self._search(Miner(classes, self.augmenter.zoom, options), variants, reserve)

    def _search(self, search: _Search, variants: Sequence[Variant], reserve: float) -> Mining:
        began, augmenter, pool = self.ctx.budget.elapsed(), self.augmenter, self.ctx.pool
        pool.share(augmenter)  # A cluster's workers keep its decoded pictures between rounds.
        with closing(pool.map(lambda at: search(augmenter.augment(*at)), variants)) as results:
            for count, mined in enumerate(results, 1):
                self.image_seconds = (self.ctx.budget.elapsed() - began) / count
                self.on_image()
                yield mined
                if self.ctx.budget.stop_if_spent(reserve):
                    return

    def fit(self, classes: Iterable[ClassState], objective: SvmObjective) -> tuple[ClassState, ...]:
        """The classes, each refitted to its cache if that has both positives and negatives."""
        budget = self.ctx.budget

        def refit(state: ClassState) -> ClassState:
            if not state.has_both_signs or budget.stop_if_spent():
                return state
            return self._fit(state, objective, budget.stop_if_spent)

        began = budget.elapsed()
        fitted = tuple(parallel_map(refit, classes))
        self.fit_seconds = budget.elapsed() - began
        return fitted


def collect(mined: Mining, max_bytes: float) -> list[MinedExamples]:
    """The examples of the first images, up to the one that takes them past `max_bytes`."""
    collected = []
    with closing(mined):
        for found in mined:
            collected.append(found)
            max_bytes -= sum(examples.nbytes for stars in found for examples in stars)
            if max_bytes < 0:
                break
    return collected


def extend(classes: Classes, mined: Sequence[MinedExamples]) -> list[ClassState]:
    """The classes, with the examples of some images added to their caches."""
    return [state.extended([found[at] for found in mined]) for at, state in enumerate(classes)]
