"""The latent SVM's convex problem on a cache, by L-BFGS with bounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import logsumexp

from findling.arrays import Doubles, Flags
from findling.dpm.training.mixture import SIZE_TERMS, Mixture, Star
from findling.dpm.training.svm.cache import Examples

_COST_STIFFNESS = 10
_MIN_SQUARE_COST = 0.001


@dataclass(frozen=True)
class Objective:
    """A regulariser plus `c` times the summed hinge losses.

    Attributes:
        positive_weight: of each true box. Its placements share that weight.
        rounding: the width over which the hinge's corner is rounded, which speeds up L-BFGS.
        sharpness: with 0 the stars' regularisers add up; else it is that of their soft maximum.
    """

    c: float
    positive_weight: float
    rounding: float
    sharpness: float
    tolerance: float
    most_steps: int


class Problem:
    """The objective as a function of all the stars' weights, on the cache's `included` rows."""

    def __init__(
        self,
        mixture: Mixture,
        cache: Sequence[Examples],
        objective: Objective,
        included: Flags | None = None,
    ) -> None:
        self._mixture, self._cache, self._objective = mixture, cache, objective
        self._weight_ends = np.cumsum([len(star.weights) for star in mixture.stars])
        self._row_ends = np.cumsum([len(examples) for examples in cache])
        self._stiffness = np.concatenate([_stiffness(star) for star in mixture.stars])
        self._positive = np.concatenate([examples.positive for examples in cache])
        keys = np.concatenate([examples.keys for examples in cache])
        _, groups, counts = np.unique(
            2 * keys + self._positive, return_inverse=True, return_counts=True
        )
        self._shares = np.where(self._positive, objective.positive_weight / counts[groups], 1.0)
        self._shares *= objective.c if included is None else objective.c * included
        self._rivals = np.flatnonzero(~self._positive & (counts[groups] > 1))
        self._rival_groups = groups[self._rivals]

    def losses(self, weights: Sequence[Doubles]) -> tuple[Doubles, Doubles]:
        """Each row's loss, and its slope against the row's score."""
        scores = np.concatenate([e.scores(w) for e, w in zip(self._cache, weights, strict=True)])
        signs = np.where(self._positive, 1.0, -1.0)
        shortfalls = (1 - signs * scores).clip(min=0)
        if len(self._rivals):
            order = np.lexsort([-scores[self._rivals], self._rival_groups])
            shortfalls[self._rivals[order][1:][np.diff(self._rival_groups[order]) == 0]] = 0
        rounding = self._objective.rounding
        slopes = np.minimum(shortfalls / rounding, 1) if rounding else np.sign(shortfalls)
        losses = slopes * (shortfalls - slopes * rounding / 2)
        return self._shares * losses, -self._shares * signs * slopes

    def value(self, weights: Sequence[Doubles]) -> tuple[float, list[Doubles]]:
        """The objective and its gradient."""
        pulls = [s * w for s, w in zip(self._split(self._stiffness), weights, strict=True)]
        norms = np.array([pull @ w / 2 for pull, w in zip(pulls, weights, strict=True)])
        regulariser, blend = norms.sum(), np.ones(len(norms))
        if sharpness := self._objective.sharpness:
            regulariser = logsumexp(sharpness * norms) / sharpness
            blend = np.exp(sharpness * (norms - regulariser))
        losses, slopes = self.losses(weights)
        by_star = zip(blend, pulls, self._cache, np.split(slopes, self._row_ends[:-1]), strict=True)
        gradient = [share * pull + rows.weighted_sum(slope) for share, pull, rows, slope in by_star]
        return float(regulariser + losses.sum()), gradient

    def solve(self, must_stop: Callable[[], bool]) -> Mixture:
        """The best weights, starting from the mixture's own."""
        # HOG vectors have a large mean. Measuring the bias there evens out the curvature.
        means = [
            rows.weighted_sum(np.full(len(rows), 1 / max(len(rows), 1))) for rows in self._cache
        ]
        for mean in means:
            mean[-1] = 0

        def shifted(weights: Sequence[Doubles], sign: int) -> list[Doubles]:
            pairs = zip(weights, means, strict=True)
            return [np.append(w[:-1], w[-1] + sign * (w @ mean)) for w, mean in pairs]

        def centred_value(point: Doubles) -> tuple[float, Doubles]:
            value, gradient = self.value(shifted(self._split(point), -1))
            pairs = zip(gradient, means, strict=True)
            return value, np.concatenate([slope - slope[-1] * mean for slope, mean in pairs])

        def check(_: object, /) -> None:
            if must_stop():
                raise StopIteration

        result = minimize(  # type: ignore[call-overload]  # The stubs lack `jac=True` with bounds.
            centred_value,
            np.concatenate(shifted([star.weights for star in self._mixture.stars], +1)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(np.concatenate([self._least(s) for s in self._mixture.stars]), np.inf),
            callback=check,
            options={
                "ftol": self._objective.tolerance,
                "maxfun": self._objective.most_steps,
                "maxcor": 6,
            },
        )
        return self._mixture.with_weights(shifted(self._split(result.x), -1))

    def _split(self, joined: Doubles) -> list[Doubles]:
        return np.split(joined, self._weight_ends[:-1])

    def _least(self, star: Star) -> Doubles:
        least = np.full(len(star.weights), -np.inf)
        least[star.filter_length : -SIZE_TERMS - 1 : 2] = _MIN_SQUARE_COST
        if self._mixture.usual is not None:
            least[-SIZE_TERMS - 1 : -1] = 0
        return least


def _stiffness(star: Star) -> Doubles:
    """How strongly the regulariser holds each weight."""
    stiffness = np.ones(len(star.weights))
    stiffness[star.filter_length : -SIZE_TERMS - 1] = _COST_STIFFNESS
    stiffness[-1] = 0
    return stiffness
