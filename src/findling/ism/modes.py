"""The maxima of the voting space: peaks of its bins, refined by scale-adaptive mean shift."""

from typing import NamedTuple

import numpy as np

from findling.arrays import Floats, Ints
from findling.ism.voting import Votes
from findling.runtime.kernels.jit import kernel, subroutine

_MAX_ITERATIONS = 6
_CONVERGED = 0.1  # A shift this small, in radii of the kernel, is the last.


class Support(NamedTuple):
    """Pairs of a vote and the mode whose kernel holds it, as indices.

    Attributes:
        starts: a mode's pairs run from its start to the next.
    """

    starts: Ints
    votes: Ints
    modes: Ints


@kernel
def densities(votes: Votes) -> Floats:
    """For each bin, about the weight that a kernel gathers there."""
    totals = votes.totals
    across, result = np.empty_like(totals), np.empty_like(totals)
    half = np.float32(0.5)
    for layer in range(len(votes.layers)):
        first, rows, cols = votes.layers[layer]
        end = first + rows * cols
        for start in range(first, end, cols):
            for at in range(start, start + cols):
                left = totals[at - 1] if at > start else 0
                right = totals[at + 1] if at + 1 < start + cols else 0
                across[at] = totals[at] + half * (left + right)
        for at in range(first, end):
            above = across[at - cols] if at - cols >= first else 0
            below = across[at + cols] if at + cols < end else 0
            result[at] = across[at] + half * (above + below)
    return result


def peaks(votes: Votes, count: int) -> Floats:
    """(N, 3) the middles of up to `count` bins that are denser than those around, densest first."""
    found = _peaks(votes, densities(votes))
    return found[np.argsort(-found[:, 3], kind="stable")[:count], :3].copy()


@kernel
def _peaks(votes: Votes, density: Floats) -> Floats:
    found, count = np.empty((len(density), 4), np.float32), 0
    for layer in range(len(votes.layers)):
        first, rows, cols = votes.layers[layer]
        for y in range(rows):
            for x in range(cols):
                own = density[first + y * cols + x]
                is_peak = own > 0
                for down in range(max(y - 1, 0), min(y + 2, rows)):
                    for across in range(max(x - 1, 0), min(x + 2, cols)):
                        is_peak &= own >= density[first + down * cols + across]
                if is_peak:
                    found[count, 0] = (x + 0.5) * votes.widths[layer]
                    found[count, 1] = (y + 0.5) * votes.widths[layer]
                    found[count, 2] = votes.floor + (layer + 0.5) * votes.bandwidth.depth
                    found[count, 3] = own
                    count += 1
    return found[:count]


@kernel
def mean_shift(votes: Votes, seeds: Floats) -> tuple[Floats, Floats]:
    """The (N, 3) modes that the seeds converge to, and the weight of the votes at each."""
    modes, strengths = seeds.copy(), np.zeros(len(seeds), np.float32)
    table, near = votes.table, np.empty(len(votes.table) + 1, np.uint32)
    radius, depth = votes.bandwidth
    for seed in range(len(seeds)):
        mode = modes[seed]
        for _ in range(_MAX_ITERATIONS):
            x = y = z = total = 0.0
            for vote in near[: _gather(votes, mode, near)]:
                weight = np.float64(table[vote, 3])
                x, y = x + weight * table[vote, 0], y + weight * table[vote, 1]
                z, total = z + weight * table[vote, 2], total + weight
            if not total:
                break
            x, y, z, strengths[seed] = x / total, y / total, z / total, total
            sideways = ((x - mode[0]) ** 2 + (y - mode[1]) ** 2) / (radius * 2**z) ** 2
            shift = sideways + ((z - mode[2]) / depth) ** 2
            mode[0], mode[1], mode[2] = x, y, z
            if shift < _CONVERGED**2:
                break
    return modes, strengths


def support(votes: Votes, modes: Floats) -> Support:
    """The votes within the kernel around each of (N, 3) modes."""
    starts, near = np.zeros(len(modes) + 1, np.int64), np.empty(len(votes.table) + 1, np.uint32)
    while not _support(votes, modes, starts, near):
        near = np.empty(2 * len(near), np.uint32)
    supported = np.repeat(np.arange(len(modes)), np.diff(starts))
    return Support(starts, near[: starts[-1]].astype(np.intp), supported)


@kernel
def _support(votes: Votes, modes: Floats, starts: Ints, near: Ints) -> bool:
    """Fill `starts` and `near`, and return whether `near` was long enough."""
    own = np.empty(len(votes.table) + 1, np.uint32)
    for mode in range(len(modes)):
        count = _gather(votes, modes[mode], own)
        starts[mode + 1] = starts[mode] + count
        if starts[mode + 1] > len(near):
            return False
        for at in range(count):
            near[starts[mode] + at] = own[at]
    return True


@subroutine
def _gather(votes: Votes, mode: Floats, near: Ints) -> int:
    """List the votes in the ellipsoid around a location, and count them."""
    table, starts, count = votes.table, votes.starts, np.uintp(0)
    x, y, z = mode[0], mode[1], mode[2]
    radius, depth = votes.bandwidth.radius * 2**z, votes.bandwidth.depth
    sideways, deep = np.float32(radius**-2), np.float32(depth**-2)
    middle = int(np.floor((z - votes.floor) / depth))
    for layer in range(max(middle - 1, 0), min(middle + 2, len(votes.layers))):
        first, rows, cols = votes.layers[layer]
        width = votes.widths[layer]
        left = min(max(int((x - radius) / width), 0), cols)
        right = min(max(int((x + radius) / width) + 1, 0), cols)
        top, bottom = max(int((y - radius) / width), 0), min(int((y + radius) / width) + 1, rows)
        for row in range(top, bottom):
            bins = first + row * cols
            for vote in range(np.uintp(starts[bins + left]), np.uintp(starts[bins + right])):
                dx, dy, dz = table[vote, 0] - x, table[vote, 1] - y, table[vote, 2] - z
                near[count] = vote  # It is kept only by counting it, which needs no branch.
                count += np.uintp((dx * dx + dy * dy) * sideways + dz * dz * deep <= 1)
    return int(np.intp(count))
