"""Which mirror images and turns of an object are objects of the same class.

The test is whether a changed object looks as much like the others of its class as it did before.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from findling.arrays import Doubles, Floats, Ints, Pixels
from findling.core import boxes as geometry
from findling.data.dataset import Dataset
from findling.features.hog import hog
from findling.neural.inference.preprocess import cut_window

_SIDE, _CELL = 48, 6
_MAX_PICTURES, _MAX_A_CLASS = 40, 40
# Shares of the likeness that must be kept. Few classes are harmed by a mirror, and many by a turn.
_SHARE_FOR_MIRROR, _SHARE_FOR_TURNS, _LOST = 0.7, 0.88, 0.3
_MIN_TO_TELL = 4
_QUARTER_TURN = np.array([[0.0, -1.0], [1.0, 0.0]])


@dataclass(frozen=True)
class Symmetry:
    """`turns` is how many equal turns make the full circle: 1, 2 or 4."""

    mirror: bool = True
    turns: int = 1

    @classmethod
    def stated(cls, mirror: bool | None, turn: bool | None) -> Self:
        """The user's word, and where there is none, mirrors but no turns."""
        return cls(mirror is not False, 4 if turn else 1)

    def draw(self, random: Generator) -> Doubles:
        quarters = int(random.integers(self.turns)) * 4 // self.turns
        sign = -1 if self.mirror and random.random() < 0.5 else 1
        turn: Doubles = np.linalg.matrix_power(_QUARTER_TURN, quarters) * [sign, 1]
        return turn


def find_symmetry(
    data: Dataset, picture: Callable[[int], Pixels | None], mirror: bool | None, turn: bool | None
) -> Symmetry:
    """`mirror` and `turn` are the user's word, if any."""
    crops, kinds, owners = _crops(data, picture)
    if not len(crops):
        return Symmetry.stated(mirror, turn)
    turned = [np.rot90(crops, quarters, axes=(2, 3)) for quarters in range(4)]
    looks = np.array([_describe(each) for each in (*turned, *(t[..., ::-1] for t in turned))])
    looks -= looks.mean(axis=(0, 1))
    looks /= np.linalg.norm(looks, axis=2, keepdims=True).clip(min=1e-9)
    # Objects in one picture share its light, so those of other pictures are the better witnesses.
    sources = owners if len(set(owners)) > 2 else np.arange(len(owners))
    alike = (kinds[:, None] == kinds) & (sources[:, None] != sources)
    likeness = (looks[:5] @ looks[0].T).max(axis=2, initial=0, where=alike)
    plain, quarter, half, _, mirrored = likeness @ np.eye(kinds.max() + 1)[kinds]
    told = np.bincount(kinds) >= _MIN_TO_TELL

    def holds(changed: Doubles, share: float) -> bool:
        lost = (changed < _LOST * plain) & told
        return bool(changed.sum() >= share * plain.sum() and not lost.any())

    if mirror is None:
        mirror = holds(mirrored, _SHARE_FOR_MIRROR)
    if turn is None and plain.any() and holds(half, _SHARE_FOR_TURNS):
        return Symmetry(mirror, 4 if holds(quarter, _SHARE_FOR_TURNS) else 2)
    return Symmetry.stated(mirror, turn)


def _crops(data: Dataset, picture: Callable[[int], Pixels | None]) -> tuple[Floats, Ints, Ints]:
    """Square crops of a sample of the objects, with their classes and pictures."""
    crops, kinds, owners = [], [], []
    labelled = [index for index, sample in enumerate(data) if sample.usable.any()]
    chosen = labelled[:: math.ceil(len(labelled) / _MAX_PICTURES)]
    most_a_picture = math.ceil(2 * _MAX_A_CLASS / len(chosen))
    for index in chosen:
        sample, pixels = data.samples[index], picture(index)
        if pixels is None:
            continue
        for kind, name in enumerate(data.classes):
            boxes = sample.boxes[sample.usable & (sample.labels == name)]
            for box in boxes[:most_a_picture] * pixels.shape[1] / sample.width:
                side = 1.2 * geometry.sizes(box).max()
                grid = np.array([geometry.centres(box) - side / 2, *np.eye(2) * side / _SIDE])
                crops.append(cut_window(pixels, grid, _SIDE, _SIDE))
                kinds.append(kind)
                owners.append(index)
    return np.array(crops), np.array(kinds), np.array(owners)


def _describe(crops: Floats) -> Floats:
    return np.array([hog(np.ascontiguousarray(crop), _CELL).ravel() for crop in crops])
