"""Training several methods on one split, within one budget, to see which suits the data."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from findling.data.dataset import Dataset
from findling.data.reading.api import read_dataset
from findling.errors import FindlingError
from findling.runtime.job import Job, Progress
from findling.runtime.parallel.pool import open_pool
from findling.workflow.evaluation.results import EvaluationDetails
from findling.workflow.methods import find_method, installed_methods
from findling.workflow.model.model import Model
from findling.workflow.training.assembly import prepare
from findling.workflow.training.split import split_for_validation
from findling.workflow.training.thresholds import Goal
from findling.workflow.training.train import check_request, training_set, usual_budget
from findling.workflow.training.trial import ComparisonEntry, Trial, TrialTask

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    """The methods, best first by AP50, and the held-out pictures and objects that ranked them."""

    entries: tuple[ComparisonEntry, ...]
    pictures: int
    objects: int
    reviews: dict[str, EvaluationDetails] = field(repr=False)

    @property
    def winner(self) -> Model:
        """The best method's model, which has gone on to learn from all the pictures."""
        return self.reviews[self.entries[0].method].model

    def summary(self) -> dict[str, Any]:
        sizes = {"pictures": self.pictures, "objects": self.objects}
        return {"winner": self.winner.method, **sizes, "entries": [*map(asdict, self.entries)]}


class ComparisonInterrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM during a comparison. `comparison` ranks the methods that had finished."""

    def __init__(self, comparison: Comparison) -> None:
        super().__init__("The comparison was interrupted.")
        self.comparison = comparison


def compare(
    data: Dataset | str | os.PathLike[str],
    methods: Sequence[str] = (),
    budget: float | None = None,
    seed: int = 0,
    *,
    goal: str = "f1",
    device: str = "auto",
    negatives: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    cluster: str | None = None,
    **settings: object,
) -> Comparison:
    """Train each method, by default all that are installed, and rank them on the same pictures.

    Args:
        budget: seconds for them all. Without one, each has what `auto` would take.
        cluster: the address of a Dask scheduler, whose workers then train a method each.
        settings: each goes to the methods that know it.
    """
    job = Job(seed, progress=progress, device=device)
    data = data if isinstance(data, Dataset) else read_dataset(data)
    with open_pool(cluster) as job.pool:
        return run_comparison(training_set(data, negatives), methods, budget, settings, job, goal)


def run_comparison(
    data: Dataset,
    methods: Sequence[str],
    budget: float | None,
    settings: Mapping[str, object],
    job: Job,
    goal: str = "f1",
) -> Comparison:
    check_request(budget, job.seed)
    Goal.parse(goal)
    names = list(dict.fromkeys([methods] if isinstance(methods, str) else methods))
    names = names or installed_methods()
    own_settings = _share_out(settings, prepare(data, settings, job), names)
    budget = budget or usual_budget(data) * len(names)
    holdout = split_for_validation(data, job.read, job.seed, budget / len(names))
    if not holdout.asked:
        raise FindlingError(
            "No picture can be held out to compare the methods on. Label more pictures that "
            "differ from these: each class needs three or more."
        )
    log.info("Comparing %s. This takes up to %.0f s.", ", ".join(names), budget)
    entries: list[ComparisonEntry] = []
    reviews, spent = {}, job.elapsed()

    def turn(number: int) -> TrialTask:
        name, sharers = names[number], len(names) - len(entries)
        tell = None if job.pool.is_remote else partial(_tell, job, names, number)
        return TrialTask(name, budget - spent, sharers, own_settings[name], tell)

    trial = Trial(data, holdout, job.seed, job.device, goal)
    turns = job.pool.relay(range(len(names)), turn, trial, lambda _, score: score, alone=True)
    try:
        for entry, review, seconds in turns:
            entries.append(entry)
            spent += seconds
            if review:
                reviews[entry.method] = review
            outcome = entry.remark if entry.ap50 is None else f"AP50 {entry.ap50:.3f}"
            log.info("%s: %s", entry.method, outcome)
    except KeyboardInterrupt:
        if reviews:
            raise ComparisonInterrupted(_ranked(entries, reviews)) from None
        raise
    if not reviews:
        raise FindlingError(f"No method gave a model to compare. {names[0]}: {entries[0].remark}")
    return _ranked(entries, reviews)


def _share_out(
    settings: Mapping[str, object], for_methods: Mapping[str, object], names: Sequence[str]
) -> dict[str, dict[str, object]]:
    """Each method's settings, checked before any of them is trained."""
    fields = {name: type(find_method(name).parse_settings({})).model_fields for name in names}
    known = {key for own in fields.values() for key in own}
    shares = {}
    for name in names:
        foreign = known - set(fields[name])
        find_method(name).parse_settings({k: v for k, v in for_methods.items() if k not in foreign})
        shares[name] = {key: value for key, value in settings.items() if key not in foreign}
    return shares


def _tell(job: Job, names: Sequence[str], number: int, doing: str, done: float, _: float) -> None:
    job.report(f"{names[number]}: {doing}", (number + done) / len(names))


def _ranked(entries: list[ComparisonEntry], reviews: dict[str, EvaluationDetails]) -> Comparison:
    entries.sort(key=lambda e: (e.ap50 is not None, e.ap50 or 0, e.ap or 0), reverse=True)
    best = reviews[entries[0].method]
    if verdict := best.model.verdict:
        reason = f"it had the best AP50 of {len(reviews)} methods on held-out pictures."
        reason = reason if len(reviews) > 1 else "no other method was measured."
        model = replace(best.model, verdict=replace(verdict, reason=reason))
        reviews[model.method] = replace(best, model=model)
    return Comparison(
        tuple(entries), len(best.image_results), int(best.match_table.objects.sum()), reviews
    )
