"""3 x 3 convolutions with down to a quarter of the multiplications (Lavin and Gray, CVPR 2016).

ONNX Runtime's CPU provider convolves directly, so the method is spelt out in graph operations.
Windows of the input and the filters both become values of polynomials at a few points. There a
convolution is one matrix product a point, and the products give a square tile of the output.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from findling.arrays import Floats, Ints, Reals
from findling.neural.darknet.onnx_builder import Shape, Value

_FINITE_POINTS = (1, 0, -1, 0.5, -2)  # The last point is always infinity.
TILES = (3, 4)  # Larger ones save no more time, need more memory, and lose digits.

_MIN_CHANNELS = 64  # With fewer, the transforms cost more than the products save.
_MAX_PIXELS = 2**15  # On larger maps the products leave the cache, and the gain is lost.
_FETCH_COST = 10  # Fetching the filters from memory takes as long as using them on so many tiles.
_DIRECT_COST = 6  # The time of a pixel's nine products, in a kernel that wastes less than ours.

# Large maps go in bands, whose products stay in the cache. Each has its own copy of the filters.
_BAND = 128  # Tiles.
_MAX_BANDS = 12
_MAX_BANDED = 64 * 128  # Channels times filters.


class _Transforms(NamedTuple):
    of_inputs: Reals
    of_filters: Reals
    to_outputs: Reals


def best_tile(shape: Shape, filters: int) -> int | None:
    """The side of the tile that is fastest on maps of this shape, if any beats the direct way."""
    _, channels, rows, cols = shape
    cost, tile = min(
        ((tile + 2) ** 2 * (math.ceil(rows / tile) * math.ceil(cols / tile) + _FETCH_COST), tile)
        for tile in TILES
    )
    suited = min(channels, filters) >= _MIN_CHANNELS and rows * cols <= _MAX_PIXELS
    return tile if suited and cost < _DIRECT_COST * rows * cols else None


def extra_floats(shape: Shape, filters: int, tile: int) -> int:
    """The memory that `convolve` keeps: the filters of each band, and the indices of pixels."""
    _, channels, rows, cols = shape
    return (tile + 2) ** 2 * channels * filters * _bands(shape, filters, tile) + 8 * rows * cols


def matrix_names(layer: str, tile: int) -> list[str]:
    return [f"{layer}.point{point}" for point in range((tile + 2) ** 2)]


def transform_filters(weights: Floats, tile: int) -> Floats:
    """From (filters, channels, 3, 3) to a matrix for each point: (points, filters, channels).

    Left to the graph, this takes far longer: the runtime copies the weights for every point.
    """
    matrices = _transforms(tile).of_filters.astype(np.float32) @ weights.reshape(-1, 9).T
    return matrices.reshape(-1, *weights.shape[:2])


def convolve(x: Value, matrices: Sequence[Value], bias: Value, tile: int) -> Value:
    """The convolution with stride 1 and padding 1. `matrices` come from `transform_filters`."""
    (_, channels, rows, cols), filters = x.shape, bias.shape[0]
    sources, results = _layout(rows, cols, tile)
    pixels = x.permute(0, 2, 3, 1).reshape(-1, channels).pad(0, 0, 1)
    first, *others = (
        _convolve_windows(pixels.take(0, windows), matrices, bias, _transforms(tile))
        for windows in np.array_split(sources, _bands(x.shape, filters, tile))
    )
    return first.join(0, *others).reshape(-1, filters).take(0, results[None]).permute(0, 3, 1, 2)


def _bands(shape: Shape, filters: int, tile: int) -> int:
    _, channels, rows, cols = shape
    wanted = math.ceil(rows * cols / tile**2 / _BAND)
    return min(wanted, _MAX_BANDS) if channels * filters <= _MAX_BANDED else 1


def _convolve_windows(
    windows: Value, matrices: Sequence[Value], bias: Value, transforms: _Transforms
) -> Value:
    """From (tiles, pixels of a window, channels) to (tiles, pixels of a tile, filters)."""
    graph, count, filters = windows.graph, windows.shape[0], bias.shape[0]
    values = (graph.constant(transforms.of_inputs) @ windows).reshape(count, -1)
    shape = count, filters
    # A node for each point, since the runtime packs only two-dimensional weights in advance.
    # The first point, 1, counts in full in every output, so it carries the bias.
    first, *others = (
        value.apply("Gemm", matrices[point], *([] if point else [bias]), shape=shape, transB=1)
        for point, value in enumerate(values.chunk(len(matrices), 1))
    )
    products = first.join(1, *others).reshape(count, -1, filters)
    return graph.constant(transforms.to_outputs) @ products


@cache
def _transforms(tile: int) -> _Transforms:
    def evaluation(terms: int) -> Reals:
        finite = np.vander(_FINITE_POINTS[: tile + 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    one_side = np.linalg.inv(evaluation(tile + 2)).T, evaluation(3), evaluation(tile).T
    return _Transforms(*map(np.kron, one_side, one_side))


def _layout(rows: int, cols: int, tile: int) -> tuple[Ints, Ints]:
    """The pixels of each window, and the position of each pixel among the tiles' outputs.

    Beyond the edges, windows read an extra pixel of zeros.
    """
    down, across = math.ceil(rows / tile), math.ceil(cols / tile)
    padded = np.full((down * tile + 2, across * tile + 2), rows * cols)
    padded[1 : rows + 1, 1 : cols + 1] = np.arange(rows * cols).reshape(rows, cols)
    sources = sliding_window_view(padded, (tile + 2, tile + 2))[::tile, ::tile]
    positions = np.arange(down * across * tile**2).reshape(down, across, tile, tile)
    results = positions.swapaxes(1, 2).reshape(down * tile, -1)[:rows, :cols]
    return sources.reshape(down * across, -1), results
