"""Logistic regression with a Gaussian prior, for the few examples that calibration has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize

from findling.arrays import Doubles, Flags
from findling.core.logistic import logistic


def fit_logistic(
    inputs: Any,
    positive: Flags,
    sample_weights: Doubles | float,
    *,
    offsets: Doubles | float = 0.0,
    prior_mean: Doubles | None = None,
    prior_precision: float = 1.0,
    bounds: Sequence[tuple[float | None, float | None]] | None = None,
    tolerance: float | None = None,
) -> Doubles:
    """The most probable coefficients `w` for the logits `offsets + inputs @ w`, by L-BFGS-B.

    `inputs` is a dense or sparse matrix. By default the prior is the standard normal.
    """
    mean = np.zeros(inputs.shape[1]) if prior_mean is None else prior_mean
    weights = np.full(len(positive), sample_weights)

    def cost(coefficients: Doubles) -> tuple[float, Doubles]:
        logits, gap = offsets + inputs @ coefficients, coefficients - mean
        loss = weights @ (np.logaddexp(0, logits) - positive * logits)
        gradient = (weights * (logistic(logits) - positive)) @ inputs
        return loss + prior_precision * gap @ gap / 2, gradient + prior_precision * gap

    return minimize(cost, mean, method="L-BFGS-B", jac=True, bounds=bounds, tol=tolerance).x
