"""The data of a cascade, which tell early that a location will not reach the threshold.

Each stage gives an estimated upper *bound* on a location's final margin, as a linear function of
the scores so far. The first stage is the *prefilter*, one filter of the root's size. Each further
stage adds one PCA filter, and the location is pruned as soon as its bound is under the threshold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from findling.arrays import Floats, Ints
from findling.dpm.cascade.projection import PcaProjection
from findling.dpm.grammar import Grammar
from findling.dpm.graph import FILTER, SUM, GrammarGraph

_PINNING_COST = 100  # voc-release5 pins a root by a cost of 1000 a cell.


class PruningThresholds(NamedTuple):
    """The stages of one component. Bounds leave out its bias.

    Attributes:
        prefilter: (rows, cols, 32) the root with the parts folded into it.
        order: the component's filters as they are scored. The root, 0, is first.
        stages: (filters + 1, 3) the bound before each of them and after the last, as weights of the
            prefilter's response, of the PCA filters' sum so far, and of 1. The first weight is 1.
    """

    prefilter: Floats
    order: Ints
    stages: Floats


@dataclass(frozen=True, eq=False)
class Cascade:
    """A detector's PCA projection, and the pruning thresholds of each class and component.

    Attributes:
        lowest: under this margin the search is exact.
        highest: for a higher margin it prunes no harder, so from here on a threshold only filters.
    """

    pca: PcaProjection
    pruning: tuple[tuple[PruningThresholds, ...], ...]
    lowest: float
    highest: float


def links_of(graph: GrammarGraph, node: int) -> slice:
    return slice(*graph.tables.nodes[node, 1:].tolist())


def are_stars(grammars: Sequence[Grammar]) -> bool:
    graphs = (GrammarGraph([grammar]) for grammar in grammars)
    return all(_is_star(graph, node) for graph in graphs for node in graph.components[0])


def have_parts(grammars: Sequence[Grammar]) -> bool:
    return all(len(rule.children) > 1 for grammar in grammars for rule in grammar.components)


def _is_star(graph: GrammarGraph, node: int) -> bool:
    """Whether a component is a root that stays at its corner, and parts one octave finer."""
    nodes, links, costs, *_ = graph.tables
    own = links_of(graph, node)
    children, x, y, octaves, moves = links[own].T
    is_pinned = not moves[0] or costs[own][0, ::2].min() >= _PINNING_COST
    return bool(
        nodes[node, 0] == SUM
        and (nodes[children, 0] == FILTER).all()
        and (x[0], y[0], octaves[0], is_pinned) == (0, 0, 0, True)
        and (octaves[1:] == 1).all()
    )
