"""Conversion between probabilities and logits, in doubles and without overflow."""

import numpy as np
from numpy.typing import ArrayLike

from findling.arrays import Doubles


def logit(probabilities: ArrayLike) -> Doubles:
    values = np.asarray(probabilities, np.float64)
    with np.errstate(divide="ignore"):
        logits: Doubles = np.log(values) - np.log1p(-values)
    return logits


def logistic(logits: ArrayLike) -> Doubles:
    probabilities: Doubles = np.exp(-np.logaddexp(0, -np.asarray(logits, np.float64)))
    return probabilities
