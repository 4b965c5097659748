"""The target's exact place, size, aspect and angle, by aligning its features with a template.

This is a Gauss-Newton step of Lucas and Kanade's kind, on cells rather than pixels. The slopes of
the features along each motion are running averages, so background that passes by fades from them.
"""

import math
from collections.abc import Sequence

import numpy as np

from findling.arrays import Bytes, Doubles, Floats
from findling.runtime.kernels.jit import kernel, subroutine
from findling.runtime.kernels.simd import LANES, load, store
from findling.tracking.single.channels import CHANNELS, describe
from findling.tracking.single.colour import Palette
from findling.tracking.single.filters import blend
from findling.tracking.single.windows import Pose

# The target's side in cells, and the template's as a multiple of the target's.
_CELLS, _CONTEXT = 7, 1.2
# The motions are right, down, size, aspect and angle. One unit of each is this share of the target.
_UNIT = 0.12
_MOTIONS = 5
# The poorer the fit, the more these hold a motion back. Targets seldom change their aspect.
_STIFFNESS = [0.05, 0.05, 0.5, 3.0, 0.25]
_LOCKED = 1e9
_LONGEST_STEP = 1.5
# What keeps small errors from adding up: the first look, the first aspect, and standing upright.
_FIRST_LOOK_SHARE = 0.2
_ASPECT_PULL, _ANGLE_PULL = 0.01, 0.04
_SLIGHT_TILT = 0.25
# Each motion's slopes are seen only now and then, so they learn faster than the template.
_SLOPE_HASTE = 3.3


class ShapeFitter:
    def __init__(
        self, picture: Bytes, pose: Pose, palette: Palette, resize: bool, rotate: bool
    ) -> None:
        self.palette = palette
        rows, cols = (max(round(_CELLS * x / pose.side), 3) for x in (pose.height, pose.width))
        self.flat = np.ones((rows, cols), np.float32)
        self.stiffness = np.where([1, 1, resize, resize, rotate], _STIFFNESS, _LOCKED)
        self.first_aspect = pose.width / pose.height
        looks = self._look(picture, pose, range(_MOTIONS))
        self.first_look, self.template = looks[0].copy(), looks[0].copy()
        self.slopes = (looks[1::2] - looks[2::2]) / 2
        self.variances = np.ones(rows * cols, np.float32)
        self.lessons = 0

    def inspect(self, picture: Bytes, pose: Pose) -> tuple[Floats, float]:
        """The features at a pose, and their normalised correlation with the template."""
        look = self._look(picture, pose, ())[0]
        return look, _likeness(look, self.template)

    def fit(self, look: Floats, pose: Pose, trust: float) -> Pose:
        """The inspected pose, aligned with the template: the less so the lower `trust` is."""
        misses = self.template - look
        misses += np.float32(_FIRST_LOOK_SHARE) * (self.first_look - self.template)
        steps = _solve(misses, self.slopes, self.variances, self.stiffness)
        right, down, size, aspect, angle = (
            min(max(step, -_LONGEST_STEP), _LONGEST_STEP) for step in steps.tolist()
        )
        aspect -= _ASPECT_PULL * math.log(pose.width / pose.height / self.first_aspect) / 2 / _UNIT
        tilt = math.remainder(pose.angle, math.tau)
        angle -= _ANGLE_PULL * tilt * math.exp(-((tilt / _SLIGHT_TILT) ** 2)) / _UNIT
        return _nudged(pose, (right, down, size, aspect, angle), trust)

    def learn(self, picture: Bytes, pose: Pose, rate: float) -> None:
        """Update the template, and the slopes of each motion in turn."""
        self.lessons += 1
        motion = self.lessons % _MOTIONS
        look, ahead, behind = self._look(picture, pose, [motion])
        blend(self.variances, _cell_squares(look - self.template), max(rate, 1 / self.lessons))
        blend(self.template, look, rate)
        blend(self.slopes[motion], (ahead - behind) / 2, min(rate * _SLOPE_HASTE, 0.5))

    def _look(self, picture: Bytes, pose: Pose, motions: Sequence[int]) -> Floats:
        """(N, cells, CHANNELS) features at the pose, then a unit either way in each motion."""
        poses = [pose]
        for motion in motions:
            unit = [other == motion for other in range(_MOTIONS)]
            poses += _nudged(pose, unit, 1), _nudged(pose, unit, -1)
        windows = [each.stretched(_CONTEXT, _CONTEXT) for each in poses]
        features = describe(picture, windows, self.flat, self.palette).features
        return features.reshape(len(poses), -1, CHANNELS)


