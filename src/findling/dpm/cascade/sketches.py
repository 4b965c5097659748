"""Filters of a root's size whose responses, suitably weighted, foretell a star's whole score."""

import numpy as np

from findling.arrays import Doubles, Floats
from findling.dpm.cascade.gates import links_of
from findling.dpm.grammar import REACH
from findling.dpm.network import Network
from findling.features.hog import CHANNELS, OUTSIDE

_LIKELY_COST = 0.16  # Of a part's move, against its filter's norm.


def ingredients(network: Network, node: int) -> Floats:
    """(5, rows, cols, 32): the root, and the parts folded down to the root's cells.

    A part that may move gains from any texture, in proportion to its weights' size, so those sizes
    are folded too. Both come apart into what sees the picture and what sees the padding.
    """
    own = links_of(network, node)
    links, costs = network.tables.links[own], network.tables.costs[own]
    root = network.filters[links[0, 0]]
    folded, sizes = np.zeros(root.shape), np.zeros((*root.shape[:2], 1))
    for (child, x, y, _, _), (dx2, _, dy2, _) in zip(links[1:], costs[1:], strict=True):
        part = network.filters[child]
        likely = _LIKELY_COST * max(float(np.linalg.norm(part)), 1e-6)
        down = _shares(y, part.shape[0], dy2 / likely, root.shape[0])
        across = _shares(x, part.shape[1], dx2 / likely, root.shape[1])
        for total, values in ((folded, part), (sizes, np.linalg.norm(part, axis=2, keepdims=True))):
            total += across @ np.tensordot(down, values, 1)
    outside = np.arange(CHANNELS) == OUTSIDE
    halves = [values * mask for values in (folded, sizes) for mask in (~outside, outside)]
    return np.array([root, *halves], np.float32)


def _shares(anchor: int, length: int, stiffness: float, cells: int) -> Doubles:
    """(cells, length): how likely each of a part's cells is to lie on each of the root's."""
    moves = np.arange(-REACH, REACH + 1)
    chances = np.exp(-max(stiffness, 0) * moves**2)
    landings = ((anchor + np.arange(length)[:, None] + moves) // 2).clip(0, cells - 1)
    shares: Doubles = (landings == np.arange(cells)[:, None, None]) @ (chances / chances.sum())
    return shares
