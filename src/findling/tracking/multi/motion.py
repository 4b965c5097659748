"""Where a target is going: a bank of Kalman filters, from the sedate to the erratic.

The filters are mixed by how well each has predicted (Blom and Bar-Shalom's interacting multiple
models), and the scene learns which of them its targets favour and how noisy its detector is. So
the same code suits walkers and bouncing balls, and forgives a wrong frame rate.

A *shape* is a box as `x, y, log width, log height`. Each of the four has its own position and
speed. Noise in `x` and `y` is stated in target sizes, so that near and far targets are alike.
"""

import copy
import math
from collections.abc import Sequence

import numpy as np

from findling.arrays import Doubles, Reals
from findling.core.boxes import centres, from_centres, sizes
from findling.runtime.kernels.jit import inline, kernel

AGILITIES = (0.15 * 3.0 ** np.arange(7)) ** 2
"""For each filter, the variance that speed gains in a second, in (sizes a second) squared."""
_USUAL_MANNERS = np.array([0.2, 0.2, 0.2, 0.2, 0.16, 0.03, 0.01])
"""The wildest filters are for small, fast things, and must earn their weight."""
SIZE_AGILITY = 0.05**2
_SIZE_DRIFT = 0.05**2
_FIRST_GROWTH_VARIANCE = 0.05**2
_MANNER_SECONDS = 2.0
"""How long a target tends to keep to one filter."""
_GROWTH_SECONDS = 3.0
_TAILS = 2.0
"""Degrees of freedom of the Student's t of detection errors: boxes merge, split and jump."""
_MIN_NOISE, _MIN_PACE = 0.015**2, 0.5**2

_PLACE, _SPEED, _PLACE_VARIANCE, _COVARIANCE, _SPEED_VARIANCE = range(5)


def to_shapes(boxes: Reals) -> Doubles:
    return np.concatenate([centres(boxes), np.log(sizes(boxes))], axis=-1, dtype=np.float64)


def to_boxes(shapes: Doubles) -> Reals:
    return from_centres(shapes[..., :2], np.exp(shapes[..., 2:]))


class Habits:
    """What a scene has shown of its targets and its detector.

    Attributes:
        noise: the variance of a sure detection's shape.
        manners: how often each filter is the right one.
        pace: the mean square speed in x and in y, which a new target is expected to share.
    """

    def __init__(self) -> None:
        self.noise = np.full(4, 0.1**2)
        self.manners = _USUAL_MANNERS.copy()
        self.pace = np.full(2, 1.5**2)
        self._lessons = 10

    def learn(self, motions: Sequence["Motion"], errors: Sequence[Doubles]) -> None:
        """One step of online expectation-maximisation, from one frame's corrections."""
        self._lessons = min(self._lessons + 1, 100)
        self.noise += (np.mean(errors, axis=0).clip(min=_MIN_NOISE) - self.noise) / self._lessons
        favoured = np.mean([motion.weights for motion in motions], axis=0)
        manners = 0.97 * favoured + 0.03 * _USUAL_MANNERS
        self.manners += (manners - self.manners) / self._lessons
        pace = np.mean([motion.speed**2 for motion in motions], axis=0)
        self.pace += (pace + _MIN_PACE - self.pace) / self._lessons


class Motion:
    """One target's filters, and the weight of each."""

    def __init__(self, shape: Doubles, noise: Doubles, habits: Habits) -> None:
        area = math.exp(shape[2] + shape[3])
        self.weights = habits.manners.copy()
        self._filters = np.zeros((len(AGILITIES), 4, 5))
        self._filters[:, :, _PLACE] = shape
        self._filters[:, :, _PLACE_VARIANCE] = noise * (area, area, 1, 1)
        self._filters[:, :2, _SPEED_VARIANCE] = np.maximum(habits.pace, AGILITIES[:, None]) * area
        self._filters[:, 2:, _SPEED_VARIANCE] = _FIRST_GROWTH_VARIANCE

    @property
    def shape(self) -> Doubles:
        return np.asarray(self.weights @ self._filters[:, :, _PLACE])

    @property
    def speed(self) -> Doubles:
        """In x and y, in sizes a second."""
        size = math.exp(self.shape[2:].sum() / 2)
        return np.asarray(self.weights @ self._filters[:, :2, _SPEED] / size)

    @property
    def agility(self) -> float:
        """A mean of deviations, since a mean of variances would be ruled by the wildest filter."""
        return float(self.weights @ np.sqrt(AGILITIES)) ** 2

    def predict(self, seconds: float, pan: Doubles, manners: Doubles) -> None:
        """Move on by some seconds, during which the whole picture moved by `pan`."""
        _mix(self._filters, self.weights, manners, -math.expm1(-seconds / _MANNER_SECONDS))
        _advance(self._filters, seconds, pan)

    def fits(self, shapes: Doubles, noises: Doubles) -> Doubles:
        """The log-likelihood of each of (N, 4) shapes, up to a constant."""
        return _fits(self._filters, self.weights, shapes, noises)

    def correct(self, shape: Doubles, noise: Doubles) -> tuple[float, Doubles]:
        """Take in a sighting. Returns how much it was distrusted, and its likely squared error."""
        return _correct(self._filters, self.weights, shape, noise)

    def supposing(self, shape: Doubles, noise: Doubles) -> "Motion":
        """A copy that has taken in a sighting which may yet prove false."""
        other = copy.copy(self)
        other.weights, other._filters = self.weights.copy(), self._filters.copy()
        other.correct(shape, noise)
        return other


