"""The two linear models of a verifier: ridge regression for its boxes, and an SVM."""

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

_JITTERS_PER_OBJECT, _MAX_JITTERS = 24, 3000
_SHIFT, _GROWTH, _STRETCH, _ROTATION = 0.09, 0.13, 0.07, 0.06  # Standard deviations of jitter.
_RIDGE = 30.0
_C = 0.03
_EVIDENCE_GAIN = 3.0  # The votes are few numbers beside the window's, and are held back less.
_MAX_STEPS = 60


def jitter_boxes(boxes: Reals, strength: float, random: np.random.Generator) -> tuple[Reals, Reals]:
    """Boxes that are a little off, as proposed ones are, and an angle to rotate each by."""
    shift_x, shift_y, growth, stretch, angle = random.normal(0, strength, (5, len(boxes)))
    sides = _GROWTH * growth[:, None] + _STRETCH * stretch[:, None] * [1, -1]
    deltas = np.column_stack([_SHIFT * shift_x, _SHIFT * shift_y, sides])
    return apply_deltas(boxes, deltas), _ROTATION * angle


def fit_box_regression(exemplars: Sequence[Exemplar], window: HogWindow, seed: int) -> Floats:
    """The weights from a jittered box's features to the deltas that put it right."""
    count = min(_JITTERS_PER_OBJECT, math.ceil(_MAX_JITTERS / len(exemplars)))

    def examples(index: int) -> tuple[Floats, Reals]:
        crop = exemplars[index].crop
        random = np.random.default_rng([seed, index])
        boxes, angles = jitter_boxes(crop.boxes.repeat(count, 0), 1, random)
        sides = geometry.sizes(boxes)
        shifts = (geometry.centres(crop.boxes) - geometry.centres(boxes)) / sides
        deltas = np.hstack([shifts, np.log(geometry.sizes(crop.boxes) / sides)])
        return window.features(ImagePyramid(crop.pixels), boxes, angles), deltas

    pairs = parallel_map(examples, range(len(exemplars)))
    inputs, deltas = map(np.vstack, zip(*pairs, strict=True))
    mean, mean_delta = inputs.mean(axis=0), deltas.mean(axis=0)
    inputs -= mean
    deltas = (deltas - mean_delta).astype(np.float32)
    few = len(inputs) < inputs.shape[1]  # The smaller of two systems that give the same answer.
    gram = inputs @ inputs.T if few else inputs.T @ inputs
    gram[np.diag_indices_from(gram)] += _RIDGE
    solution = solve(gram, deltas if few else inputs.T @ deltas, assume_a="pos")
    weights = inputs.T @ solution if few else solution
    return np.vstack([weights, mean_delta - mean @ weights], dtype=np.float32)


def fit_svm(inputs: Floats, positive: Flags, counts: Doubles, start: Floats) -> Floats:
    """The weights, and then the constant, of least squared hinge loss. `counts` weigh the rows."""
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
        gradient = (slopes.astype(np.float32) @ inputs - slopes.sum() * mean) * gains
        loss = (costs @ shortfalls**2 + free[:-1] @ free[:-1]) / 2
        return loss, np.append(gradient + free[:-1], slopes.sum())

    first = np.append(start[:-1] / gains, start[-1] + mean @ start[:-1])
    best = minimize(
        cost, first, jac=True, method="L-BFGS-B", options={"maxiter": _MAX_STEPS, "ftol": 1e-4}
    )
    return unfolded(best.x)
