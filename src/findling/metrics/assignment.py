"""Optimal one-to-one pairing, in which either side may stay single."""

import numpy as np
import scipy  # Its submodules load on first use, and one target needs none.

from findling.arrays import Ints, Reals


def max_weight_matching(gains: Reals) -> tuple[Ints, Ints]:
    """The rows and columns whose gains have the largest sum. No pair has a gain of 0 or less."""
    rows, cols = scipy.optimize.linear_sum_assignment(np.maximum(gains, 0), maximize=True)
    worthwhile = gains[rows, cols] > 0
    return rows[worthwhile], cols[worthwhile]
