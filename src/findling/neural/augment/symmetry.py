"""Which mirror images and rotations of an object belong to its class.

The test is whether its HOG features stay as similar to those of the others in the class.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from findling.arrays import Doubles, Floats, Ints, Pixels
from findling.core import boxes as geometry
from findling.data.dataset import Dataset
from findling.features.hog import hog
from findling.neural.inference.preprocess import cut_window

_SIDE, _CELL = 48, 6
_MAX_PICTURES, _MAX_A_CLASS = 40, 40
# Fractions of the similarity that must remain. Mirroring harms few classes, and rotation many.
_MIN_FOR_MIRROR, _MIN_FOR_ROTATION, _MIN_FOR_ANY_CLASS = 0.7, 0.88, 0.3
_MIN_EXAMPLES = 4
_QUARTER_TURN = np.array([[0.0, -1.0], [1.0, 0.0]])


@dataclass(frozen=True)
class Symmetry:
    """The symmetries of the classes. The order of `rotations` is 1, 2 or 4."""

    mirror: bool = True
    rotations: int = 1

    def draw(self, random: Generator) -> Doubles:
        """The 2 x 2 matrix of a random symmetry."""
        quarters = int(random.integers(self.rotations)) * 4 // self.rotations
        sign = -1 if self.mirror and random.random() < 0.5 else 1
        turn: Doubles = np.linalg.matrix_power(_QUARTER_TURN, quarters) * [sign, 1]
        return turn


def find_symmetry(
    data: Dataset,
    picture: Callable[[int], Pixels | None],
    mirror: bool | None,
    turn: bool | None,
    paper: bool = False,
) -> Symmetry:
    """What the settings state, or else the data shows. The `paper`s mirror, and do not rotate."""
    stated = Symmetry(mirror is not False, 4 if turn else 1)
    if paper:
        return stated
    crops, class_ids, image_ids = _crops(data, picture)
    if not len(crops):
        return stated
    rotated = [np.rot90(crops, quarters, axes=(2, 3)) for quarters in range(4)]
    features = np.array([*map(_hog_features, rotated + [each[..., ::-1] for each in rotated])])
    features -= features.mean(axis=(0, 1))
    features /= np.linalg.norm(features, axis=2, keepdims=True).clip(min=1e-9)
    # Objects in one picture share its light, so compare those of different pictures.
    groups = image_ids if len(set(image_ids)) > 2 else np.arange(len(image_ids))
    comparable = (class_ids[:, None] == class_ids) & (groups[:, None] != groups)
    similarity = (features[:5] @ features[0].T).max(axis=2, initial=0, where=comparable)
    plain, quarter, half, _, mirrored = similarity @ np.eye(class_ids.max() + 1)[class_ids]
    has_enough = np.bincount(class_ids) >= _MIN_EXAMPLES

    def holds(changed: Doubles, fraction: float) -> bool:
        lost = (changed < _MIN_FOR_ANY_CLASS * plain) & has_enough
        return bool(changed.sum() >= fraction * plain.sum() and not lost.any())

    if mirror is None:
        mirror = holds(mirrored, _MIN_FOR_MIRROR)
    if turn is None and plain.any() and holds(half, _MIN_FOR_ROTATION):
        return Symmetry(mirror, 4 if holds(quarter, _MIN_FOR_ROTATION) else 2)
    return Symmetry(mirror, stated.rotations)


def _crops(data: Dataset, picture: Callable[[int], Pixels | None]) -> tuple[Floats, Ints, Ints]:
    """Square crops of a sample of the objects, with their classes and pictures."""
    crops, class_ids, image_ids = [], [], []
    labelled = [index for index, sample in enumerate(data) if sample.usable.any()]
    chosen = labelled[:: math.ceil(len(labelled) / _MAX_PICTURES)]
    max_a_picture = math.ceil(2 * _MAX_A_CLASS / len(chosen))
    for index in chosen:
        sample, pixels = data.samples[index], picture(index)
        if pixels is None:
            continue
        for class_id, name in enumerate(data.classes):
            boxes = sample.boxes[sample.usable & (sample.labels == name)]
            for box in boxes[:max_a_picture] * pixels.shape[1] / sample.width:
                side = 1.2 * geometry.sizes(box).max()
                grid = np.array([geometry.centres(box) - side / 2, *np.eye(2) * side / _SIDE])
                crops.append(cut_window(pixels, grid, _SIDE, _SIDE))
                class_ids.append(class_id)
                image_ids.append(index)
    return np.array(crops), np.array(class_ids), np.array(image_ids)


def _hog_features(crops: Floats) -> Floats:
    return np.array([hog(np.ascontiguousarray(crop), _CELL).ravel() for crop in crops])
