"""Finding each true object's best placement: the latent step of the latent SVM."""

import numpy as np

from findling.arrays import Doubles, Flags, Floats, Ints, Reals
from findling.dpm.dynamic import ABSENT, Maps
from findling.dpm.parsing import LEVEL, NODE, X, Y
from findling.runtime.kernels.jit import inline, kernel

GOOD_IOU = 0.7
_IOU_FIRST = 1000.0
_NEARLY_WHOLE_PICTURE = 0.7


@kernel
def best_placements(
    maps: Maps,
    nodes: Ints,
    windows: Floats,
    cell_sizes: Doubles,
    padding: tuple[int, int],
    picture_size: tuple[int, int],
    boxes: Reals,
    allowed: Flags,
    iou_reward: float,
) -> tuple[Ints, Doubles]:
    """For each box, the (4,) location of an allowed node with the most merit, and that merit.

    Merit is the score among windows of GOOD_IOU. Where the box's shape allows no such window, the
    best overlap wins, so that every box can be learned from. `allowed` is (boxes, nodes).
    """
    width, height = picture_size
    locations = np.full((len(boxes), 4), ABSENT, np.int32)
    merits = np.full(len(boxes), -np.inf)
    for box in range(len(boxes)):
        x1, y1, x2, y2 = boxes[box]
        area = (x2 - x1) * (y2 - y1)
        # Clipping would let any huge window match a box that fills the picture.
        margin = np.inf if area >= _NEARLY_WHOLE_PICTURE * width * height else 0.0
        for octave in range(len(cell_sizes)):
            cell, (rows, cols, step) = cell_sizes[octave], maps.shapes[octave]
            for index in range(len(nodes)):
                node = nodes[index]
                origin = maps.origins[octave, node]
                wide, tall = windows[node, 2] * cell, windows[node, 3] * cell
                if origin == ABSENT or not allowed[box, index] or wide * tall < area / 4:
                    continue
                first_y, end_y = _touching(y1, y2, tall, cell, padding[0], rows)
                first_x, end_x = _touching(x1, x2, wide, cell, padding[1], cols)
                for y in range(first_y, end_y):
                    top, bottom = _clipped((y - padding[0]) * cell, tall, height, margin)
                    down = max(min(bottom, y2) - max(top, y1), 0.0)
                    for x in range(first_x, end_x):
                        left, right = _clipped((x - padding[1]) * cell, wide, width, margin)
                        shared = max(min(right, x2) - max(left, x1), 0.0) * down
                        union = area + max((right - left) * (bottom - top), shared) - shared
                        iou = shared / union
                        merit = maps.scores[origin + y * step + x] + iou_reward * iou
                        merit += _IOU_FIRST * min(iou - GOOD_IOU, 0.0)
                        if merit > merits[box]:
                            merits[box], best = merit, locations[box]
                            best[NODE], best[LEVEL], best[Y], best[X] = node, octave, y, x
    return locations, merits


@inline
def _touching(
    low: float, high: float, length: float, cell: float, padding: int, count: int
) -> tuple[int, int]:
    """Along one axis: the first position and the end of those whose windows touch a box."""
    return max(int((low - length) / cell) + padding, 0), min(int(high / cell) + padding + 1, count)


@inline
def _clipped(start: float, length: float, side: int, margin: float) -> tuple[float, float]:
    return max(start, -margin), min(start + length, side + margin)