@kernel
def _mix(filters: Doubles, weights: Doubles, manners: Doubles, switching: float) -> None:
    """Blend each filter with the consensus, by the chance that the target has just taken to it."""
    for axis in range(4):
        place = speed = place_variance = covariance = speed_variance = 0.0
        for k, weight in enumerate(weights):
            place += weight * filters[k, axis, _PLACE]
            speed += weight * filters[k, axis, _SPEED]
        for k, weight in enumerate(weights):
            one = filters[k, axis]
            off, faster = one[_PLACE] - place, one[_SPEED] - speed
            place_variance += weight * (one[_PLACE_VARIANCE] + off * off)
            covariance += weight * (one[_COVARIANCE] + off * faster)
            speed_variance += weight * (one[_SPEED_VARIANCE] + faster * faster)
        for k, weight in enumerate(weights):
            one = filters[k, axis]
            off, faster = one[_PLACE] - place, one[_SPEED] - speed
            new = switching * manners[k] / (switching * manners[k] + (1 - switching) * weight)
            old = 1 - new
            one[_PLACE] -= new * off
            one[_SPEED] -= new * faster
            one[_PLACE_VARIANCE] += new * (place_variance + old * off**2 - one[_PLACE_VARIANCE])
            one[_COVARIANCE] += new * (covariance + old * off * faster - one[_COVARIANCE])
            one[_SPEED_VARIANCE] += new * (speed_variance + old * faster**2 - one[_SPEED_VARIANCE])
    for k in range(len(weights)):
        weights[k] += switching * (manners[k] - weights[k])


@kernel
def _advance(filters: Doubles, dt: float, pan: Doubles) -> None:
    for k in range(len(filters)):
        area = _area(filters[k])
        for axis in range(4):
            one = filters[k, axis]
            is_size = axis >= 2
            agility = SIZE_AGILITY if is_size else AGILITIES[k] * area
            one[_PLACE] += one[_SPEED] * dt + (0.0 if is_size else pan[axis])
            one[_PLACE_VARIANCE] += (
                2 * one[_COVARIANCE] * dt + one[_SPEED_VARIANCE] * dt**2 + agility * dt**3 / 3
            )
            one[_COVARIANCE] += one[_SPEED_VARIANCE] * dt + agility * dt**2 / 2
            one[_SPEED_VARIANCE] += agility * dt
            if is_size:  # Nothing grows for ever.
                fading = math.exp(-dt / _GROWTH_SECONDS)
                one[_PLACE_VARIANCE] += _SIZE_DRIFT * dt
                one[_SPEED] *= fading
                one[_COVARIANCE] *= fading
                one[_SPEED_VARIANCE] *= fading**2


@kernel
def _fits(filters: Doubles, weights: Doubles, shapes: Doubles, noises: Doubles) -> Doubles:
    fits = np.full(len(shapes), 1e-300)
    for k, weight in enumerate(weights):
        area = _area(filters[k])
        for n in range(len(shapes)):
            fits[n] += weight * _likelihood(filters[k], area, shapes[n], noises[n])[0]
    for n in range(len(shapes)):
        fits[n] = math.log(fits[n])
    return fits


@kernel
def _correct(
    filters: Doubles, weights: Doubles, shape: Doubles, noise: Doubles
) -> tuple[float, Doubles]:
    total = distrust = 0.0
    errors = np.zeros(4)
    for k in range(len(weights)):
        area = _area(filters[k])
        likelihood, distance = _likelihood(filters[k], area, shape, noise)
        weights[k] = weights[k] * likelihood + 1e-200
        total += weights[k]
        # Under Student's t, an outlier counts as a noisier sighting.
        inflation = max((_TAILS + distance) / (_TAILS + 4), 1.0)
        distrust += weights[k] * inflation
        for axis in range(4):
            one = filters[k, axis]
            unit = area if axis < 2 else 1.0
            spread = one[_PLACE_VARIANCE] + inflation * noise[axis] * unit
            place_gain, speed_gain = one[_PLACE_VARIANCE] / spread, one[_COVARIANCE] / spread
            surprise = shape[axis] - one[_PLACE]
            one[_PLACE] += place_gain * surprise
            one[_SPEED] += speed_gain * surprise
            one[_SPEED_VARIANCE] -= speed_gain * one[_COVARIANCE]
            one[_COVARIANCE] *= 1 - place_gain
            one[_PLACE_VARIANCE] *= 1 - place_gain
            error = (shape[axis] - one[_PLACE]) ** 2 / inflation + one[_PLACE_VARIANCE]
            errors[axis] += weights[k] * error / unit
    for k in range(len(weights)):
        weights[k] /= total
    for axis in range(4):
        errors[axis] /= total
    return distrust / total, errors


@inline
def _likelihood(one: Doubles, area: float, shape: Doubles, noise: Doubles) -> tuple[float, float]:
    """Under one filter: the density of a shape, and its squared Mahalanobis distance."""
    distance, volume = 0.0, 1.0
    for axis in range(4):
        unit = area if axis < 2 else 1.0
        spread = one[axis, _PLACE_VARIANCE] / unit + noise[axis]
        distance += (shape[axis] - one[axis, _PLACE]) ** 2 / (unit * spread)
        volume *= spread
    return (1 + distance / _TAILS) ** (-(_TAILS + 4) / 2) / math.sqrt(volume), distance


@inline
def _area(one: Doubles) -> float:
    return math.exp(one[2, _PLACE] + one[3, _PLACE])
