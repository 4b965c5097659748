"""Top-down segmentation: each supporting vote pastes the mask of its training occurrence."""

from typing import NamedTuple

import numpy as np

from findling.arrays import Bytes, Floats, Ints, Reals
from findling.ism.hypotheses import Hypotheses
from findling.ism.modes import Support
from findling.ism.voting import Occurrences, Votes
from findling.runtime.kernels.jit import inline, kernel

SIDE = 32
"""The side of a mask, in cells."""

_SPREAD = 2.0  # How far a vote's mask reaches, in radii of its patch.
_PRIOR = 0.5  # The weight of the class's mean mask, relative to that of all the votes.


class Segments(NamedTuple):
    """(N, SIDE, SIDE) over each box: the weight of the votes for foreground, and of all votes."""

    foreground: Floats
    covered: Floats

    def masks(self, mean_mask: Reals) -> Bytes:
        """The probability of foreground, 0 to 255. Where few votes reach, `mean_mask` decides."""
        prior = _PRIOR * self.covered.mean(axis=(1, 2), keepdims=True) + 1e-12
        levels: Reals = (255 * self.foreground + prior * mean_mask) / (self.covered + prior)
        return levels.astype(np.uint8)


def segment(found: Hypotheses, rows: Ints, boxes: Reals, radius: float) -> Segments:
    """The segments of some `rows` of the hypotheses. `radius` is a patch's, in keypoint scales."""
    segments = Segments(*np.zeros((2, len(rows), SIDE, SIDE), np.float32))
    boxes, reach = np.ascontiguousarray(boxes, np.float32), _SPREAD * radius
    voting = found.matches.points, found.occurrences, found.votes, found.support
    _paste(*voting, rows, boxes, reach, segments)
    return segments


@kernel
def _paste(
    points: Floats,
    occurrences: Occurrences,
    votes: Votes,
    support: Support,
    rows: Ints,
    boxes: Floats,
    radius: float,
    segments: Segments,
) -> None:
    """Each vote spreads its weight over its patch, so a small patch counts more where it lies."""
    foreground, covered = segments
    masks, sources = occurrences.masks, np.empty((2, SIDE), np.int64)
    for index in range(len(rows)):
        box = boxes[index]
        for vote in support.votes[support.starts[rows[index]] : support.starts[rows[index] + 1]]:
            point, occurrence = votes.sources[vote, 0], votes.sources[vote, 1]
            reach, size = radius * points[point, 2], 2 ** votes.table[vote, 2]
            stretch = 2 ** (occurrences.offsets[occurrence, 3] / 2)
            x, y = votes.table[vote, 0], votes.table[vote, 1]
            left, right = _cells(box[::2], points[point, 0], reach, x, size * stretch, sources[0])
            top, bottom = _cells(box[1::2], points[point, 1], reach, y, size / stretch, sources[1])
            area = (2 * reach * SIDE) ** 2 / ((box[2] - box[0]) * (box[3] - box[1]))
            weight = np.float32(votes.table[vote, 3] / area)
            mask_id = occurrences.mask_ids[occurrence]
            for row in range(top, bottom):
                for col in range(left, right):
                    covered[index, row, col] += weight
                if 0 <= sources[1, row] < SIDE:
                    for col in range(left, right):
                        if 0 <= sources[0, col] < SIDE:
                            level = masks[mask_id, sources[1, row], sources[0, col]]
                            foreground[index, row, col] += weight * np.float32(level / 255)


@inline
def _cells(
    ends: Floats, point: float, reach: float, centre: float, length: float, sources: Ints
) -> tuple[int, int]:
    """Along one axis: the cells of a box that a patch covers, and theirs in the voter's mask."""
    step = (ends[1] - ends[0]) / SIDE
    first = max(round((point - reach - ends[0]) / step), 0)
    end = min(round((point + reach - ends[0]) / step), SIDE)
    for cell in range(first, end):
        sources[cell] = np.floor(((ends[0] + (cell + 0.5) * step - centre) / length + 0.5) * SIDE)
    return first, end
