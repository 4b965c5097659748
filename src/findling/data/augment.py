"""Affine augmentation: moving a picture's pixels and its boxes by the same map."""

from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles, Flags, Reals
from findling.core import boxes as geometry

_MIN_VISIBLE = 0.8


class Affine(NamedTuple):
    """A map from a picture to a crop of it, which takes the point `source` to `target`.

    Attributes:
        matrix: (2, 2) the rotation, scaling and mirroring about that point, acting on x and y.
    """

    matrix: Doubles
    source: Reals
    target: Reals

    def grid(self) -> Doubles:
        """(3, 2) the crop's corner and its steps across and down, as `sample_windows` takes."""
        inverse = np.linalg.inv(self.matrix)
        return np.array([self.source - inverse @ self.target, *inverse.T])

    def centres(self, boxes: Reals) -> Reals:
        """The centres of the picture's boxes in the crop."""
        return (geometry.centres(boxes) - self.source) @ self.matrix.T + self.target

    def sizes(self, boxes: Reals) -> Reals:
        """The boxes' sizes in the crop, if each object fills the ellipse inside its box."""
        return np.sqrt(geometry.sizes(boxes) ** 2 @ self.matrix.T**2)

    def boxes(self, boxes: Reals) -> Reals:
        """The picture's boxes in the crop, unclipped."""
        return geometry.from_centres(self.centres(boxes), self.sizes(boxes))


def nearly_whole(boxes: Reals, width: float, height: float) -> Flags:
    """The boxes of which enough lies in a crop to learn the whole object from."""
    return geometry.fractions_inside(boxes, width, height) >= _MIN_VISIBLE


def rotation(degrees: float) -> Doubles:
    """The (2, 2) matrix of a rotation, which is clockwise as y points down."""
    angle = np.radians(degrees)
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
