"""Grammars laid out as the tables that the kernels walk."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from findling.arrays import Flags, Floats, Ints
from findling.dpm.grammar import Anchor, Bias, Deformation, Grammar, Rule

FILTER, SUM, BEST = range(3)
_NO_COST = (0.0, 0.0, 0.0, 0.0)


class Tables(NamedTuple):
    """Nodes, each after those that it reads, and the links by which it reads them.

    Attributes:
        nodes: (nodes, 3) kind, first link and end link.
        links: (links, 5) child node, x, y, octaves, and 1 where the child may move.
        costs: (links, 4) of moving.
    """

    nodes: Ints
    links: Ints
    costs: Floats
    pad_rows: int
    pad_cols: int


class GrammarGraph:
    """Several grammars as one graph of filters, sums and choices.

    Equal filters become one node. A symbol that only deforms another becomes part of the links to
    it, so that its distance transform is taken only where its parent reads it.

    Attributes:
        filters: the weights of the first nodes.
        components, starts: for each grammar, the nodes of its start rules and of their best.
        windows: (nodes, 4) left, top, columns and rows of a filter or a component.
        max_leaves: the most filters that one object uses.
    """

    def __init__(self, grammars: Sequence[Grammar]) -> None:
        self._nodes: list[tuple[int, int, int]] = []
        self._links: list[tuple[int, ...]] = []
        self._costs: list[tuple[float, ...]] = []
        self._biases: list[Bias] = []
        self._leaves: list[int] = []
        distinct = {_filter_key(f): f for grammar in grammars for f in grammar.filters}
        self.filters = list(distinct.values())
        self._filter_nodes = {key: self._add(FILTER) for key in distinct}
        self._symbol_nodes: dict[tuple[Grammar, int], int] = {}
        self.components = [[self._rule(g, rule) for rule in g.components] for g in grammars]
        self.starts = [self._best(nodes) for nodes in self.components]
        self.max_leaves = max(self._leaves)

        self.windows = np.zeros((len(self._nodes), 4), np.float32)
        self.windows[: len(self.filters), 2:] = [f.shape[1::-1] for f in self.filters]
        for grammar, nodes in zip(grammars, self.components, strict=True):
            self.windows[nodes] = [rule.window for rule in grammar.components]
        self.tables = Tables(
            np.array(self._nodes, np.int64),
            np.array(self._links, np.int64),
            np.array(self._costs, np.float32),
            max(grammar.padding[0] for grammar in grammars),
            max(grammar.padding[1] for grammar in grammars),
        )

    def biases(self, levels: Sequence[int]) -> Floats:
        """(levels, nodes) the bias of each node at each level."""
        rows = [[bias[min(level, len(bias) - 1)] for bias in self._biases] for level in levels]
        return np.array(rows, np.float32)

    def grammar_indices(self, components: Ints) -> Ints:
        """The index of the grammar that each of these nodes is a component of."""
        return np.searchsorted([nodes[-1] for nodes in self.components], components)

    def needed(self, biases: Floats, goals: Sequence[int]) -> Flags:
        """(octaves, nodes) the maps of a chain that lead to a finite score of a goal."""
        possible = biases > -np.inf
        for node, (kind, first, end) in enumerate(self._nodes):
            if kind != FILTER:
                children = np.zeros((end - first, len(biases)), bool)
                for row, (child, _, _, octaves, _) in enumerate(self._links[first:end]):
                    children[row, octaves:] = possible[: max(len(biases) - octaves, 0), child]
                possible[:, node] &= children.all(axis=0) if kind == SUM else children.any(axis=0)
        needed = np.zeros_like(possible)
        needed[:, goals] = True
        for node, (_, first, end) in reversed(list(enumerate(self._nodes))):
            needed[:, node] &= possible[:, node]
            for child, _, _, octaves, _ in self._links[first:end]:
                needed[: max(len(biases) - octaves, 0), child] |= needed[octaves:, node]
        return needed

    def _symbol(self, grammar: Grammar, symbol: int) -> int:
        if symbol < len(grammar.filters):
            return self._filter_nodes[_filter_key(grammar.filters[symbol])]
        if (grammar, symbol) not in self._symbol_nodes:
            rules = [self._rule(grammar, rule) for rule in grammar.rules_of(symbol)]
            self._symbol_nodes[grammar, symbol] = self._best(rules)
        return self._symbol_nodes[grammar, symbol]

    def _rule(self, grammar: Grammar, rule: Rule) -> int:
        if isinstance(rule, Deformation):
            return self._add(SUM, [(Anchor(self._symbol(grammar, rule.child)), rule)], rule.bias)
        links: list[tuple[Anchor, Deformation | None]] = []
        for anchor in rule.children:
            match grammar.rules_of(anchor.symbol):
                case [Deformation() as move] if not any(move.bias):
                    links.append((anchor._replace(symbol=self._symbol(grammar, move.child)), move))
                case _:
                    node = self._symbol(grammar, anchor.symbol)
                    links.append((anchor._replace(symbol=node), None))
        return self._add(SUM, links, rule.bias)

    def _best(self, nodes: list[int]) -> int:
        return self._add(BEST, [(Anchor(n), None) for n in nodes]) if len(nodes) > 1 else nodes[0]

    def _add(
        self,
        kind: int,
        links: Sequence[tuple[Anchor, Deformation | None]] = (),
        bias: Bias = (0.0,),
    ) -> int:
        self._nodes.append((kind, len(self._links), len(self._links) + len(links)))
        self._links += [(*anchor, move is not None) for anchor, move in links]
        self._costs += [move.cost if move else _NO_COST for _, move in links]
        self._biases.append(bias)
        leaves = [self._leaves[anchor.symbol] for anchor, _ in links]
        self._leaves.append(sum(leaves) if kind == SUM else max(leaves, default=1))
        return len(self._nodes) - 1


def _filter_key(weights: Floats) -> tuple[int, bytes]:
    return len(weights), weights.tobytes()
