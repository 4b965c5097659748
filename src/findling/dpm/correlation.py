"""Correlating a bank of filters with a feature map, by overlap-add on small Fourier tiles.

The map is cut into tiles, and the filters into blocks, such that a tile's whole response to a
block fits 16 x 16. Responses of neighbouring tiles, and of a filter's blocks, add up. Two tiles
share a transform, as its real and imaginary parts. For 6 x 6 filters this takes an eighth of the
arithmetic of sliding them.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

import numpy as np

from findling.arrays import Floats, Ints
from findling.features.fourier import COMPLEX, POINTS, fft16
from findling.features.hog import CHANNELS, OUTSIDE
from findling.runtime.kernels.jit import inline, kernel, subroutine
from findling.runtime.kernels.simd import (
    LANES,
    Vector,
    aligned,
    broadcast,
    full,
    load,
    store,
    transpose_block,
)

_FREQUENCIES = POINTS * POINTS
_ROW = POINTS * COMPLEX
_TILE = POINTS * _ROW
_PAIRS = 6  # Pairs of tiles in a batch, whose spectra stay in the second-level cache.
_PAIR = 2 * CHANNELS  # The floats of one pair at one frequency.
_MAX_BLOCK_SIDE = 12
_TRANSFORM_COST = 0.7  # Of a tile, in products with LANES blocks.

Products: TypeAlias = tuple[Vector, Vector, Vector, Vector]


class FilterBank(NamedTuple):
    """Filters made ready for `correlate`.

    Attributes:
        spectra: (blocks / LANES, frequency, channel, real or imaginary, LANES).
        blocks: (blocks, 3) each block's filter, and the row and column of its last cell there.
    """

    spectra: Floats
    blocks: Ints
    block_rows: int
    block_cols: int


def prepare_bank(filters: Sequence[Floats]) -> FilterBank:
    """The spectra of (rows, cols, 32) filters."""
    rows, cols = _cheapest_block(np.array([weights.shape[:2] for weights in filters]))
    corners = [
        (index, top, left)
        for index, weights in enumerate(filters)
        for top, left in product(range(0, len(weights), rows), range(0, weights.shape[1], cols))
    ]
    groups = -(-len(corners) // LANES)
    blocks = np.zeros((groups * LANES, rows, cols, CHANNELS), np.float32)
    for block, (index, top, left) in zip(blocks, corners, strict=False):
        cut = filters[index][top : top + rows, left : left + cols]
        block[: len(cut), : cut.shape[1]] = cut

    # Counting the cells down to 1 flips a block, and makes a second forward transform give the
    # response exactly backwards, so that no inverse transform is needed.
    def waves(count: int) -> np.ndarray:
        return np.exp(-2j * np.pi / POINTS * np.outer(range(POINTS), range(count, 0, -1))) / POINTS

    basis = np.kron(waves(rows), waves(cols))
    cells = blocks.reshape(groups, LANES, rows * cols, CHANNELS).transpose(0, 2, 3, 1)
    # In doubles, or the last bit would depend on how many threads BLAS has.
    columns = cells.reshape(groups, rows * cols, -1).astype(np.float64)
    shape = (groups, _FREQUENCIES, CHANNELS, 2, LANES)
    spectra = aligned(int(np.prod(shape))).reshape(shape)
    for half, values in enumerate((basis.real, basis.imag)):
        spectra[..., half, :] = (np.ascontiguousarray(values) @ columns).reshape(*shape[:3], LANES)
    return FilterBank(spectra, np.add(corners, (0, rows - 1, cols - 1)), rows, cols)


def _cheapest_block(shapes: Ints) -> tuple[int, int]:
    """The fastest block shape. Large blocks are few, but leave less of 16 x 16 for the tile."""

    def cost(block: tuple[int, int]) -> float:
        groups = np.ceil(np.ceil(shapes / block).prod(axis=1).sum() / LANES)
        return float(_TRANSFORM_COST + groups) / ((POINTS + 1 - block[0]) * (POINTS + 1 - block[1]))

    sides = range(1, _MAX_BLOCK_SIDE + 1)
    return min(product(sides, sides), key=cost)


@kernel
def correlate(features: Floats, bank: FilterBank, maps: Floats, top: int, left: int) -> None:
    """Add to each of `maps` what the picture changes in its filter's response to bare padding.

    `maps[f, top, left]` is for filter `f` with its corner on the first cell of `features`.
    """
    tile_rows, tile_cols = POINTS + 1 - bank.block_rows, POINTS + 1 - bank.block_cols
    across = -(-features.shape[1] // tile_cols)
    tiles = across * -(-features.shape[0] // tile_rows)
    spectra = aligned(_FREQUENCIES * _PAIRS * _PAIR)
    responses = aligned(_PAIRS * (_TILE + COMPLEX))
    work = aligned(_TILE + COMPLEX)
    corners = np.empty((2 * _PAIRS, 2), np.int64)
    for first in range(0, tiles, 2 * _PAIRS):
        count = min(2 * _PAIRS, tiles - first)
        pairs = (count + 1) // 2
        for tile in range(2 * _PAIRS):
            corners[tile, 0] = (first + tile) // across * tile_rows
            corners[tile, 1] = (first + tile) % across * tile_cols
        for pair in range(-(-pairs // 3) * 3):
            for channel in range(0, CHANNELS, LANES):
                for half in range(2):
                    y, x = corners[2 * pair + half]
                    _cut(features, y, x, tile_rows, tile_cols, channel, work, half * LANES)
                _transform(work, tile_cols, spectra, pair * _PAIR + 2 * channel)
        for group in range(len(bank.spectra)):
            _multiply(spectra, pairs, bank.spectra[group], responses)
            blocks = bank.blocks[group * LANES : (group + 1) * LANES]
            for tile in range(count):
                if tile % 2 == 0:
                    _transform_back(responses, tile // 2 * (_TILE + COMPLEX), work)
                y, x = corners[tile]
                _paste(work, tile % 2 * LANES, blocks, maps, top + y, left + x, responses)


@subroutine
def _cut(
    features: Floats, top: int, left: int, rows: int, cols: int, channel: int, work: Floats, to: int
) -> None:
    """LANES channels of a tile, less their values in the padding, so that padding is zero."""
    height, width, _ = features.shape
    for lane in range(LANES):
        work[_TILE + lane] = channel + lane == OUTSIDE
    padding = load(work, _TILE)
    for y in range(POINTS):
        inside = min(cols, width - left) if y < min(rows, height - top) else 0
        at = ((top + y) * width + left) * CHANNELS + channel
        for x in range(inside):
            store(work, to + y * _ROW + x * COMPLEX, load(features, at + x * CHANNELS) - padding)
        for x in range(inside, POINTS):
            store(work, to + y * _ROW + x * COMPLEX, full(0.0))


@subroutine
def _transform(work: Floats, cols: int, spectra: Floats, to: int) -> None:
    for x in range(cols):
        fft16(work, x * COMPLEX, _ROW, work, x * COMPLEX, _ROW)
    step = _PAIRS * _PAIR
    for y in range(POINTS):
        fft16(work, y * _ROW, COMPLEX, spectra, to + y * POINTS * step, step)


@subroutine
def _multiply(spectra: Floats, pairs: int, filters: Floats, responses: Floats) -> None:
    """At each frequency, sum over the channels for LANES blocks and three pairs at a time."""
    step = _TILE + COMPLEX  # Not a power of two, or the pairs would compete for cache lines.
    for frequency in range(_FREQUENCIES):
        for pair in range(0, pairs, 3):
            a = b = c = (full(0.0), full(0.0), full(0.0), full(0.0))
            for channels in range(0, CHANNELS, LANES):
                for lane in range(LANES):
                    at = (frequency * CHANNELS + channels + lane) * COMPLEX
                    real, imaginary = load(filters, at), load(filters, at + LANES)
                    at = (frequency * _PAIRS + pair) * _PAIR + 2 * channels + lane
                    a = _accumulate(a, real, imaginary, spectra, at)
                    b = _accumulate(b, real, imaginary, spectra, at + _PAIR)
                    c = _accumulate(c, real, imaginary, spectra, at + 2 * _PAIR)
            to = pair * step + frequency * COMPLEX
            _finish(a, responses, to)
            _finish(b, responses, to + step)
            _finish(c, responses, to + 2 * step)


@inline
def _accumulate(
    sums: Products, real: Vector, imaginary: Vector, spectra: Floats, at: int
) -> Products:
    """The four real products of a complex one stay apart, so that none waits for another."""
    x, y = broadcast(spectra, at), broadcast(spectra, at + LANES)
    return sums[0] + x * real, sums[1] + y * imaginary, sums[2] + x * imaginary, sums[3] + y * real


@inline
def _finish(sums: Products, responses: Floats, to: int) -> None:
    store(responses, to, sums[0] - sums[1])
    store(responses, to + LANES, sums[2] + sums[3])


@subroutine
def _transform_back(responses: Floats, at: int, work: Floats) -> None:
    last = POINTS - 1
    for y in range(POINTS):
        fft16(responses, at + y * _ROW, COMPLEX, work, y * _ROW + last * COMPLEX, -COMPLEX)
    for x in range(POINTS):
        fft16(work, x * COMPLEX, _ROW, work, x * COMPLEX + last * _ROW, -_ROW)


@subroutine
def _paste(
    work: Floats, at: int, blocks: Ints, maps: Floats, top: int, left: int, planar: Floats
) -> None:
    """Add a tile's responses, one block in each lane, to the blocks' maps."""
    _, height, width = maps.shape
    for cell in range(0, _FREQUENCIES, LANES):
        transpose_block(work, at + cell * COMPLEX, COMPLEX, planar, cell, _FREQUENCIES)
    for lane in range(len(blocks)):
        index, y0, x0 = blocks[lane, 0], top - blocks[lane, 1], left - blocks[lane, 2]
        for y in range(max(-y0, 0), min(POINTS, height - y0)):
            source = lane * _FREQUENCIES + y * POINTS
            if 0 <= x0 <= width - POINTS:
                to = (index * height + y0 + y) * width + x0
                for x in range(0, POINTS, LANES):
                    store(maps, to + x, load(maps, to + x) + load(planar, source + x))
            else:
                for x in range(max(-x0, 0), min(POINTS, width - x0)):
                    maps[index, y0 + y, x0 + x] += planar[source + x]
