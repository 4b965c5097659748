"""Training and testing one class on a PASCAL VOCdevkit, as voc-release5's `pascal` does."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from findling.core import modelfile
from findling.core.arguments import PathLike, as_path, check_type
from findling.core.detections import Detections
from findling.core.outputs import LABELS, check_output
from findling.data.dataset import Dataset
from findling.data.writing.records import text_output
from findling.dpm.benchmark_path import BenchmarkDetector
from findling.dpm.detector import PartDetector
from findling.errors import FindlingError, unknown_name
from findling.media.pictures.loading import fingerprint
from findling.metrics.precision import PROTOCOLS, GroundTruth, average_precisions, match_detections
from findling.runtime.budget import Budget
from findling.runtime.parallel.threads import parallel_map
from findling.runtime.progress import Progress, ProgressCallback
from findling.training.checkpoint import Checkpoint
from findling.workflow.evaluation.voc_devkit import Devkit
from findling.workflow.model.loading import ModelOrPath, as_model
from findling.workflow.model.model import Model
from findling.workflow.training.outputs import checkpoint_of, store_model
from findling.workflow.training.request import TrainRequest, start_budget
from findling.workflow.training.run import TrainingInterrupted, train_and_validate

log = logging.getLogger(__name__)

_SPLITS = ("test", "val")


@dataclass(frozen=True)
class PascalRun:
    """The result of `pascal`: the model that was tested, its result file and its AP.

    Attributes:
        model: The model that was tested.
        results: The path of the result file.
        protocol: How the AP was computed.
        ap: The average precision, or None if the split has no labels or no object to find.

    Examples:
        >>> run = findling.pascal("VOCdevkit", "car", "out", model="cars.findling")
        >>> 0 <= run.ap <= 1
        True
    """

    model: Model
    results: Path
    protocol: str
    ap: float | None


def pascal(
    devkit: PathLike,
    name: str,
    output: PathLike,
    *,
    year: int | None = None,
    split: str = "test",
    model: ModelOrPath | None = None,
    seed: int = 0,
    resume: bool = False,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    **settings: object,
) -> PascalRun:
    """Train a `dpm` model of the class `name`, and test it on a split.

    Args:
        devkit: The VOCdevkit folder.
        name: The class, such as `car`.
        output: The folder for `NAME.findling` and the result file `comp3_det_SPLIT_NAME.txt`.
        year: The year of the challenge. By default 2007, or the devkit's only one.
        split: What to test on: `test`, or `val`, which is then not trained on.
        model: A model to test, instead of training one.
        seed: The same seed gives the same model.
        resume: Whether to carry on training from where the same call was stopped.
        overwrite: Whether to replace an earlier model and result file.
        progress: A function that is told the progress, as for `train`.
        **settings: The settings of `dpm`. Here `preset` defaults to `paper`.

    Returns:
        A `PascalRun`, with the `ap`, the `model` and the path of the `results`.

    Examples:
        >>> run = findling.pascal("VOCdevkit", "car", "out", model="cars.findling")
        >>> run.results.name
        'comp3_det_test_car.txt'
    """
    if split not in _SPLITS:
        raise unknown_name("split", split, _SPLITS)
    check_type("the name of a class", str, name=name)
    model = None if model is None else as_model(model)
    if model and settings:
        raise FindlingError(f"{min(settings)} is for training. Give it no model, or leave it out.")
    request = TrainRequest.parse("dpm", {"preset": "paper", **settings}, seed)
    budget, output = start_budget(None, progress), as_path(output, "output")
    kit = Devkit.find(as_path(devkit, "devkit"), year)
    pictures, truth = kit.pictures(split), kit.truth(split, name)
    results = output / f"comp3_det_{split}_{name}.txt"
    check_output(results, LABELS, overwrite)
    if model is None:
        data, path = kit.training_set(split, name), output / f"{name}.findling"
        if path.is_file() and not overwrite:
            raise FindlingError(
                f"{path} exists. Test it with --model, add --overwrite to train another in its "
                "place, or write elsewhere."
            )
        check_output(path, modelfile.output_kind("model"), overwrite)
        (checkpoint := Checkpoint(checkpoint_of(path), resume)).claim(overwrite)
        model = _train(data, request, budget, path, checkpoint)
    label = _label(model, name, kit.data.classes if truth else ())
    if model.trained_on and model.trained_on & set(map(fingerprint, pictures.values())):
        log.warning("The model was trained on some of these pictures, so the AP is too high.")

    protocol, matches = PROTOCOLS[kit.metric], []
    with text_output(results) as file:
        for picture, found in _search(model, label, pictures, Progress(progress)):
            file.writelines(_rows(picture, found))
            if sample := truth.get(picture):
                objects = GroundTruth(sample.boxes, sample.difficult, sample.crowd)
                matches.append(match_detections(found.boxes, found.scores, objects, protocol))
    has_objects = any(picture.objects for picture in matches)
    ap = float(average_precisions(matches, protocol)[0]) if has_objects else None
    return PascalRun(model, results, protocol.title, ap)


def _train(
    data: Dataset, request: TrainRequest, budget: Budget, path: Path, checkpoint: Checkpoint
) -> Model:
    positives = sum(len(sample.boxes) > 0 for sample in data)
    log.info("Pictures with the class: %d. Without: %d.", positives, len(data) - positives)
    try:
        model, _ = train_and_validate(data, request, budget, checkpoint)
    except TrainingInterrupted:
        log.warning("Stopped. Carry on with --resume.")
        raise
    store_model(model, path, budget.progress, checkpoint)
    log.info("Wrote %s after %.0f s.", path, budget.elapsed())
    if budget.interrupted:
        raise KeyboardInterrupt
    return model


def _label(model: Model, name: str, classes: tuple[str, ...]) -> str:
    """What the model calls the class. A lone one may have any name but that of another class."""
    if name in model.classes:
        return name
    if len(model.classes) == 1 and classes and model.classes[0] not in classes:
        log.info("Taking the model's %r to be the data's %r.", model.classes[0], name)
        return model.classes[0]
    raise FindlingError(
        f"The model finds {', '.join(model.classes)}, and not {name}. Name another class or model."
    )


def _search(
    model: Model, label: str, pictures: Mapping[str, Path], progress: Progress
) -> Iterator[tuple[str, Detections]]:
    """Each picture's detections of the class. A paper DPM is searched as voc-release5 does."""
    min_score = 0.0
    if isinstance(model.detector, PartDetector) and not model.detector.peaks_only:
        detector = BenchmarkDetector.of(model.detector)
        model, min_score = replace(model, detector=detector, training_sizes=None), detector.floor
        if detector.cascade and not detector.prunes_at(min_score):
            log.warning("The benchmark's threshold is too low for the cascade, so it is not used.")
    searches = parallel_map(lambda path: model.detect(path, min_score), pictures.values())
    with closing(searches):
        for done, (picture, found) in enumerate(zip(pictures, searches, strict=True), 1):
            progress.report("Testing", done / len(pictures))
            yield picture, found[found.labels == label]


def _rows(picture: str, found: Detections) -> Iterator[str]:
    """The lines of the result file, which give a box's first and last pixel, counted from 1."""
    for score, (x1, y1, x2, y2) in zip(found.scores, found.boxes.tolist(), strict=True):
        yield f"{picture} {score!s} {x1 + 1:.3f} {y1 + 1:.3f} {x2:.3f} {y2:.3f}\n"
