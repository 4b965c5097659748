"""The codebook of local appearance, and the matching of a picture's keypoints to its entries."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from findling.arrays import Bytes, Floats, Ints, Pixels
from findling.features.descriptors import gradient_histograms, patches
from findling.features.keypoints import hessian_laplace
from findling.features.scale_space import ScaleSpace, scale_space
from findling.ism.neighbours import Neighbours

_DESCRIPTORS = {"gradients": gradient_histograms, "patch": patches}


class Matches(NamedTuple):
    """The keypoints of a picture, and the codebook entries that each activates.

    Attributes:
        points: (N, 3) x, y and scale.
        entries, shares: (N, K) the nearest entries, and how a point's vote is split.
    """

    points: Floats
    entries: Ints
    shares: Floats


@dataclass(frozen=True)
class Describer:
    """Finds keypoints and describes them. `radius` is half a patch's side, in keypoint scales."""

    descriptor: str
    radius: float
    contrast: float

    def keypoints(self, picture: Pixels) -> tuple[ScaleSpace, Floats]:
        space = scale_space(picture)
        return space, hessian_laplace(space, self.contrast)

    def describe(self, space: ScaleSpace, points: Floats) -> Floats:
        return _DESCRIPTORS[self.descriptor](space, points, self.radius)


@dataclass(frozen=True, eq=False)
class Codebook:
    """The cluster centres of local appearance, which all classes share.

    Attributes:
        axes: (D, d) the directions in which descriptors are compared.
        centres: (E, d) of the entries.
        looks: (E, 16, 16) each entry's mean patch, to draw.
        reach, most_matches: a descriptor matches its nearest entries, within a squared distance.
    """

    describer: Describer
    axes: Floats
    centres: Floats
    looks: Bytes
    reach: float
    most_matches: int

    def __len__(self) -> int:
        return len(self.centres)

    def parts_of(self, picture: Pixels) -> Matches:
        """The matches of all the keypoints of a picture."""
        space, points = self.describer.keypoints(picture)
        return self.match(points, self.describer.describe(space, points))

    def match(self, points: Floats, descriptors: Floats) -> Matches:
        entries, distances = self._neighbours.nearest(descriptors @ self.axes, self.most_matches)
        near = distances <= self.reach
        shares = near / near.sum(axis=1, keepdims=True).clip(min=1)
        return Matches(points, entries, shares.astype(np.float32))

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours.among(self.centres)
