"""A mixture of star models as a plain list, which is how other programs think of one."""

from collections.abc import Sequence
from typing import NamedTuple

from findling.arrays import Floats
from findling.dpm.cascade.thresholds import are_stars
from findling.dpm.grammar import Anchor, Bias, Deformation, Grammar, Structure

Cost = tuple[float, float, float, float]

PINNED: Cost = (1000.0, 0.0, 1000.0, 0.0)
"""How voc-release5 keeps a root in its place."""


class Part(NamedTuple):
    """`x` and `y` are in its own cells, which are half the size of the root's."""

    weights: Floats
    x: int
    y: int
    cost: Cost


class Component(NamedTuple):
    root: Floats
    parts: tuple[Part, ...]
    bias: Bias


def as_stars(grammar: Grammar) -> list[Component] | None:
    """The components, or None unless they are stars whose windows are their roots."""
    if not are_stars([grammar]):
        return None
    components = []
    for rule in grammar.components:
        root, *parts = (_part(grammar, anchor) for anchor in rule.children)
        if rule.window != (0, 0, *root.weights.shape[1::-1]):
            return None
        components.append(Component(root.weights, tuple(parts), rule.bias))
    return components


def as_grammar(components: Sequence[Component], padding: tuple[int, int]) -> Grammar:
    """The grammar as voc-release5 lays it out: the roots come first, and each filter moves."""
    filters = [component.root for component in components]
    costs = [PINNED] * len(filters)
    count = len(filters) + sum(len(component.parts) for component in components)
    starts = []
    for index, (root, parts, bias) in enumerate(components):
        children = [Anchor(count + index)]
        for part in parts:
            children.append(Anchor(count + len(filters), part.x, part.y, octaves=1))
            filters.append(part.weights)
            costs.append(part.cost)
        starts.append(Structure(tuple(children), bias, (0, 0, root.shape[1], root.shape[0])))
    moves = tuple((Deformation(index, cost),) for index, cost in enumerate(costs))
    return Grammar(tuple(filters), moves, tuple(starts), padding)


def _part(grammar: Grammar, anchor: Anchor) -> Part:
    match grammar.rules_of(anchor.symbol):
        case [Deformation(child, cost)]:
            return Part(grammar.filters[child], anchor.x, anchor.y, cost)
    return Part(grammar.filters[anchor.symbol], anchor.x, anchor.y, PINNED)
