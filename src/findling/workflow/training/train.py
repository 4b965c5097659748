"""Training a model by any method."""

import hashlib
import json
import logging
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from findling.data.dataset import Dataset
from findling.data.reading.api import read_dataset
from findling.data.selection import for_training, merge, read_negatives
from findling.errors import FindlingError
from findling.media.addresses import public_name
from findling.media.pictures.loading import fingerprint
from findling.media.video.footage import is_video
from findling.runtime.job import Job, Progress
from findling.runtime.out_of_memory import reporting_out_of_memory
from findling.runtime.parallel.pool import open_pool
from findling.runtime.parallel.threads import parallel_map
from findling.workflow.methods import Choice, choose_method, find_method, needs_pytorch
from findling.workflow.model.model import Model
from findling.workflow.model.settings import ReadingSettings
from findling.workflow.training.assembly import assemble, prepare
from findling.workflow.training.split import ValidationSplit, split_for_validation
from findling.workflow.training.thresholds import Goal
from findling.workflow.training.validator import Validator

if TYPE_CHECKING:
    from findling.workflow.from_box.labelling import BoxedClip

log = logging.getLogger(__name__)

_AUTO_SECONDS_A_PICTURE = 2.0
_AUTO_BUDGETS = (60.0, 600.0)
_AUTO_SECONDS_A_CLIP = 35.0  # Once it is labelled. Its frames are much alike.
_AUTO_SECONDS_TO_LABEL = 200.0
_LABELLING_SHARE = 0.4  # Of a given budget.
_LESS_MEMORY = (
    "Close other programs, or train on smaller pictures. A network needs less with a lower "
    "--set batch=N, and a dpm with a lower --set cache_mb=N."
)


class TrainingInterrupted(KeyboardInterrupt):
    """Ctrl-C or SIGTERM during training. `model` is the best so far."""

    def __init__(self, model: Model) -> None:
        super().__init__("Training was interrupted.")
        self.model = model


@reporting_out_of_memory(_LESS_MEMORY)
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
    box: ArrayLike | None = None,
    label: str | Sequence[str] = (),
    start: str | float | None = None,
    end: str | float | None = None,
    fps: float | None = None,
    save_labels: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    **settings: object,
) -> Model:
    """Learn the classes of the train split or, given a `box`, its object in a clip.

    Args:
        budget: seconds to spend at most. Without one, a named method runs its whole schedule.
        goal: of the threshold: `f1`, `count`, or as in `recall=0.9` and `precision=0.95`.
        device: where a network trains: `cpu`, `cuda`, `mps`, or the best there is.
        negatives: a folder of pictures that hold none of the objects.
        checkpoint: a file to keep the state in, from which `resume` carries on.
        cluster: the address of a Dask scheduler, whose workers search for a DPM's examples.
        box: `x1, y1, x2, y2` in the clip's frame at `start`, or a list of such boxes.
        label: the class of all the boxes, or of each.
        start, end, fps: the clip's span and frame rate, as for `track`.
        save_labels: a folder for the clip's labels and frames. Others there need `overwrite`.
        overwrite: also replace whatever is at `checkpoint`, such as an unfinished training.
        settings: the method's own.
    """
    if resume and checkpoint is None:
        raise FindlingError("To resume, name the file that holds the state as `checkpoint`.")
    path = None if checkpoint is None else Path(checkpoint)
    job = Job(seed, progress=progress, checkpoint=path, resume=resume, device=device)
    job.claim_checkpoint(overwrite)
    if box is None:
        check_boxless(data, label=label, start=start, end=end, fps=fps, save_labels=save_labels)
    with ExitStack() as stack:
        job.pool = stack.enter_context(open_pool(cluster))
        if box is None:
            data = training_set(
                data if isinstance(data, Dataset) else read_dataset(data), negatives
            )
        elif isinstance(data, Dataset):
            raise FindlingError("A box needs a video or a folder of frames, and not a data set.")
        else:
            from findling.workflow.from_box.labelling import BoxedClip
            from findling.workflow.video.span import Span

            check_plan(method, budget, settings, seed, goal)
            clip = BoxedClip.of(data, box, label, Span.of(start, end, fps))
            folder = Path(save_labels or stack.enter_context(TemporaryDirectory()))
            data, budget = clip_set(clip, folder, job, method, budget, negatives, overwrite)
        model = run_training(data, method, budget, settings, job, goal)
    job.finish_checkpoint()
    return model


def check_boxless(data: object, **of_a_clip: object) -> None:
    """Refuse a video, or the options that go with one, where no box is given."""
    for name, value in of_a_clip.items():
        if value not in (None, (), []):
            raise FindlingError(
                f"--{name.replace('_', '-')} is for learning from a video. Add --box X1,Y1,X2,Y2."
            )
    if isinstance(data, str | os.PathLike) and is_video(Path(data)):
        raise FindlingError(
            f"{public_name(data)} is a video. Say what to learn from it with --box X1,Y1,X2,Y2. "
            "`findling show VIDEO -o frame.png` gives a grid to read a box from."
        )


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


