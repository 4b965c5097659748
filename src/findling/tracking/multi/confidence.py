"""From a model's scores to the chance that a detection is real."""

import numpy as np

from findling.arrays import Doubles, Reals
from findling.core.logistic import logistic, logit

# A score's log odds above the model's threshold, and the confidence that each is worth.
_MARGINS = (-0.4, 0.0, 0.5, 1.5)
_CONFIDENCES = (0.1, 0.55, 0.85, 0.98)


def weakest_score(threshold: float) -> float:
    """Detections a little under the threshold start no track, but help to keep one."""
    return float(logistic(logit(threshold) + _MARGINS[0]))


def by_threshold(scores: Reals, threshold: float) -> Doubles:
    """Confidences for the scores of a model whose `threshold` suits it."""
    log_odds = logit(np.clip(np.append(scores, threshold), 1e-6, 1 - 1e-6))
    return np.asarray(np.interp(log_odds[:-1] - log_odds[-1], _MARGINS, _CONFIDENCES))
