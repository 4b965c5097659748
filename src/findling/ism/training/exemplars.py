"""The training objects, each with its keypoints and their descriptors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from findling.arrays import Bytes, Flags, Floats, Reals
from findling.core import boxes as geometry
from findling.core.interleaving import interleave
from findling.features.descriptors import patches
from findling.ism.codebook import FeatureExtractor
from findling.ism.segmentation import SIDE
from findling.ism.training.images import Album, View
from findling.ism.verifier import HogWindow, ImagePyramid

FOLDS = 3

_MAX_SIZE = 90.0  # A larger object is shrunk, so that all have parts of the same fineness.
_COARSEST = 0.25  # The largest scale of a part, in sizes of its object.
_ON_FIGURE = 0.15  # The least share of a part's middle that lies on its object's mask.
_LOOK_GAIN = 600.0
_MIN_FOR_ONE_WAY, _ONE_WAY_SHARE, _MAX_COMPARED = 6, 0.9, 100
_FACE = HogWindow(6, 6, 0)


class Address(NamedTuple):
    """A true box. Objects that share a picture share a fold."""

    picture: int
    row: int
    fold: int


@dataclass(frozen=True, eq=False)
class Exemplar:
    """`points`, `descriptors` and `looks` have a row for each part that lies on the object."""

    view: View
    fold: int
    outline: Bytes
    points: Floats
    descriptors: Floats
    patches: Bytes

    @classmethod
    def of(cls, view: View, fold: int, outline: Bytes, describer: FeatureExtractor) -> Self:
        space, points = describer.keypoints(view.pixels)
        points = points[_lie_on(points, view.boxes[0], outline)]
        looks = patches(space, points, describer.radius) * _LOOK_GAIN + 128
        descriptors = describer.describe(space, points)
        return cls(view, fold, outline, points, descriptors, looks.clip(0, 255).astype(np.uint8))

    @property
    def name(self) -> str:
        return str(self.view.labels[0])

    @property
    def box(self) -> Reals:
        box: Reals = self.view.boxes[0]
        return box

    def mirrored(self, describer: FeatureExtractor) -> "Exemplar":
        return Exemplar.of(self.view.mirrored(), self.fold, self.outline[:, ::-1], describer)


def folds_of(album: Album, pictures: Sequence[int]) -> dict[int, int]:
    labelled = [index for index in pictures if album.samples[index].usable.any()]
    return {
        index: turn % FOLDS for group in (pictures, labelled) for turn, index in enumerate(group)
    }


def addresses(album: Album, pictures: Sequence[int], most: int) -> list[Address]:
    """Up to `most` objects. The pictures and the classes take turns, so that any start is fair."""
    folds, samples = folds_of(album, pictures), album.samples
    every = [
        Address(index, int(row), folds[index])
        for index in pictures
        for row in np.random.default_rng(index).permutation(np.flatnonzero(samples[index].usable))
    ]
    by_picture = interleave(every, lambda at: [at.picture])
    chosen = interleave(by_picture, lambda at: [samples[at.picture].labels[at.row]])[:most]
    order = {index: turn for turn, index in enumerate(pictures)}
    return sorted(chosen, key=lambda address: order[address.picture])


def exemplar_at(album: Album, address: Address, describer: FeatureExtractor) -> Exemplar | None:
    view = album.close_up(address.picture, address.row, _MAX_SIZE)
    outline = album.outline(address.picture, address.row, SIDE)
    return Exemplar.of(view, address.fold, outline, describer) if view else None


def face_one_way(exemplars: Sequence[Exemplar]) -> bool:
    """Whether nearly every object is lopsided in the same way as the rest."""
    views = [exemplar.view for exemplar in exemplars[:_MAX_COMPARED]]
    if len(views) < _MIN_FOR_ONE_WAY:
        return False
    plain, mirrored = (
        np.vstack([_FACE.features(ImagePyramid(view.pixels), view.boxes) for view in group])
        for group in (views, map(View.mirrored, views))
    )
    lopsided = plain - mirrored
    agreement = lopsided @ lopsided.sum(axis=0) - np.square(lopsided).sum(axis=1)
    return bool(np.mean(agreement > 0) >= _ONE_WAY_SHARE)


def _lie_on(points: Floats, box: Reals, outline: Bytes) -> Flags:
    """Whether the middle of each part touches the figure."""
    sides = geometry.sizes(box)
    around = np.stack(np.meshgrid([-1, 0, 1], [-1, 0, 1]), axis=-1).reshape(-1, 2)
    probes = points[:, None, :2] + points[:, None, 2:] * around
    cells = np.floor((probes - box[:2]) / sides * SIDE).clip(-1, SIDE).astype(int) + 1
    figure = np.pad(outline, 1)[cells[..., 1], cells[..., 0]].mean(axis=1) / 255
    lying: Flags = (figure >= _ON_FIGURE) & (points[:, 2] <= _COARSEST * np.sqrt(sides.prod()))
    return lying