def clip_set(
    clip: "BoxedClip",
    folder: Path,
    job: Job,
    method: str,
    budget: float | None,
    negatives: str | os.PathLike[str] | None,
    overwrite: bool,
    more: Mapping[Path, Dataset] | None = None,
) -> tuple[Dataset, float | None]:
    """The training set of a clip and of `more` label files, and the budget of the whole run."""
    from findling.workflow.from_box.training_set import clip_frames

    others = dict(more or {})
    background = {Path(negatives): read_negatives(negatives)} if negatives else {}
    inputs = [*others, *background]
    inputs += [sample.path for data in (others | background).values() for sample in data]
    job.budget = budget or math.inf
    picks_budget = method == "auto" and not budget
    seconds = _AUTO_SECONDS_TO_LABEL if picks_budget else _LABELLING_SHARE * job.seconds_left()
    frames = clip_frames(clip, folder, job, seconds, inputs, overwrite)
    data = training_set(merge([frames, *others.values()]), negatives)
    if picks_budget:
        seconds = _AUTO_SECONDS_A_CLIP + _AUTO_SECONDS_A_PICTURE * (len(data) - len(frames))
        budget = math.ceil(job.elapsed() + min(seconds, _AUTO_BUDGETS[1]))
    return data, budget


def usual_budget(data: Dataset) -> float:
    least, most = _AUTO_BUDGETS
    return min(max(_AUTO_SECONDS_A_PICTURE * len(data), least), most)


def check_plan(
    method: str, budget: float | None, settings: Mapping[str, object], seed: int, goal: str
) -> None:
    """Fail as training would, before any long work that leads up to it."""
    check_request(budget, seed)
    Goal.parse(goal)
    chosen = choose_method(settings).method if method == "auto" else method
    find_method(chosen).parse_settings(ReadingSettings.split(settings)[1])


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
    model = train_and_validate(data, method, budget, settings, job, goal)
    if job.cut_short:
        log.warning("The budget cut training short. This is the best model so far.")
    return model


@reporting_out_of_memory(_LESS_MEMORY)
def train_and_validate(
    data: Dataset,
    method: str,
    budget: float | None,
    settings: Mapping[str, object],
    job: Job,
    goal: str,
    holdout: ValidationSplit | None = None,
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
    if job.device not in ("auto", "cpu") and not needs_pytorch(method):
        log.warning("Only a network trains on a GPU. %s learns on the CPU.", method)
    chosen = module.parse_settings(prepare(data, settings, job))
    job.budget = budget or math.inf
    pictures = _fingerprints(data, job)
    job.identity |= {
        "method": method,
        "settings": chosen.model_dump_json(exclude_defaults=True),
        "seed": str(job.seed),
        "data": _digest(data, pictures),
    }
    holdout = holdout or split_for_validation(data, job.read, job.seed, job.budget)
    examiner = Validator(data, choice, holdout, job)
    with job.catching_interrupt():
        detector = module.train(data, chosen, job)
    model = assemble(
        method, detector, data, job, settings=chosen.as_used(), trained_on=frozenset(pictures)
    )
    model = _note_pseudo_labels(examiner.grade(model, aim), data)
    if job.interrupted:
        raise TrainingInterrupted(model)
    return model


def _note_pseudo_labels(model: Model, data: Dataset) -> Model:
    """A tracker's labels are no truth, and the frames of a clip are no fair test of each other."""
    verdict = model.verdict
    if not (verdict and verdict.pictures and any(sample.tracked for sample in data)):
        return model
    remark = (
        "These figures rest on model-made labels, in frames that are near-duplicates of the "
        "training frames, and they leave look-alikes out. Expect less on other footage."
    )
    advice = "" if data.is_tracked else verdict.advice
    remarks = remark, *verdict.remarks
    return replace(model, verdict=replace(verdict, remarks=remarks, advice=advice))


def _fingerprints(data: Dataset, job: Job) -> list[str]:
    """They read every byte, which for many large files can outlast a short budget."""
    found = []
    for one in parallel_map(fingerprint, [sample.path for sample in data]):
        if job.must_stop():
            raise job.too_short()
        found.append(one)
    return found


def _digest(data: Dataset, pictures: list[str]) -> str:
    digest = hashlib.sha256(json.dumps([data.classes, pictures]).encode())
    for sample in data:
        columns = sample.boxes, sample.labels, sample.difficult, sample.crowd
        digest.update(json.dumps([column.tolist() for column in columns]).encode())
    return digest.hexdigest()
