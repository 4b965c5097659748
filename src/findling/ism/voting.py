"""Probabilistic Hough voting for the centres and sizes of one class's objects.

The size of an object is the root of its area. A location in the voting space is x, y and the binary
logarithm of a size.
"""

import math
from typing import NamedTuple

import numpy as np

from findling.arrays import Bytes, Floats, Ints
from findling.ism.codebook import KeypointMatches
from findling.runtime.kernels.jit import kernel


class Bandwidth(NamedTuple):
    """The radii of the kernel that gathers votes.

    Attributes:
        radius: across the picture, in sizes of the object. A bin is as wide.
        depth: along the third axis. A layer of bins is as deep.
    """

    radius: float
    depth: float


class Occurrences(NamedTuple):
    """Where each codebook entry occurred on the training objects of a class.

    Attributes:
        starts: (E + 1,) an entry's rows run from its start to the next.
        offsets: (M, 4) to the object's centre, in scales of the keypoint; and the binary logarithms
            of its size in those scales, and of its width over its height.
        mask_ids: (M,) that object's row in `masks`.
        masks: (K, S, S) from 0 to 255, each stretched over its object's box.
    """

    starts: Ints
    offsets: Floats
    weights: Floats
    mask_ids: Ints
    masks: Bytes


class Votes(NamedTuple):
    """The votes of a picture, in the order of their bins.

    Attributes:
        table: (V, 4) the location that is voted for, and the weight.
        sources: (V, 2) the keypoint and the occurrence.
        starts: a bin's votes run from its start to the next.
        totals: the weight in each bin.
        layers: (L, 3) the first bin of each layer, its rows and its columns.
        widths: (L,) of each layer's bins.
        floor: where the first layer starts, on the third axis.
    """

    table: Floats
    sources: Ints
    starts: Ints
    totals: Floats
    layers: Ints
    widths: Floats
    floor: float
    bandwidth: Bandwidth


def cast_votes(
    matches: KeypointMatches,
    occurrences: Occurrences,
    sizes: tuple[float, float],
    shape: tuple[int, ...],
    bandwidth: Bandwidth,
) -> Votes:
    """The votes for objects within a range of `sizes` whose centres lie in the picture."""
    radius, depth = bandwidth
    floor = math.log2(sizes[0]) - depth / 2
    levels = max(math.ceil(math.log2(sizes[1] / sizes[0]) / depth), 0) + 1
    widths = (radius * sizes[0] * np.exp2(depth * np.arange(levels))).astype(np.float32)
    grids = (np.array(shape[:2]) / widths[:, None]).astype(np.int64) + 1
    bins = grids.prod(axis=1)
    layers = np.column_stack([bins.cumsum() - bins, grids])
    capacity = int((np.diff(occurrences.starts)[matches.entries] * (matches.activations > 0)).sum())
    table, sources = np.empty((capacity, 4), np.float32), np.empty((capacity, 2), np.int32)
    starts, totals = np.zeros(bins.sum() + 2, np.int64), np.zeros(bins.sum(), np.float32)
    votes = Votes(table, sources, starts, totals, layers, widths, floor, bandwidth)
    _cast(matches, occurrences, votes)
    count = starts[-1]
    return votes._replace(table=table[:count], sources=sources[:count], starts=starts[:-1])


@kernel
def _cast(matches: KeypointMatches, occurrences: Occurrences, votes: Votes) -> None:
    """A counting sort: the first pass counts each bin's votes, and the second puts them there."""
    points, entries, activations = matches
    table, sources, starts, totals, layers, widths, floor, bandwidth = votes
    layers_per_octave = 1 / bandwidth.depth
    offsets, weights, firsts = occurrences.offsets, occurrences.weights, occurrences.starts
    for placing in range(2):
        for point in range(len(points)):
            scale = points[point, 2]
            octaves = np.log2(scale)
            for match in range(entries.shape[1]):
                entry, activation = entries[point, match], activations[point, match]
                for row in range(firsts[entry], firsts[entry + 1] if activation else 0):
                    x = points[point, 0] + offsets[row, 0] * scale
                    y = points[point, 1] + offsets[row, 1] * scale
                    z = octaves + offsets[row, 2]
                    layer = int((z - floor) * layers_per_octave)
                    if z < floor or layer >= len(layers) or x < 0 or y < 0:
                        continue
                    across, down = int(x / widths[layer]), int(y / widths[layer])
                    if across >= layers[layer, 2] or down >= layers[layer, 1]:
                        continue
                    cell = layers[layer, 0] + down * layers[layer, 2] + across
                    if placing:
                        at, weight = starts[cell + 1], activation * weights[row]
                        table[at, 0], table[at, 1], table[at, 2] = x, y, z
                        table[at, 3], sources[at, 0], sources[at, 1] = weight, point, row
                        starts[cell + 1] += 1
                        totals[cell] += weight
                    else:
                        starts[cell + 2] += 1
        for cell in range(1, 0 if placing else len(starts)):
            starts[cell] += starts[cell - 1]