def _nudged(pose: Pose, units: Sequence[float], times: float) -> Pose:
    right, down, size, aspect, angle = (each * times * _UNIT for each in units)
    pose = pose.moved(right * pose.side / 2, down * pose.side / 2).turned(angle)
    return pose.stretched(math.exp(size + aspect), math.exp(size - aspect))


@kernel
def _likeness(first: Floats, second: Floats) -> float:
    """The correlation of two looks, each less its channels' means."""
    cells = len(first)
    shared = first_energy = second_energy = 0.0
    for channel in range(CHANNELS):
        a = b = ab = aa = bb = 0.0
        for cell in range(cells):
            x, y = np.float64(first[cell, channel]), np.float64(second[cell, channel])
            a, b, ab, aa, bb = a + x, b + y, ab + x * y, aa + x * x, bb + y * y
        shared += ab - a * b / cells
        first_energy += aa - a * a / cells
        second_energy += bb - b * b / cells
    return shared / math.sqrt(first_energy * second_energy + 1e-6)


@kernel
def _solve(misses: Floats, slopes: Floats, variances: Floats, stiffness: Doubles) -> Doubles:
    """The steps whose slopes best explain `misses`, by damped and weighted least squares.

    A cell counts for less if it has been changeable, or fits worse than the others do now.
    """
    cells, squares = len(misses), _cell_squares(misses)
    usual_square, usual_variance = _total(squares) / cells, _total(variances) / cells
    sums = np.zeros((_MOTIONS, _MOTIONS + 1, LANES), np.float32)
    misfit = 0.0
    for cell in range(cells):
        weight = 1 / ((variances[cell] + usual_variance) * (squares[cell] + 2 * usual_square))
        misfit += weight * squares[cell]
        for at in range(cell * CHANNELS, (cell + 1) * CHANNELS, LANES):
            for i in range(_MOTIONS):
                slope = load(slopes, i * misses.size + at) * weight
                for j in range(_MOTIONS + 1):
                    other = (
                        load(misses, at) if j == _MOTIONS else load(slopes, j * misses.size + at)
                    )
                    to = (i * (_MOTIONS + 1) + j) * LANES
                    store(sums, to, load(sums, to) + slope * other)

    system = np.empty((_MOTIONS, _MOTIONS + 1))
    for i in range(_MOTIONS):
        for j in range(_MOTIONS + 1):
            system[i, j] = _total(sums[i, j])
        system[i, i] += stiffness[i] * misfit
    # Gauss-Jordan, which needs no pivoting as the system is positive definite.
    for i in range(_MOTIONS):
        for j in range(_MOTIONS, i - 1, -1):
            system[i, j] /= system[i, i]
        for other_row in range(_MOTIONS):
            times = system[other_row, i] * (other_row != i)
            for j in range(i, _MOTIONS + 1):
                system[other_row, j] -= times * system[i, j]
    return system[:, _MOTIONS]


@kernel
def _cell_squares(gaps: Floats) -> Floats:
    """The squared length of each cell's channels, never quite 0."""
    squares = np.empty(len(gaps), np.float32)
    for cell in range(len(gaps)):
        square = np.float32(1e-6)
        for channel in range(CHANNELS):
            square += gaps[cell, channel] * gaps[cell, channel]
        squares[cell] = square
    return squares


@subroutine
def _total(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value
    return total
