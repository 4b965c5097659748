"""The responses of one filter at a few locations, by direct sums over PCA or exact features."""

from typing import TypeAlias

from findling.arrays import Floats
from findling.runtime.kernels.jit import inline, subroutine
from findling.runtime.kernels.simd import LANES, Vector, full, load, store, transpose_block

_Four: TypeAlias = tuple[Vector, Vector, Vector, Vector]
_SUMS = 2 * LANES * LANES


@subroutine
def scratch_size(rows: int, cols: int, depth: int) -> int:
    """The floats that `respond` needs for filters up to that size."""
    return _SUMS + rows * (cols + LANES) * depth


@inline
def respond(
    weights: Floats, at: int, rows: int, cols: int, level: Floats, y: int, x: int, scratch: Floats
) -> Vector:
    """The responses of the filter at `at`, with its corner on LANES cells from `y, x` on.

    Beyond the level lies padding.
    """
    height, width, depth = level.shape
    span = cols + LANES - 1
    first, step = (y * width + x) * depth, width * depth
    if not (0 <= y <= height - rows and 0 <= x <= width - span):
        _cut(level, y, x, rows, span, scratch)
        found = _slide(weights, at, rows, cols, depth, scratch, _SUMS, span * depth, scratch)
    elif depth == LANES:  # The same call, but a constant depth makes for simpler addresses.
        found = _slide(weights, at, rows, cols, LANES, level, first, step, scratch)
    else:
        found = _slide(weights, at, rows, cols, depth, level, first, step, scratch)
    return found


@inline
def _cut(level: Floats, y: int, x: int, rows: int, cols: int, scratch: Floats) -> None:
    height, width, depth = level.shape
    for lane in range(LANES):
        scratch[lane] = lane == LANES - 1
    marker, to = load(scratch, 0), _SUMS
    for row in range(y, y + rows):
        for col in range(x, x + cols):
            if 0 <= row < height and 0 <= col < width:
                for lanes in range(0, depth, LANES):
                    store(scratch, to + lanes, load(level, (row * width + col) * depth + lanes))
            else:
                for lanes in range(0, depth, LANES):
                    store(scratch, to + lanes, marker if lanes == depth - LANES else full(0.0))
            to += depth


@inline
def _slide(
    weights: Floats,
    at: int,
    rows: int,
    cols: int,
    depth: int,
    cells: Floats,
    first: int,
    step: int,
    scratch: Floats,
) -> Vector:
    """LANES locations share each load of the weights. Each sums its channels in a vector."""
    left = right = (full(0.0), full(0.0), full(0.0), full(0.0))
    for row in range(rows):
        source = first + row * step
        for _ in range(cols * depth // LANES):
            weight = load(weights, at)
            left = _accumulate(left, weight, cells, source, depth)
            right = _accumulate(right, weight, cells, source + 4 * depth, depth)
            at, source = at + LANES, source + LANES
    for location in range(4):
        store(scratch, location * LANES, left[location])
        store(scratch, (4 + location) * LANES, right[location])
    transpose_block(scratch, 0, LANES, scratch, LANES * LANES, LANES)
    total = full(0.0)
    for lane in range(LANES):
        total += load(scratch, (LANES + lane) * LANES)
    return total


@inline
def _accumulate(sums: _Four, weight: Vector, cells: Floats, at: int, depth: int) -> _Four:
    return (
        sums[0] + weight * load(cells, at),
        sums[1] + weight * load(cells, at + depth),
        sums[2] + weight * load(cells, at + 2 * depth),
        sums[3] + weight * load(cells, at + 3 * depth),
    )
