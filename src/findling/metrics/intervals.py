"""Where a figure from a few pictures will fall on a set of other pictures.

Objects of one picture succeed and fail together, so they count for less than their number. A few
pictures cannot tell how much less, so their own spread is blended with a usual one.
"""

from statistics import NormalDist

import numpy as np

from findling.arrays import Ints

_USUAL_CORRELATION = 0.15  # Between the outcomes of two objects in one picture.
_USUAL_PICTURES = 4  # What the usual spread weighs in the blend.
_OTHER_PICTURES = 50  # The other set has its own luck.
_DRIFT = 0.005  # Adds to 1 / count, for a model that went on training after it was measured.


def clustering(counts: Ints) -> float:
    """By how much the usual correlation inflates a variance, given each picture's count."""
    companions = float(counts @ (counts - 1)) / max(int(counts.sum()), 1)
    return 1 + _USUAL_CORRELATION * companions


def share_interval(parts: Ints, wholes: Ints, confidence: float) -> tuple[float, float]:
    """For `parts.sum() / wholes.sum()`, where no part exceeds its whole: Wilson's interval."""
    parts, wholes = parts[wholes > 0], wholes[wholes > 0]
    share = parts.sum() / wholes.sum()
    slack = _slack(parts, wholes, share * (1 - share), clustering(wholes), confidence)
    reach = np.sqrt(slack * (share * (1 - share) + slack / 4))
    low, high = (share + slack / 2 + np.array([-reach, reach])) / (1 + slack)
    return float(np.clip(low, 0, share)), float(np.clip(high, share, 1))


def rate_interval(events: Ints, wholes: Ints, confidence: float) -> tuple[float, float]:
    """For `events.sum() / wholes.sum()`, which may exceed 1: the score interval of a count."""
    rate = events.sum() / wholes.sum()
    usual = 2 * clustering(wholes) - 1  # A bad picture has no limit to its events.
    slack = _slack(events, wholes, rate, usual, confidence)
    reach = np.sqrt(slack * (rate + slack / 4))
    return float(np.clip(rate + slack / 2 - reach, 0, rate)), float(rate + slack / 2 + reach)


def _slack(parts: Ints, wholes: Ints, variance: float, usual: float, confidence: float) -> float:
    """The squared quantile over the effective count. `variance` is that of one lone object."""
    pictures, total = len(wholes), wholes.sum()
    freedom = _USUAL_PICTURES + pictures - 1
    inflation = usual
    if variance:
        residuals = parts - wholes * parts.sum() / total
        seen = pictures * (residuals @ residuals) / (total * variance)
        inflation = max((_USUAL_PICTURES * usual + seen) / freedom, 1)
    normal = NormalDist().inv_cdf((1 + confidence) / 2)
    student = normal * (1 + (normal**2 + 1) / (4 * freedom))  # To first order.
    return float(student**2 * (inflation / total * (1 + pictures / _OTHER_PICTURES) + _DRIFT))
