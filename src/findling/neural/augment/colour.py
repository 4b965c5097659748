"""Colour jitter, as one linear map of RGB."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from findling.arrays import Floats

_GREY_AXIS = np.full((3, 3), 1 / 3)
_QUARTER_TURN = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / np.sqrt(3)  # About that axis.


@dataclass(frozen=True)
class ColourJitter:
    """The largest changes: of hue in full circles, of brightness in levels, else as factors."""

    hue: float = 0.03
    saturation: float = 1.4
    exposure: float = 1.3
    brightness: float = 15.0

    def apply(self, planes: Floats, random: Generator) -> Floats:
        hue, saturation, exposure, brightness = random.uniform(-1, 1, 4)
        angle = 2 * np.pi * self.hue * hue
        tint = np.cos(angle) * (np.eye(3) - _GREY_AXIS) + np.sin(angle) * _QUARTER_TURN
        mix = self.exposure**exposure * (_GREY_AXIS + self.saturation**saturation * tint)
        varied: Floats = (mix.astype(np.float32) @ planes.reshape(3, -1)).reshape(planes.shape)
        varied += np.float32(self.brightness * brightness)
        return varied.clip(0, 255, out=varied)
