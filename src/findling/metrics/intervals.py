"""Intervals for a metric on new pictures, from its value on a few validation pictures.

The objects of one picture succeed and fail together, as in a cluster sample (Kish, 1965). A few
pictures cannot tell by how much, so their own design effect is blended with a prior one.
"""

from statistics import NormalDist

import numpy as np

from findling.arrays import Ints

_PRIOR_CORRELATION = 0.15  # Between the outcomes of two objects in one picture.
_PRIOR_PICTURES = 4  # The weight of the prior in the blend.
_TEST_PICTURES = 50  # The new pictures have sampling error too.
_DRIFT = 0.005  # Adds to 1 / count, for a model that went on training after it was measured.


def design_effect(counts: Ints) -> float:
    """The design effect: how much the prior correlation inflates a variance, for these counts."""
    neighbours = float(counts @ (counts - 1)) / max(int(counts.sum()), 1)
    return 1 + _PRIOR_CORRELATION * neighbours


def proportion_interval(successes: Ints, trials: Ints, confidence: float) -> tuple[float, float]:
    """Wilson's score interval for the proportion `successes.sum() / trials.sum()`."""
    successes, trials = successes[trials > 0], trials[trials > 0]
    proportion = successes.sum() / trials.sum()
    variance = proportion * (1 - proportion)
    z2_n = _z2_over_n(successes, trials, variance, design_effect(trials), confidence)
    half_width = np.sqrt(z2_n * (variance + z2_n / 4))
    low, high = (proportion + z2_n / 2 + np.array([-half_width, half_width])) / (1 + z2_n)
    return float(np.clip(low, 0, proportion)), float(np.clip(high, proportion, 1))


def rate_interval(events: Ints, trials: Ints, confidence: float) -> tuple[float, float]:
    """The score interval for the rate `events.sum() / trials.sum()`, which may exceed 1."""
    rate = events.sum() / trials.sum()
    prior = 2 * design_effect(trials) - 1  # A bad picture has no limit to its events.
    z2_n = _z2_over_n(events, trials, rate, prior, confidence)
    half_width = np.sqrt(z2_n * (rate + z2_n / 4))
    centre = rate + z2_n / 2
    return float(np.clip(centre - half_width, 0, rate)), float(centre + half_width)


def _z2_over_n(
    successes: Ints, trials: Ints, variance: float, prior: float, confidence: float
) -> float:
    """The squared quantile over the effective count. `variance` is that of one lone object."""
    pictures, total = len(trials), trials.sum()
    dof = _PRIOR_PICTURES + pictures - 1
    inflation = prior
    if variance:
        residuals = successes - trials * successes.sum() / total
        observed = pictures * (residuals @ residuals) / (total * variance)
        inflation = max((_PRIOR_PICTURES * prior + observed) / dof, 1)
    normal = NormalDist().inv_cdf((1 + confidence) / 2)
    student = normal * (1 + (normal**2 + 1) / (4 * dof))  # To first order.
    return float(student**2 * (inflation / total * (1 + pictures / _TEST_PICTURES) + _DRIFT))
