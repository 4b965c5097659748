"""Training several methods on one split, within one budget, to see which suits the data."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from findling.data.dataset import Dataset
from findling.data.reading.arguments import PathLike
from findling.errors import FindlingError
from findling.runtime.budget import Budget
from findling.runtime.pool import Pool, open_pool
from findling.runtime.progress import ProgressCallback
from findling.workflow.evaluation.results import EvaluationDetails
from findling.workflow.methods import installed_methods, setting_names
from findling.workflow.training.comparison import Comparison, ComparisonEntry
from findling.workflow.training.outputs import TrainOutputs, store_model
from findling.workflow.training.request import TrainRequest, auto_budget, start_budget
from findling.workflow.training.split import split_for_validation
from findling.workflow.training.training_data import (
    DataSource,
    TrainingSetReader,
    as_sources,
    optional_path,
)
from findling.workflow.training.trial import TrialRunner, TrialTask

log = logging.getLogger(__name__)


class ComparisonInterrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM during a comparison. `comparison` ranks the methods that had finished."""

    def __init__(self, comparison: Comparison) -> None:
        super().__init__("The comparison was interrupted.")
        self.comparison = comparison


class ComparisonOutputError(FindlingError):
    """The winner or the report could not be written. The work is kept as `comparison`."""

    def __init__(self, cause: FindlingError, comparison: Comparison) -> None:
        super().__init__(str(cause))
        self.comparison = comparison


def compare(
    data: DataSource | Sequence[DataSource],
    methods: Sequence[str] = (),
    budget: float | None = None,
    seed: int = 0,
    *,
    output: PathLike | None = None,
    report: PathLike | None = None,
    goal: str = "f1",
    device: str = "auto",
    split: str | None = None,
    images: PathLike | None = None,
    negatives: PathLike | None = None,
    progress: ProgressCallback | None = None,
    cluster: str | None = None,
    overwrite: bool = False,
    started: float | None = None,
    **settings: object,
) -> Comparison:
    """Train several methods, and rank them on the same validation (held-out) pictures.

    Args:
        data: A label file, a folder of labels and pictures, a `Dataset`, or a list of them.
        methods: The names of the methods. By default, all that are installed.
        budget: The most seconds for them all. By default, each has what `auto` would take.
        seed: Picks the validation pictures, and seeds each method.
        output: A model file to write the winner to.
        report: An HTML file to write, with the ranking and the winner's results.
        goal: What the thresholds are for, as for `train`.
        device: Where networks train, as for `train`.
        split: The only split of the label files to read.
        images: The folder of the pictures, if they are not beside the labels.
        negatives: A folder of pictures that hold none of the objects.
        progress: A function that is told the progress, as for `train`.
        cluster: The address of a Dask scheduler, whose workers then train a method each.
        overwrite: Whether to replace outputs that are not Findling's own.
        started: The reading of `time.monotonic` from which the budget counts. By default, now.
        **settings: Each goes to the methods that have it.

    Returns:
        The ranking, with the best model as its `winner`.

    Raises:
        KeyboardInterrupt: On Ctrl-C or SIGTERM. If any method had finished, the exception's
            `comparison` ranks those, and the best is written to `output`.

    Examples:
        >>> comparison = findling.compare("labels.json", ["dpm", "ism"])
        >>> sorted(entry.method for entry in comparison.entries)
        ['dpm', 'ism']
    """
    outputs = TrainOutputs(optional_path("output", output), optional_path("report", report))
    limit = start_budget(budget, progress, started, outputs.seconds_to_write)
    requests = [
        TrainRequest.parse(name, own, seed, goal, device)
        for name, own in _settings_by_method(methods, settings).items()
    ]
    outputs.claim(overwrite, sources := as_sources(data))
    pictures = TrainingSetReader.of(split, images, negatives, outputs.paths).training_set(sources)
    seconds = budget or auto_budget(len(pictures)) * len(requests)
    with open_pool(cluster) as pool:
        comparison = _run_trials(pictures, requests, seconds, limit, pool)
    try:
        if outputs.model:
            store_model(comparison.winner, outputs.model, limit.progress)
        if limit.interrupted:
            raise ComparisonInterrupted(comparison)
        outputs.report_comparison(comparison)
    except FindlingError as error:
        raise ComparisonOutputError(error, comparison) from error
    return comparison


def _settings_by_method(
    methods: Sequence[str], settings: Mapping[str, object]
) -> dict[str, dict[str, object]]:
    """For each method, the settings without those that only other methods have."""
    is_list = isinstance(methods, Iterable) and not isinstance(methods, str)
    names = [*map(str, methods if is_list else [methods])] or installed_methods()
    own = {name: setting_names(name) for name in names}
    known = set[str]().union(*own.values())
    return {
        name: {key: value for key, value in settings.items() if key not in known - own[name]}
        for name in names
    }


def _run_trials(
    data: Dataset, requests: Sequence[TrainRequest], seconds: float, budget: Budget, pool: Pool
) -> Comparison:
    """The ranking of all the methods or, once `budget` is interrupted, of those that finished."""
    names, first = [request.choice.method for request in requests], requests[0]
    split = split_for_validation(data, first.reader(data), first.seed, seconds / len(names))
    if not split.val_indices:
        raise FindlingError(
            "No picture can be held out to compare the methods on. Label more pictures that "
            "differ from these: each class needs three or more."
        )
    log.info("Comparing %s. This takes up to %.0f s.", ", ".join(names), seconds)
    entries: list[ComparisonEntry] = []
    details, spent = {}, budget.elapsed()

    def report(number: int, activity: str, done: float, _: float) -> None:
        budget.progress.report(f"{names[number]}: {activity}", (number + done) / len(names))

    def task(number: int) -> TrialTask:
        progress = None if pool.is_remote else partial(report, number)
        return TrialTask(requests[number], seconds - spent, len(names) - len(entries), progress)

    runner = TrialRunner(data, split)
    results = pool.relay(range(len(names)), task, runner, lambda _, result: result, alone=True)
    try:
        for result in results:
            entries.append(entry := result.entry)
            spent += result.seconds
            if result.details:
                details[entry.method] = result.details
            outcome = entry.remark if entry.ap50 is None else f"AP50 {entry.ap50:.3f}"
            log.info("%s: %s", entry.method, outcome)
    except KeyboardInterrupt:
        if not details:
            raise
        budget.progress.interrupt()
        log.warning("Stopped. Only the methods that had finished are ranked.")
    if not details:
        raise FindlingError(f"No method gave a model to compare. {names[0]}: {entries[0].remark}")
    return _ranked(entries, details)


def _ranked(entries: list[ComparisonEntry], details: dict[str, EvaluationDetails]) -> Comparison:
    entries.sort(key=lambda e: (e.ap50 is not None, e.ap50 or 0, e.ap or 0), reverse=True)
    best = details[entries[0].method]
    if verdict := best.model.verdict:
        reason = f"it had the best AP50 of {len(details)} methods on held-out pictures."
        reason = reason if len(details) > 1 else "no other method was measured."
        model = replace(best.model, verdict=replace(verdict, reason=reason))
        details[model.method] = replace(best, model=model)
    objects = int(best.match_table.objects.sum())
    return Comparison(tuple(entries), len(best.image_results), objects, details)
