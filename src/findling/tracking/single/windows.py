"""Where a target is, and the pixels around it."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from findling.core.arrays import Bytes, Floats, Reals
from findling.features.resample import sample_windows

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class Pose(NamedTuple):
    """A rectangle by its centre and size, turned clockwise by `angle` radians."""

    x: float
    y: float
    width: float
    height: float
    angle: float = 0.0

    @classmethod
    def of(cls, box: Reals) -> Self:
        x1, y1, x2, y2 = box.tolist()
        return cls((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1)

    @property
    def side(self) -> float:
        """The side of a square of the same area."""
        return math.sqrt(self.width * self.height)

    def box(self) -> Floats:
        """The upright box of the inscribed ellipse, as few objects fill their corners."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        half_width = math.hypot(self.width * cos, self.height * sin) / 2
        half_height = math.hypot(self.width * sin, self.height * cos) / 2
        return np.array(
            [self.x - half_width, self.y - half_height, self.x + half_width, self.y + half_height],
            np.float32,
        )

    def moved(self, right: float, down: float) -> "Pose":
        """Shifted along its own axes."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return self.at(self.x + right * cos - down * sin, self.y + right * sin + down * cos)

    def at(self, x: float, y: float) -> "Pose":
        return Pose(x, y, self.width, self.height, self.angle)

    def stretched(self, across: float, down: float) -> "Pose":
        return Pose(self.x, self.y, self.width * across, self.height * down, self.angle)

    def centred_within(self, picture: Bytes) -> "Pose":
        height, width, _ = picture.shape
        return self.at(min(max(self.x, 0), width), min(max(self.y, 0), height))


def cut_out(picture: Bytes, windows: Sequence[Pose], rows: int, cols: int) -> Floats:
    """Windows of about one size, each at `rows` x `cols`, side by side: (3, rows, N x cols)."""
    grids = []
    for window in windows:
        cos, sin = math.cos(window.angle), math.sin(window.angle)
        corner = window.moved(-window.width / 2, -window.height / 2)
        across, down = window.width / cols, window.height / rows
        grids.append([corner[:2], (across * cos, across * sin), (-down * sin, down * cos)])
    # One bilinear sample covers two pixels. Past two samples, bounded work beats exact averages.
    taps = 1 if windows[len(windows) // 2].side <= 2.5 * math.sqrt(rows * cols) else 2
    return sample_windows(picture, np.array(grids, np.float64), rows, cols, taps)


def brightness(planes: Floats) -> Floats:
    """(1, rows, cols) from red, green and blue."""
    return (_LUMA @ planes.reshape(3, -1)).reshape(1, *planes.shape[1:])
