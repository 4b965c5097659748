"""Making a detector of trained mixtures: box prediction and calibrated margins."""

from collections.abc import Iterator, Sequence

import numpy as np

from findling.arrays import Floats
from findling.core import boxes as geometry
from findling.dpm.box_prediction import fit_box_weights
from findling.dpm.detector import ClassModel
from findling.dpm.training.state import Pupil

_RIDGE = 0.1


def make_kind(
    pupil: Pupil, line: Sequence[float], interval: int, overlaps: tuple[float, float] = (1.0, 0.5)
) -> ClassModel:
    """`line` is the slope and intercept that turn the mixture's margins into logits."""
    weights = [star.weights * line[0] for star in pupil.mixture.stars]
    for star_weights in weights:
        star_weights[-1] += line[1]
    grammar = pupil.mixture.with_weights(weights).grammar(interval)
    return ClassModel(pupil.name, grammar, tuple(_box_weights(pupil)), *overlaps)


def _box_weights(pupil: Pupil) -> Iterator[Floats]:
    for examples in pupil.cache:
        boxes = examples.boxes[examples.positive]
        # Views of one box add little evidence, so the damping grows with their number.
        ridge = _RIDGE * len(boxes) / max(len(set(examples.keys[examples.positive])), 1)
        for side in (boxes, geometry.mirrored(boxes))[: pupil.mixture.sides]:
            yield fit_box_weights(side[:, 1], side[:, 2:], side[:, 0], ridge).astype(np.float32)
