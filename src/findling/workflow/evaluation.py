"""Scoring a model against labelled pictures."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean

from findling.core.errors import FindlingError, unknown_name
from findling.data.dataset import Dataset, Sample
from findling.data.reading import read_dataset
from findling.data.selection import for_evaluation
from findling.media.pictures import fingerprint
from findling.metrics.precision import (
    PROTOCOLS,
    Protocol,
    Truth,
    Verdicts,
    average_precisions,
    judge,
)
from findling.runtime.threads import parallel_map
from findling.workflow.model import Model

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClassScore:
    ap: float
    ap50: float
    objects: int


@dataclass(frozen=True)
class Evaluation:
    """How well a model found the true objects.

    Attributes:
        metric, protocol: the protocol's short name and its description.
        ap: the protocol's own figure, as a mean over the classes that have true objects.
        ap50: the same at an IoU of 0.5. In the VOC protocols the two are equal.
        per_class: the figures of each class, by its name in the data.
        unknown_classes: those that the model lacks. They score 0, and count in the means.
        trained_on: how many of the pictures the model was trained on.
        cap_lifted: whether COCO's cap of 100 detections was lifted for crowded pictures.
    """

    metric: str
    protocol: str
    ap: float
    ap50: float
    per_class: dict[str, ClassScore]
    unknown_classes: tuple[str, ...]
    pictures: int
    trained_on: int
    cap_lifted: bool


def evaluate(
    model: Model, data: Dataset | str | os.PathLike[str], metric: str = "coco"
) -> Evaluation:
    """Average precision on the test split, else on val, else on all of the data.

    `metric` is `coco`, `voc` (all recall points) or `voc07` (11 points).
    """
    protocol = find_protocol(metric)
    data = for_evaluation(data if isinstance(data, Dataset) else read_dataset(data))
    present = data.boxed_classes()
    if not present:
        raise FindlingError(
            "The data has no boxes to find, difficult ones and crowds aside. Label some objects."
        )
    names = [name for name in dict.fromkeys([*data.classes, *sorted(present)]) if name in present]
    own_names = _match_classes(model.classes, data.classes, names)

    most = max(int(sample.clear.sum()) for sample in data)
    cap_lifted = protocol.cap is not None and most > protocol.cap
    if cap_lifted:
        log.warning("A picture has %d objects, so the cap of %d is lifted.", most, protocol.cap)
        protocol = replace(protocol, cap=None)
    trained_on = _count_trained_on(model, data)

    work = partial(_judge_picture, model, own_names, protocol)
    pictures = list(parallel_map(work, data))
    per_class = {
        name: _score([picture[name] for picture in pictures if name in picture], protocol)
        for name in names
    }
    return Evaluation(
        metric=metric.lower(),
        protocol=protocol.title,
        ap=fmean(score.ap for score in per_class.values()),
        ap50=fmean(score.ap50 for score in per_class.values()),
        per_class=per_class,
        unknown_classes=tuple(name for name in names if own_names[name] not in model.classes),
        pictures=len(data),
        trained_on=trained_on,
        cap_lifted=cap_lifted,
    )


def find_protocol(metric: str) -> Protocol:
    if metric.lower() not in PROTOCOLS:
        raise unknown_name("metric", metric, PROTOCOLS)
    return PROTOCOLS[metric.lower()]


def _match_classes(
    known: Sequence[str], declared: Sequence[str], present: Sequence[str]
) -> dict[str, str]:
    """The model's name for each class that has true objects."""
    if len(known) == len(present) == 1 and known[0] not in (*declared, *present):
        log.info("Taking the model's %r to be the data's %r.", known[0], present[0])
        return {present[0]: known[0]}
    unknown = [name for name in present if name not in known]
    if len(unknown) == len(present):
        raise FindlingError(
            f"The model finds {', '.join(known)}, but the data has boxes of {', '.join(present)}. "
            "Classes match by name: rename them in the labels, or use another model."
        )
    if unknown:
        log.warning("The model lacks these classes, which score 0: %s.", ", ".join(unknown))
    return {name: name for name in present}


def _count_trained_on(model: Model, data: Dataset) -> int:
    seen = [s.path for s in data if model.trained_on and fingerprint(s.path) in model.trained_on]
    if seen:
        log.warning(
            "The model was trained on %d of these %d pictures, such as %s, so the scores "
            "flatter it.",
            *(len(seen), len(data), seen[0]),
        )
    return len(seen)


def _judge_picture(
    model: Model, own_names: Mapping[str, str], protocol: Protocol, sample: Sample
) -> dict[str, Verdicts]:
    found = model.detect(sample.path, threshold=0)
    verdicts = {}
    for name, own_name in own_names.items():
        true, claimed = sample.labels == name, found.labels == own_name
        truth = Truth(sample.boxes[true], sample.difficult[true], sample.crowd[true])
        if true.any() or claimed.any():
            verdicts[name] = judge(found.boxes[claimed], found.scores[claimed], truth, protocol)
    return verdicts


def _score(pictures: Sequence[Verdicts], protocol: Protocol) -> ClassScore:
    by_overlap = average_precisions(pictures, protocol)
    objects = sum(picture.objects for picture in pictures)
    return ClassScore(float(by_overlap.mean()), float(by_overlap[0]), objects)
