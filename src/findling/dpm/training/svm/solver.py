"""The latent SVM's convex problem on a cache, by L-BFGS with bounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import logsumexp

from findling.arrays import Doubles, Flags
from findling.dpm.training.class_state import ClassState
from findling.dpm.training.mixture import SIZE_TERMS, Star
from findling.dpm.training.svm.pruning import with_best

_COST_REGULARISATION = 10
_MIN_SQUARE_COST = 0.001
_ROUGH_STEPS = 40
_SPARE_NEGATIVES = 500


@dataclass(frozen=True)
class SvmObjective:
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
    max_steps: int


MustStop = Callable[[], bool]
Fit = Callable[[ClassState, SvmObjective, MustStop], ClassState]


class SvmProblem:
    """The objective as a function of all the stars' weights, on the cache's `included` rows."""

    def __init__(
        self, state: ClassState, objective: SvmObjective, included: Flags | None = None
    ) -> None:
        self._state, self._objective, self._positive = state, objective, state.positive
        mixture, cache = state.mixture, state.cache
        self._weight_ends = np.cumsum([len(star.weights) for star in mixture.stars])
        self._row_ends = np.cumsum([len(examples) for examples in cache])
        self._regularisation = np.concatenate([_regularisation(star) for star in mixture.stars])
        keys = 2 * state.keys + self._positive
        _, groups, counts = np.unique(keys, return_inverse=True, return_counts=True)
        self._costs = np.where(self._positive, objective.positive_weight / counts[groups], 1.0)
        self._costs *= objective.c if included is None else objective.c * included
        # Of the negatives that share a key, only the best has a loss.
        self._tied = np.flatnonzero(~self._positive & (counts[groups] > 1))
        self._tied_groups = groups[self._tied]

    def losses(self, weights: Sequence[Doubles]) -> tuple[Doubles, Doubles]:
        """Each row's loss, and its slope against the row's score."""
        scores = self._state.scores(weights)
        signs = np.where(self._positive, 1.0, -1.0)
        shortfalls = (1 - signs * scores).clip(min=0)
        if len(self._tied):
            order = np.lexsort([-scores[self._tied], self._tied_groups])
            shortfalls[self._tied[order][1:][np.diff(self._tied_groups[order]) == 0]] = 0
        rounding = self._objective.rounding
        slopes = np.minimum(shortfalls / rounding, 1) if rounding else np.sign(shortfalls)
        losses = slopes * (shortfalls - slopes * rounding / 2)
        return self._costs * losses, -self._costs * signs * slopes

    def value(self, weights: Sequence[Doubles]) -> tuple[float, list[Doubles]]:
        """The objective and its gradient."""
        penalties = [s * w for s, w in zip(self._split(self._regularisation), weights, strict=True)]
        norms = np.array([penalty @ w / 2 for penalty, w in zip(penalties, weights, strict=True)])
        regulariser, blend = norms.sum(), np.ones(len(norms))
        if sharpness := self._objective.sharpness:
            regulariser = logsumexp(sharpness * norms) / sharpness
            blend = np.exp(sharpness * (norms - regulariser))
        losses, slopes = self.losses(weights)
        slopes_by_star = np.split(slopes, self._row_ends[:-1])
        by_star = zip(blend, penalties, self._state.cache, slopes_by_star, strict=True)
        gradient = [mix * own + rows.weighted_sum(slope) for mix, own, rows, slope in by_star]
        return float(regulariser + losses.sum()), gradient

    def solve(self, must_stop: MustStop) -> ClassState:
        """The class with the best weights, starting from its own."""
        # HOG vectors have a large mean. Measuring the bias there evens out the curvature.
        means = [e.weighted_sum(np.full(len(e), 1 / max(len(e), 1))) for e in self._state.cache]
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
            np.concatenate(shifted(self._state.weights, +1)),
            jac=True,
            method="L-BFGS-B",
            bounds=Bounds(np.concatenate([*map(self._lower_bounds, self._state.mixture.stars)])),
            callback=check,
            options={
                "ftol": self._objective.tolerance,
                "maxfun": self._objective.max_steps,
                "maxcor": 6,
            },
        )
        return self._state.with_weights(shifted(self._split(result.x), -1))

    def _split(self, joined: Doubles) -> list[Doubles]:
        return np.split(joined, self._weight_ends[:-1])

    def _lower_bounds(self, star: Star) -> Doubles:
        bounds = np.full(len(star.weights), -np.inf)
        bounds[star.filter_length : -SIZE_TERMS - 1 : 2] = _MIN_SQUARE_COST
        if self._state.mixture.usual is not None:
            bounds[-SIZE_TERMS - 1 : -1] = 0
        return bounds


def _regularisation(star: Star) -> Doubles:
    """How strongly the regulariser holds each weight."""
    strengths = np.ones(len(star.weights))
    strengths[star.filter_length : -SIZE_TERMS - 1] = _COST_REGULARISATION
    strengths[-1] = 0
    return strengths


def fit_whole(state: ClassState, objective: SvmObjective, must_stop: MustStop) -> ClassState:
    """The class, fitted to all of its cache."""
    return SvmProblem(state, objective).solve(must_stop)


def fit_by_working_set(
    state: ClassState, objective: SvmObjective, must_stop: MustStop
) -> ClassState:
    """The same optimum, sooner where few of the cached negatives will be support vectors.

    Only the rows near the margin are fitted. They grow until no other row has any loss.
    """
    if _near_margin(state).mean() > 0.5:
        state = fit_whole(state, replace(objective, max_steps=_ROUGH_STEPS), must_stop)
    rows = np.zeros(len(state.keys), bool)
    while True:
        rows |= _near_margin(state)
        state = state.with_weights(fit_whole(state.subset(rows), objective, must_stop).weights)
        if must_stop() or (state.scores()[~rows] <= -1).all():
            return state


def _near_margin(state: ClassState) -> Flags:
    """The positives, the negatives that have a loss, and as many again of the next hardest."""
    scores, positive = state.scores(), state.positive
    return with_best(positive, scores, 2 * int((scores[~positive] > -1).sum()) + _SPARE_NEGATIVES)
