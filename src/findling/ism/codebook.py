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


class KeypointMatches(NamedTuple):
    """The keypoints of a picture, and the codebook entries that each activates.

    Attributes:
        points: (N, 3) x, y and scale.
        entries, activations: (N, K) the nearest entries, and how a point's vote is split.
    """

    points: Floats
    entries: Ints
    activations: Floats


@dataclass(frozen=True)
class FeatureExtractor:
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
        patches: (E, 16, 16) each entry's mean patch, to draw.
        max_distance, max_matches: limit the nearest entries that match. Distances are squared.
    """

    extractor: FeatureExtractor
    axes: Floats
    centres: Floats
    patches: Bytes
    max_distance: float
    max_matches: int

    def __len__(self) -> int:
        return len(self.centres)

    def match_picture(self, picture: Pixels) -> KeypointMatches:
        """The matches of all the keypoints of a picture."""
        space, points = self.extractor.keypoints(picture)
        return self.match(points, self.extractor.describe(space, points))

    def match(self, points: Floats, descriptors: Floats) -> KeypointMatches:
        entries, distances = self._neighbours.nearest(descriptors @ self.axes, self.max_matches)
        near = distances <= self.max_distance
        activations = near / near.sum(axis=1, keepdims=True).clip(min=1)
        return KeypointMatches(points, entries, activations.astype(np.float32))

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours.among(self.centres)
