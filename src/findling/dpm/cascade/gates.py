"""What a cascade knows of a model: how to tell early that a place will not reach the threshold.

A place's *hope* is a generous linear estimate of its final margin. The first comes from one filter
of the root's size. It is revised after each rough filter, and the place is dropped as soon as its
hope is under the threshold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from findling.arrays import Floats, Ints
from findling.dpm.cascade.lens import Lens
from findling.dpm.grammar import Grammar
from findling.dpm.network import FILTER, SUM, Network


class Gate(NamedTuple):
    """The tests of one component. Hopes leave out the component's bias.

    Attributes:
        sketch: (rows, cols, 32) the root with the parts folded into it.
        order: the component's filters as they are scored. The root, 0, is first.
        stages: (filters + 1, 3) the hope before each of them and after the last, as weights of the
            sketch's response, of the rough filters' sum so far, and of 1. The first weight is 1.
    """

    sketch: Floats
    order: Ints
    stages: Floats


@dataclass(frozen=True, eq=False)
class Cascade:
    """The gates of a detector, for each class and component.

    Attributes:
        lowest: under this margin the search is exact.
        highest: for a higher margin it prunes no harder, so from here on a threshold only filters.
    """

    lens: Lens
    gates: tuple[tuple[Gate, ...], ...]
    lowest: float
    highest: float


def links_of(network: Network, node: int) -> slice:
    return slice(*network.tables.nodes[node, 1:].tolist())


def are_stars(grammars: Sequence[Grammar]) -> bool:
    networks = (Network([grammar]) for grammar in grammars)
    return all(_is_star(network, node) for network in networks for node in network.components[0])


def have_parts(grammars: Sequence[Grammar]) -> bool:
    return all(len(rule.children) > 1 for grammar in grammars for rule in grammar.components)


def _is_star(network: Network, node: int) -> bool:
    """Whether a component is a root that stays at its corner, and parts one octave finer."""
    nodes, links, costs, *_ = network.tables
    own = links_of(network, node)
    children, x, y, octaves, moves = links[own].T
    # voc-release5 pins a root by a cost of 1000 a cell.
    is_pinned = not moves[0] or costs[own][0, ::2].min() >= 100
    return bool(
        nodes[node, 0] == SUM
        and (nodes[children, 0] == FILTER).all()
        and (x[0], y[0], octaves[0], is_pinned) == (0, 0, 0, True)
        and (octaves[1:] == 1).all()
    )
