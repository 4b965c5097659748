"""Verification by minimum description length (MDL): only one object can explain a pixel.

Unlike NMS, this removes a false hypothesis that takes its votes from two real neighbours, and keeps
real objects that overlap.
"""

import numpy as np

from findling.arrays import Bytes, Doubles, Floats, Reals
from findling.ism.segmentation import SIDE
from findling.runtime.kernels.jit import kernel

_AREA_WEIGHT = 0.05  # Of the savings. The rest goes by the votes.
_MIN_SAVINGS_LEFT = 0.2
_FOREGROUND = 127


def savings(foreground: Floats, masks: Bytes, typical_strength: float) -> Floats:
    """The MDL savings of each mask cell. `typical_strength` is that of a true object's votes."""
    by_cell = (1 - _AREA_WEIGHT) * foreground + _AREA_WEIGHT * typical_strength / SIDE**2
    saved: Floats = by_cell * (masks > _FOREGROUND)
    return saved


def select(boxes: Reals, masks: Bytes, saved: Floats, logits: Reals, slope: float) -> Doubles:
    """The logits after greedy selection: the best is accepted, and takes its pixels from others.

    A logit moves by `slope` times the logarithm of the fraction of the savings that is left. Where
    next to nothing is, it becomes minus infinity.
    """
    result = logits.astype(np.float64)
    _select(np.ascontiguousarray(boxes, np.float32), masks, saved.copy(), result, float(slope))
    return result


@kernel
def _select(boxes: Floats, masks: Bytes, saved: Floats, logits: Doubles, slope: float) -> None:
    count = len(boxes)
    waiting, whole = np.ones(count, np.bool_), np.zeros(count)
    for index in range(count):
        for value in saved[index].ravel():
            whole[index] += value
    left, cells = whole.copy(), np.empty((2, SIDE), np.int64)
    while True:
        best = -1
        for index in range(count):
            if waiting[index] and (best < 0 or logits[index] > logits[best]):
                best = index
        if best < 0:
            return
        waiting[best], own = False, boxes[best]
        for other in range(count):
            box = boxes[other]
            apart = box[0] >= own[2] or own[0] >= box[2] or box[1] >= own[3] or own[1] >= box[3]
            if apart or not waiting[other]:
                continue
            for axis in range(2):
                for cell in range(SIDE):
                    position = box[axis] + (cell + 0.5) / SIDE * (box[axis + 2] - box[axis])
                    fraction = (position - own[axis]) / (own[axis + 2] - own[axis])
                    cells[axis, cell] = int(fraction * SIDE) if 0 <= fraction < 1 else -1
            before = left[other]
            for y in range(SIDE):
                for x in range(SIDE if cells[1, y] >= 0 else 0):
                    if cells[0, x] >= 0 and masks[best, cells[1, y], cells[0, x]] > _FOREGROUND:
                        left[other] -= saved[other, y, x]
                        saved[other, y, x] = 0
            if left[other] <= _MIN_SAVINGS_LEFT * whole[other]:
                logits[other], waiting[other] = -np.inf, False
            else:
                logits[other] += slope * np.log(left[other] / before)
