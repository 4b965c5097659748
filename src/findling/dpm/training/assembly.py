"""Making a detector of trained mixtures: box prediction, calibrated margins and overlaps."""

from collections.abc import Iterator, Sequence

import numpy as np

from findling.core import boxes as geometry
from findling.core.arrays import Doubles, Floats
from findling.data.dataset import Sample
from findling.dpm.box_prediction import fit_box_weights
from findling.dpm.detector import Kind
from findling.dpm.training.pupil import Pupil

_RIDGE = 0.1
_MOST_COMPARED = 2000
_LEAST_IOU, _MOST_IOU = 0.3, 0.7
_LEAST_COVERED = 0.6
_SLACK = 0.05
_RARE = 0.01


def make_kind(
    pupil: Pupil, line: Doubles, interval: int, overlaps: tuple[float, float] = (1.0, 0.5)
) -> Kind:
    """`line` is the slope and intercept that turn the mixture's margins into logits."""
    weights = [star.weights * line[0] for star in pupil.mixture.stars]
    for star_weights in weights:
        star_weights[-1] += line[1]
    grammar = pupil.mixture.with_weights(weights).grammar(interval)
    return Kind(pupil.name, grammar, tuple(_box_weights(pupil)), *overlaps)


def class_overlaps(samples: Sequence[Sample], name: str) -> tuple[float, float]:
    """The IoU and the covered share that suppression must allow to keep nearly all true boxes."""
    ious, shares = [], []
    for sample in samples:
        boxes = sample.boxes[(sample.labels == name) & ~sample.crowd][:_MOST_COMPARED]
        others = ~np.eye(len(boxes), dtype=bool)
        ious.append(geometry.iou(boxes, boxes).max(axis=1, initial=0, where=others))
        shares.append(geometry.coverage(boxes, boxes).max(axis=1, initial=0, where=others))
    return _allowance(ious, _LEAST_IOU, _MOST_IOU), _allowance(shares, _LEAST_COVERED, 1.0)


def rival_overlap(samples: Sequence[Sample]) -> float:
    """The IoU beyond which boxes of two classes are, going by the labels, one object."""
    ious = []
    for sample in samples:
        boxes, labels = sample.boxes[:_MOST_COMPARED], sample.labels[:_MOST_COMPARED]
        others = labels[:, None] != labels
        ious.append(geometry.iou(boxes, boxes).max(axis=1, initial=0, where=others))
    return _allowance(ious, 0.45, 1.0)


def _allowance(overlaps: list[Doubles], least: float, most: float) -> float:
    return float(np.clip(np.quantile(np.concatenate(overlaps), 1 - _RARE) + _SLACK, least, most))


def _box_weights(pupil: Pupil) -> Iterator[Floats]:
    for examples in pupil.cache:
        boxes = examples.boxes[examples.positive]
        # Views of one box add little evidence, so the damping grows with their number.
        ridge = _RIDGE * len(boxes) / max(len(set(examples.keys[examples.positive])), 1)
        for side in (boxes, geometry.mirrored(boxes))[: pupil.mixture.sides]:
            yield fit_box_weights(side[:, 1], side[:, 2:], side[:, 0], ridge).astype(np.float32)
