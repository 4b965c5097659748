"""Training several methods on one split, within one budget, to see which suits the data."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from importlib import import_module
from statistics import median
from typing import Any

from findling.core.errors import FindlingError
from findling.data.dataset import Dataset
from findling.data.reading import read_dataset
from findling.neural.extra import has_deep_extra
from findling.neural.methods import NetworkMethod
from findling.runtime.job import Job, Progress
from findling.workflow.assembly import prepare
from findling.workflow.evaluation import Review, review_exam
from findling.workflow.goals import Goal
from findling.workflow.holdout import Holdout, hold_out
from findling.workflow.methods import find_method, installed_methods
from findling.workflow.model import Model
from findling.workflow.training import check_request, examined_model, training_set, usual_budget

log = logging.getLogger(__name__)

_TIMED_PICTURES = 3
_TIMING_SHARE = 0.05  # Of each method's time.


@dataclass(frozen=True)
class Entry:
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


@dataclass(frozen=True)
class Comparison:
    """The methods, best first by AP50, and the held-out pictures and objects that ranked them."""

    entries: tuple[Entry, ...]
    pictures: int
    objects: int
    reviews: dict[str, Review] = field(repr=False)

    @property
    def winner(self) -> Model:
        """The best method's model, which has gone on to learn from all the pictures."""
        return self.reviews[self.entries[0].method].model

    def summary(self) -> dict[str, Any]:
        sizes = {"pictures": self.pictures, "objects": self.objects}
        return {"winner": self.winner.method, **sizes, "entries": [*map(asdict, self.entries)]}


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
    **settings: object,
) -> Comparison:
    """Train each method, by default all that are installed, and rank them on the same pictures.

    Args:
        budget: seconds for them all. Without one, each has what `auto` would take.
        settings: each goes to the methods that know it.
    """
    job = Job(seed, progress=progress, device=device)
    data = data if isinstance(data, Dataset) else read_dataset(data)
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
    holdout = hold_out(data, job.read, job.seed, budget / len(names))
    if not holdout.asked:
        raise FindlingError(
            "No picture can be held out to compare the methods on. Label more pictures that "
            "differ from these: each class needs three or more."
        )
    log.info("Comparing %s. This takes up to %.0f s.", ", ".join(names), budget)
    if has_deep_extra() and any(isinstance(find_method(name), NetworkMethod) for name in names):
        import_module("findling.neural.training.trainer")  # Or the first would pay for PyTorch.
    entries, reviews, spent = [], {}, job.elapsed()
    for number, name in enumerate(names):
        share = max(budget - spent, 1e-3) / (len(names) - number)
        run = Job(job.seed, progress=partial(_tell, job, names, number), device=job.device)
        try:
            entry, reviews[name] = _enter(data, name, share, own_settings[name], run, goal, holdout)
        except Exception as error:  # Whatever befell one method, the others' work is kept.
            cause = str(error) if isinstance(error, FindlingError) else repr(error)
            entry = Entry(name, run.elapsed(), remark=cause)
        entries.append(entry)
        spent += run.elapsed()
        log.info("%s: %s", name, entry.remark if entry.ap50 is None else f"AP50 {entry.ap50:.3f}")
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


def _enter(
    data: Dataset,
    method: str,
    seconds: float,
    settings: Mapping[str, object],
    job: Job,
    goal: str,
    holdout: Holdout,
) -> tuple[Entry, Review]:
    budget = (1 - _TIMING_SHARE) * seconds
    too_short = FindlingError(f"Too little time: {budget:.1f} s. Give a longer budget.")
    try:
        model = examined_model(data, method, budget, settings, job, goal, holdout)
    except FindlingError as error:
        raise too_short if job.cut_short else error from None
    trained = job.elapsed()
    review = review_exam(model, data, job.exam)
    if job.cut_short and not holdout.asked <= job.exam.answers.keys():
        raise too_short
    if review is None:
        raise FindlingError("With these settings it holds no pictures out.")
    times = []
    for sheet in review.sheets[:_TIMED_PICTURES]:
        pixels, began = model.read(sheet.sample.path), time.perf_counter()
        model.search(pixels)
        times.append(time.perf_counter() - began)
        if job.elapsed() > seconds:
            break
    size = sum(array.nbytes for array in model.detector.contents().arrays.values())
    result, remark = review.evaluation, "Cut short by the budget." * job.cut_short
    figures = result.ap50, result.ap, result.f1, result.count_error
    return Entry(method, trained, *figures, 1e3 * median(times), size / 1e6, remark), review


def _ranked(entries: list[Entry], reviews: dict[str, Review]) -> Comparison:
    entries.sort(key=lambda e: (e.ap50 is not None, e.ap50 or 0, e.ap or 0), reverse=True)
    best = reviews[entries[0].method]
    if verdict := best.model.verdict:
        reason = f"it had the best AP50 of {len(reviews)} methods on held-out pictures."
        reason = reason if len(reviews) > 1 else "no other method was measured."
        model = replace(best.model, verdict=replace(verdict, reason=reason))
        reviews[model.method] = replace(best, model=model)
    return Comparison(tuple(entries), len(best.sheets), int(best.tally.objects.sum()), reviews)
