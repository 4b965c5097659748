"""The two linear models of a verifier: ridge regression for its moves, and an SVM."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.linalg import solve
from scipy.optimize import minimize

from findling.arrays import Doubles, Flags, Floats, Reals
from findling.core import boxes as geometry
from findling.ism.hypotheses import EVIDENCE
from findling.ism.training.exemplars import Exemplar
from findling.ism.verifier import HogWindow, ImagePyramid, apply_deltas
from findling.runtime.parallel.threads import parallel_map

_TRIES_AN_OBJECT, _MAX_TRIES = 24, 3000
_SHIFT, _GROWTH, _STRETCH, _TURN = 0.09, 0.13, 0.07, 0.06  # Standard deviations of a try.
_RIDGE = 30.0
_C = 0.03
_EVIDENCE_GAIN = 3.0  # The votes are few numbers beside the window's, and are held back less.
_MAX_STEPS = 60


def jolted(boxes: Reals, force: float, random: np.random.Generator) -> tuple[Reals, Reals]:
    """Boxes that are a little off, as proposed ones are, and an angle to turn each by."""
    shift_x, shift_y, growth, stretch, turn = random.normal(0, force, (5, len(boxes)))
    sides = _GROWTH * growth[:, None] + _STRETCH * stretch[:, None] * [1, -1]
    return apply_deltas(
        boxes, np.column_stack([_SHIFT * shift_x, _SHIFT * shift_y, sides])
    ), _TURN * turn


def fit_moves(exemplars: Sequence[Exemplar], window: HogWindow, seed: int) -> Floats:
    """From the features of a box that is off, to the move that puts it right."""
    tries = min(_TRIES_AN_OBJECT, math.ceil(_MAX_TRIES / len(exemplars)))

    def attempt(index: int) -> tuple[Floats, Reals]:
        view = exemplars[index].view
        boxes, turns = jolted(view.boxes.repeat(tries, 0), 1, np.random.default_rng([seed, index]))
        sides = geometry.sizes(boxes)
        shifts = (geometry.centres(view.boxes) - geometry.centres(boxes)) / sides
        moves = np.hstack([shifts, np.log(geometry.sizes(view.boxes) / sides)])
        return window.features(ImagePyramid(view.pixels), boxes, turns), moves

    inputs, moves = map(np.vstack, zip(*parallel_map(attempt, range(len(exemplars))), strict=True))
    mean, usual = inputs.mean(axis=0), moves.mean(axis=0)
    inputs -= mean
    moves = (moves - usual).astype(np.float32)
    few = len(inputs) < inputs.shape[1]  # The smaller of two systems that give the same answer.
    gram = inputs @ inputs.T if few else inputs.T @ inputs
    gram[np.diag_indices_from(gram)] += _RIDGE
    solution = solve(gram, moves if few else inputs.T @ moves, assume_a="pos")
    weights = inputs.T @ solution if few else solution
    return np.vstack([weights, usual - mean @ weights], dtype=np.float32)


def fit_margins(inputs: Floats, positive: Flags, counts: Doubles, start: Floats) -> Floats:
    """The weights, and then the constant, of least squared hinge loss. Rows have `counts`."""
    signs, costs = np.where(positive, 1, -1), _C * counts
    mean = np.average([inputs[positive].mean(axis=0), inputs[~positive].mean(axis=0)], axis=0)
    gains = np.ones(len(mean))
    gains[-EVIDENCE:] = _EVIDENCE_GAIN

    def unfolded(free: Doubles) -> Floats:
        """The search is about the mean input, where the constant hardly depends on the rest."""
        weights = free[:-1] * gains
        return np.append(weights, free[-1] - mean @ weights).astype(np.float32)

    def cost(free: Doubles) -> tuple[float, Doubles]:
        weights = unfolded(free)
        shortfalls = (1 - signs * (inputs @ weights[:-1] + weights[-1])).clip(min=0)
        slopes = -costs * signs * shortfalls
        pull = (slopes.astype(np.float32) @ inputs - slopes.sum() * mean) * gains
        loss = (costs @ shortfalls**2 + free[:-1] @ free[:-1]) / 2
        return loss, np.append(pull + free[:-1], slopes.sum())

    first = np.append(start[:-1] / gains, start[-1] + mean @ start[:-1])
    best = minimize(
        cost, first, jac=True, method="L-BFGS-B", options={"maxiter": _MAX_STEPS, "ftol": 1e-4}
    )
    return unfolded(best.x)
