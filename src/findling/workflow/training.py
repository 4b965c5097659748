"""Training a model by any method."""

import hashlib
import json
import logging
import math
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from findling.core.errors import FindlingError
from findling.data.dataset import Dataset
from findling.data.reading import read_dataset
from findling.data.selection import for_training, merge, read_negatives
from findling.media.pictures import fingerprint
from findling.runtime.job import Job, Progress
from findling.runtime.pool import open_pool
from findling.workflow.assembly import assemble, prepare
from findling.workflow.examiner import Examiner
from findling.workflow.goals import Goal
from findling.workflow.holdout import Holdout, hold_out
from findling.workflow.methods import Choice, choose_method, find_method
from findling.workflow.model import Model

log = logging.getLogger(__name__)

_AUTO_SECONDS_A_PICTURE = 2.0
_AUTO_BUDGETS = (60.0, 600.0)


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C during training. `model` is the best so far."""

    def __init__(self, model: Model) -> None:
        super().__init__("Training was interrupted.")
        self.model = model


def train(
    data: Dataset | str | os.PathLike[str],
    method: str = "auto",
    budget: float | None = None,
    seed: int = 0,
    *,
    goal: str = "f1",
    device: str = "auto",
    negatives: str | os.PathLike[str] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    resume: bool = False,
    progress: Progress | None = None,
    cluster: str | None = None,
    **settings: object,
) -> Model:
    """Learn the classes of the train split.

    Args:
        budget: seconds to spend at most. Without one, a named method runs its whole schedule.
        goal: of the threshold: `f1`, `count`, or as in `recall=0.9` and `precision=0.95`.
        device: where a network trains: `cpu`, `cuda`, `mps`, or the best there is.
        negatives: a folder of pictures that hold none of the objects.
        checkpoint: a file to keep the state in, from which `resume` carries on.
        cluster: the address of a Dask scheduler, whose workers search for a DPM's examples.
        settings: the method's own.
    """
    if resume and checkpoint is None:
        raise FindlingError("To resume, name the file that holds the state as `checkpoint`.")
    path = None if checkpoint is None else Path(checkpoint)
    job = Job(seed, progress=progress, checkpoint=path, resume=resume, device=device)
    data = data if isinstance(data, Dataset) else read_dataset(data)
    with open_pool(cluster) as job.pool:
        return run_training(training_set(data, negatives), method, budget, settings, job, goal)


def training_set(data: Dataset, negatives: str | os.PathLike[str] | None) -> Dataset:
    """The pictures to train on, and the classes that they have boxes of."""
    if negatives is not None:
        background = read_negatives(negatives)
        if both := {s.path for s in data if len(s.boxes)} & {s.path for s in background}:
            raise FindlingError(
                f"{min(both)} has boxes, but is among the negatives. Name a folder of pictures "
                "that hold none of the objects."
            )
        data = merge([data, background])
    data = for_training(data)
    boxed = data.boxed_classes()
    if not boxed:
        raise FindlingError(
            f"None of the {len(data)} training pictures has a box to learn from, difficult ones "
            "and crowds aside. Draw boxes around some of the objects."
        )
    if unboxed := [name for name in data.classes if name not in boxed]:
        log.warning("These classes have no training box, and are left out: %s.", ", ".join(unboxed))
    return replace(data, classes=tuple(name for name in data.classes if name in boxed))


def usual_budget(data: Dataset) -> float:
    least, most = _AUTO_BUDGETS
    return min(max(_AUTO_SECONDS_A_PICTURE * len(data), least), most)


def check_request(budget: float | None, seed: int) -> None:
    if budget is not None and not budget > 0:
        raise FindlingError(f"The budget is {budget}. Give a number of seconds above 0.")
    if seed < 0:
        raise FindlingError(f"The seed is {seed}. Give a whole number from 0 up.")


def run_training(
    data: Dataset,
    method: str,
    budget: float | None,
    settings: Mapping[str, object],
    job: Job,
    goal: str = "f1",
) -> Model:
    model = examined_model(data, method, budget, settings, job, goal)
    if job.cut_short:
        log.warning("The budget cut training short. This is the best model so far.")
    return model


def examined_model(
    data: Dataset,
    method: str,
    budget: float | None,
    settings: Mapping[str, object],
    job: Job,
    goal: str,
    holdout: Holdout | None = None,
) -> Model:
    """`holdout` is for runs that must share one."""
    check_request(budget, job.seed)
    aim, choice = Goal.parse(goal), Choice(method, "")
    if method == "auto":
        choice, budget = choose_method(settings), budget or usual_budget(data)
        method = choice.method
    module = find_method(method)
    if job.pool.is_remote and method != "dpm":
        log.warning("The cluster only mines for a DPM. %s learns on this machine.", method)
    chosen = module.parse_settings(prepare(data, settings, job))
    pictures = [fingerprint(sample.path) for sample in data]
    job.budget = budget or math.inf
    job.identity |= {
        "method": method,
        "settings": chosen.model_dump_json(exclude_defaults=True),
        "seed": str(job.seed),
        "data": _digest(data, pictures),
    }
    holdout = holdout or hold_out(data, job.read, job.seed, job.budget)
    examiner = Examiner(data, choice, holdout, job)
    with job.catching_interrupt():
        detector = module.train(data, chosen, job)
    model = assemble(
        method, detector, data, job, settings=chosen.model_dump(), trained_on=frozenset(pictures)
    )
    model = examiner.grade(model, aim)
    if job.interrupted:
        raise TrainingInterrupted(model)
    return model


def _digest(data: Dataset, pictures: list[str]) -> str:
    digest = hashlib.sha256(json.dumps([data.classes, pictures]).encode())
    for sample in data:
        columns = sample.boxes, sample.labels, sample.difficult, sample.crowd
        digest.update(json.dumps([column.tolist() for column in columns]).encode())
    return digest.hexdigest()
