"""Each miss and false alarm with its cause, and those for which the labels may be to blame."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Literal

import numpy as np

from findling.arrays import Names, Reals
from findling.core.boxes import areas, iou
from findling.core.detections import Detections
from findling.data.dataset import Sample
from findling.metrics.match_table import matched_objects
from findling.metrics.matching import UNMATCHED
from findling.workflow.evaluation.results import Evaluation

Cause = Literal["class", "fit", "score", "nothing"]
"""Another class there; a box that fits badly; a score under the threshold; none of these."""

_SAME_IOU, _NEAR_IOU = 0.5, 0.1
_FAIR_RECALL, _RELIABLE_RECALL = 0.5, 0.9
_CONFIDENT = 0.9  # Or the median score of the class's right detections, if that is lower.


@dataclass(frozen=True)
class Box:
    """A ground-truth box, or with a `score` a detection."""

    label: str
    edges: Reals
    score: float | None = None


@dataclass(frozen=True, eq=False)
class Mistake:
    """A `box` that was missed or falsely found. `other` is the detection or label beside it."""

    sample: Sample
    box: Box
    cause: Cause
    other: Box | None = None


class Mistakes:
    """The mistakes of an evaluation, at the model's threshold. Each list has the worst first.

    Attributes:
        confusion: counts by true and found class. None is no object, or no detection.
        suspects: likely label mistakes. They are in neither of the other lists.
    """

    def __init__(self, evaluation: Evaluation) -> None:
        self.confusion: Counter[tuple[str | None, str | None]] = Counter()
        details, self._threshold = evaluation.details, evaluation.threshold
        self._hits: dict[str, list[float]] = {name: [] for name in details.classes}
        mistakes: list[Mistake] = []
        for one in details.image_results:
            known = one.found[np.isin(one.found.labels, details.classes)]
            mistakes += self._classify(one.sample, known)
        misses = sorted((m for m in mistakes if m.box.score is None), key=_miss_order)
        alarms = [m for m in mistakes if m.box.score is not None]
        alarms.sort(key=lambda mistake: -(mistake.box.score or 0))
        objects = details.match_table.objects.sum(axis=0).clip(1)
        self._recall = {
            name: len(self._hits[name]) / objects[at] for at, name in enumerate(details.classes)
        }
        self._confident_from = {
            name: min(float(np.median(hits)), _CONFIDENT)
            for name, hits in self._hits.items()
            if hits
        }
        self.suspects = list(filter(self._is_suspect, [*alarms, *misses]))
        self.misses = list(filterfalse(self._is_suspect, misses))
        self.false_alarms = list(filterfalse(self._is_suspect, alarms))

    def _classify(self, sample: Sample, found: Detections) -> Iterator[Mistake]:
        taken, passed = matched_objects(found, sample), found.scores >= np.float32(self._threshold)
        missed = sample.usable.copy()
        for row in np.flatnonzero(passed & np.append(sample.usable, False)[taken]).tolist():
            name, missed[taken[row]] = str(found.labels[row]), False
            self.confusion[name, name] += 1
            self._hits[name].append(float(found.scores[row]))
        unexplained, shown = missed.copy(), found[passed]
        for row in np.flatnonzero(passed & (taken == UNMATCHED)).tolist():
            box = _detection(found, row)
            cause, index = _explain(box, sample.boxes, sample.labels)
            confused = cause == "class" and unexplained[index]
            if confused:
                unexplained[index] = False
            self.confusion[str(sample.labels[index]) if confused else None, box.label] += 1
            yield Mistake(sample, box, cause, None if cause == "nothing" else _true(sample, index))
        self.confusion.update((name, None) for name in sample.labels[unexplained].tolist())
        weak = dict(zip(taken.tolist(), range(len(taken)), strict=True))
        for true in np.flatnonzero(missed).tolist():
            mistake = Mistake(sample, _true(sample, true), "nothing")
            cause, index = _explain(mistake.box, shown.boxes, shown.labels)
            if cause != "class" and true in weak:
                mistake = replace(mistake, cause="score", other=_detection(found, weak[true]))
            elif cause != "nothing":
                mistake = replace(mistake, cause=cause, other=_detection(shown, index))
            yield mistake

    def _is_suspect(self, mistake: Mistake) -> bool:
        """Whether it is a confident detection against the labels, or a label on nothing."""
        box, other = mistake.box, mistake.other
        if box.score is None:
            return mistake.cause == "nothing" and self._recall[box.label] >= _RELIABLE_RECALL
        if other and (mistake.cause == "fit" or self._recall[other.label] < _FAIR_RECALL):
            return False
        return box.score >= self._confident_from.get(box.label, np.inf)


def _explain(box: Box, others: Reals, labels: Names) -> tuple[Cause, int]:
    """Why `box` matches none of the `others`, and which of them that concerns."""
    overlaps, own = iou(box.edges[None], others)[0], labels == box.label
    if (overlaps * ~own).max(initial=0) >= _SAME_IOU:
        return "class", int((overlaps * ~own).argmax())
    if (overlaps * own).max(initial=0) >= _NEAR_IOU:
        return "fit", int((overlaps * own).argmax())
    return "nothing", UNMATCHED


def _miss_order(miss: Mistake) -> tuple[float, float]:
    """A sort key. The worst miss has the lowest score near it, and then the largest area."""
    score = (miss.other.score or 0) if miss.other and miss.cause != "class" else 0
    return score, -float(areas(miss.box.edges))


def _true(sample: Sample, index: int) -> Box:
    return Box(str(sample.labels[index]), sample.boxes[index])


def _detection(found: Detections, row: int) -> Box:
    return Box(str(found.labels[row]), found.boxes[row], float(found.scores[row]))
