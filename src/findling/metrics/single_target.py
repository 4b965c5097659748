"""How well one target was followed, by the one-pass metrics of OTB (Wu, Lim and Yang, 2013).

`boxes` and `truth` are (N, 4), one row a frame. A NaN row of `truth` is an unlabelled frame, which
is left out; a NaN row of `boxes` is a miss.
"""

from dataclasses import dataclass

import numpy as np

from findling.arrays import Doubles, Reals
from findling.core.boxes import areas, centres, sizes
from findling.errors import FindlingError

_PRECISION_PIXELS = 20

DISTANCES = np.arange(51)
"""The centre errors, in pixels, at which the precision curve is taken."""
OVERLAPS = np.linspace(0, 1, 21)
"""The IoUs at which the success curve is taken."""


@dataclass(frozen=True)
class SingleTargetScore:
    precision: float
    """The fraction of frames whose centre is within 20 pixels of the truth."""
    success_auc: float
    """The mean of the success curve. A perfect track scores 20/21, as no IoU exceeds 1."""


def score_single_target(boxes: Reals, truth: Reals) -> SingleTargetScore:
    return SingleTargetScore(
        float(precision_curve(boxes, truth)[_PRECISION_PIXELS]),
        float(success_curve(boxes, truth).mean()),
    )


def precision_curve(boxes: Reals, truth: Reals) -> Doubles:
    """For each of `DISTANCES`, the fraction of frames whose centre error is at most that."""
    boxes, truth = _labelled(boxes, truth)
    errors = np.linalg.norm(centres(boxes) - centres(truth), axis=1)
    return np.asarray((errors[:, None] <= DISTANCES).mean(axis=0))


def success_curve(boxes: Reals, truth: Reals) -> Doubles:
    """For each of `OVERLAPS`, the fraction of frames whose IoU is more than that."""
    boxes, truth = _labelled(boxes, truth)
    common = np.hstack([np.maximum(boxes, truth)[:, :2], np.minimum(boxes, truth)[:, 2:]])
    shared = sizes(common).clip(min=0).prod(axis=1)
    overlaps = (shared / (areas(boxes) + areas(truth) - shared)).clip(max=1)
    return np.asarray((overlaps[:, None] > OVERLAPS).mean(axis=0))


def _labelled(boxes: Reals, truth: Reals) -> tuple[Reals, Reals]:
    boxes, truth = np.asarray(boxes, np.float64), np.asarray(truth, np.float64)
    if boxes.shape != truth.shape:
        raise FindlingError(
            f"There are {len(boxes)} tracked boxes and {len(truth)} true ones. "
            "Give one of each a frame."
        )
    labelled = ~np.isnan(truth).any(axis=1)
    if not labelled.any():
        raise FindlingError("No tracked frame has a true box. Track a span that is labelled.")
    return boxes[labelled], truth[labelled]
