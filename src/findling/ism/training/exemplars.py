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
from findling.ism.training.images import ImageCropper, ZoomedCrop
from findling.ism.verifier import HogWindow, ImagePyramid
from findling.training.left_right import agreements, face_one_way

FOLDS = 3

_MAX_SIZE = 90.0  # A larger object is shrunk, so that all have parts of the same fineness.
_COARSEST = 0.25  # The largest scale of a part, in sizes of its object.
_MIN_FOREGROUND = 0.15  # The least fraction of a part's middle that lies on its object's mask.
_PATCH_GAIN = 600.0
_ONE_WAY_FRACTION, _MAX_COMPARED = 0.9, 100
_WINDOW = HogWindow(6, 6, 0)


class BoxIndex(NamedTuple):
    """Where a true box is in the data set. Objects that share a picture share a fold."""

    picture: int
    row: int
    fold: int


@dataclass(frozen=True, eq=False)
class Exemplar:
    """A training object. The last three fields have a row for each keypoint that lies on it."""

    crop: ZoomedCrop
    fold: int
    mask: Bytes
    points: Floats
    descriptors: Floats
    patches: Bytes

    @classmethod
    def of(cls, crop: ZoomedCrop, fold: int, mask: Bytes, extractor: FeatureExtractor) -> Self:
        space, points = extractor.keypoints(crop.pixels)
        points = points[_lie_on(points, crop.boxes[0], mask)]
        grey = patches(space, points, extractor.radius) * _PATCH_GAIN + 128
        descriptors = extractor.describe(space, points)
        return cls(crop, fold, mask, points, descriptors, grey.clip(0, 255).astype(np.uint8))

    @classmethod
    def at(cls, cropper: ImageCropper, at: BoxIndex, extractor: FeatureExtractor) -> Self | None:
        """The exemplar of a box, or None if its picture is damaged."""
        crop = cropper.object_crop(at.picture, at.row, _MAX_SIZE)
        mask = cropper.mask(at.picture, at.row, SIDE)
        return cls.of(crop, at.fold, mask, extractor) if crop else None

    @property
    def name(self) -> str:
        return str(self.crop.labels[0])

    def mirrored(self, extractor: FeatureExtractor) -> "Exemplar":
        return Exemplar.of(self.crop.mirrored(), self.fold, self.mask[:, ::-1], extractor)


def folds_of(cropper: ImageCropper, pictures: Sequence[int]) -> dict[int, int]:
    """The fold of each picture. The labelled ones are spread evenly."""
    labelled = [index for index in pictures if cropper.samples[index].usable.any()]
    return {
        index: turn % FOLDS for group in (pictures, labelled) for turn, index in enumerate(group)
    }


def sample_boxes(cropper: ImageCropper, pictures: Sequence[int], limit: int) -> list[BoxIndex]:
    """Up to `limit` objects. The pictures and the classes take turns, so that any start is fair."""
    folds, samples = folds_of(cropper, pictures), cropper.samples
    every = [
        BoxIndex(index, int(row), folds[index])
        for index in pictures
        for row in np.random.default_rng(index).permutation(np.flatnonzero(samples[index].usable))
    ]
    by_picture = interleave(every, lambda at: [at.picture])
    chosen = interleave(by_picture, lambda at: [samples[at.picture].labels[at.row]])[:limit]
    order = {index: turn for turn, index in enumerate(pictures)}
    return sorted(chosen, key=lambda at: order[at.picture])


def all_face_one_way(exemplars: Sequence[Exemplar]) -> bool:
    """Whether nearly every object is asymmetric in the same way as the rest."""
    crops = [exemplar.crop for exemplar in exemplars[:_MAX_COMPARED]]
    plain, mirrored = (
        np.vstack([_WINDOW.features(ImagePyramid(crop.pixels), crop.boxes) for crop in group])
        for group in (crops, map(ZoomedCrop.mirrored, crops))
    )
    return face_one_way(agreements(plain - mirrored), _ONE_WAY_FRACTION)


def _lie_on(points: Floats, box: Reals, mask: Bytes) -> Flags:
    """Whether the middle of each part touches the foreground."""
    sides = geometry.sizes(box)
    around = np.stack(np.meshgrid([-1, 0, 1], [-1, 0, 1]), axis=-1).reshape(-1, 2)
    probes = points[:, None, :2] + points[:, None, 2:] * around
    cells = np.floor((probes - box[:2]) / sides * SIDE).clip(-1, SIDE).astype(int) + 1
    foreground = np.pad(mask, 1)[cells[..., 1], cells[..., 0]].mean(axis=1) / 255
    fine = points[:, 2] <= _COARSEST * np.sqrt(sides.prod())
    lying: Flags = fine & (foreground >= _MIN_FOREGROUND)
    return lying
