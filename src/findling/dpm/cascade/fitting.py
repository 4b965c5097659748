"""Fitting pruning thresholds by least squares: how well each stage predicts the final margin."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from findling.arrays import Doubles, Floats, Ints
from findling.dpm.cascade.projection import PcaProjection, project
from findling.dpm.cascade.stages import SparseScorer
from findling.dpm.cascade.thresholds import PruningThresholds, links_of
from findling.dpm.grammar import REACH, Grammar
from findling.dpm.graph import GrammarGraph
from findling.dpm.parsing import LEVEL, NODE, X, Y
from findling.features.hog import CHANNELS, OUTSIDE

# Standard errors that a bound allows, for each deviation of the margin above its average.
_ERROR_GROWTH = 0.8
_MIN_SLOPE = 0.25
_EPSILON = 1e-6
_LOCATIONS = 600  # That are sampled for each component in a chain.

_TYPICAL_COST = 0.16  # A typical deformation cost, relative to the norm of the part's filter.


class ScoreSamples(NamedTuple):
    """The scores of one component at some locations.

    Attributes:
        responses: (N, 5) to the basis of its prefilter.
        terms: (N, filters) what each PCA filter adds.
        totals: the sum of its exact filters.
    """

    responses: Floats
    terms: Floats
    totals: Floats


class ScoreSampler:
    """Samples the scores of one grammar's components, from which their bounds are fitted."""

    def __init__(self, grammar: Grammar, pca: PcaProjection) -> None:
        self._graph = graph = GrammarGraph([grammar])
        self._pca, self._exact = SparseScorer(graph, pca), SparseScorer(graph)
        self._projection, self._padding = pca, grammar.padding
        self._border = np.add(grammar.padding, 1)
        self.bases = {node: prefilter_basis(graph, node) for node in graph.components[0]}

    def random_locations(self, levels: Sequence[Floats], random: np.random.Generator) -> Ints:
        """Random locations of each component, with their centres on the second level of a chain."""
        groups, shape = [], np.array(levels[1].shape[:2])
        for node, filters in self.bases.items():
            root = np.array(filters.shape[1:3])
            corners = random.integers(shape + 1, size=(_LOCATIONS, 2)) + self._border - root // 2
            corners = corners.clip(0, shape + 2 * self._border - root)
            groups.append(np.column_stack([np.tile((node, 1), (_LOCATIONS, 1)), corners]))
        return np.concatenate(groups, dtype=np.int32)

    def sample(self, levels: Sequence[Floats], locations: Ints) -> list[ScoreSamples]:
        """The scores of each component at these locations, less the impossible ones."""
        locations = locations[np.argsort(locations[:, LEVEL], kind="stable")]
        projected = project(levels, self._projection, self._padding)
        terms = self._pca.score(levels, locations, projected).terms
        totals = self._exact.score(levels, locations).totals
        padded = {octave: self._padded(levels[octave]) for octave in np.unique(locations[:, LEVEL])}
        samples = []
        for node, filters in self.bases.items():
            rows = np.flatnonzero((locations[:, NODE] == node) & (totals > -np.inf))
            responses = np.empty((len(rows), len(filters)), np.float32)
            for octave, level in padded.items():
                here = locations[rows, LEVEL] == octave
                y, x = locations[rows[here], Y : X + 1].T
                windows = sliding_window_view(level, filters.shape[1:])[y, x, 0]
                responses[here] = np.tensordot(windows, filters, ((1, 2, 3), (1, 2, 3)))
            count = len(self._graph.tables.links[links_of(self._graph, node)])
            samples.append(ScoreSamples(responses, terms[rows, :count], totals[rows]))
        return samples

    def _padded(self, level: Floats) -> Floats:
        marker = np.arange(CHANNELS) == OUTSIDE
        border = [*zip(self._border, self._border, strict=True), (0, 0)]
        padded: Floats = np.pad(level - marker, border) + marker
        return padded


def join_samples(observations: Iterable[Sequence[ScoreSamples]]) -> list[ScoreSamples]:
    """The samples of each component, joined from many calls of `sample`."""
    return [
        ScoreSamples(*map(np.concatenate, zip(*own, strict=True)))
        for own in zip(*observations, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class BoundRegression:
    """A component's linear bounds on the final margin, before any slack is added.

    Attributes:
        mix: the weights of the basis filters in the prefilter.
        errors: what one standard error adds to each stage's bound.
    """

    mix: Doubles
    order: Ints
    stages: Doubles
    errors: Doubles

    @classmethod
    def fit(cls, samples: ScoreSamples) -> Self:
        terms, margins = samples.terms.astype(float), samples.totals.astype(float)
        mix = _regress(margins, *samples.responses.T)[0][:-1]
        prefiltered, total = samples.responses @ mix, terms[:, 0]
        (_, constant), error = _regress(margins, prefiltered)
        order, fits = [0], [(np.array([1, 0, constant]), error)]
        while remaining := [part for part in range(terms.shape[1]) if part not in order]:
            fits.append(_regress(margins, prefiltered, total))
            # Next comes the part that lowers the error most.
            order.append(
                min(remaining, key=lambda p: _regress(margins, prefiltered, total + terms[:, p])[1])
            )
            total = total + terms[:, order[-1]]
        fits.append(_regress(margins, prefiltered, total))
        stages, errors = map(np.array, zip(*fits, strict=True))
        # Regression on background underestimates objects, and the more so the higher they score.
        # So bounds are stretched about the average margin.
        slopes = np.maximum(1 - _ERROR_GROWTH * errors / max(margins.std(), _EPSILON), _MIN_SLOPE)
        stages /= slopes[:, None]
        stages[:, 2] += margins.mean() * (1 - 1 / slopes)
        gain = stages[0, 0]
        stages[:, 0] /= gain
        return cls(mix * gain, np.array(order), stages, np.maximum(errors / slopes, _EPSILON))

    def bounds(self, samples: ScoreSamples) -> Doubles:
        """(N, stages) the bounds at the sampled locations, before any slack."""
        partial_sums = np.pad(samples.terms[:, self.order], [(0, 0), (1, 0)]).cumsum(axis=1)
        by_prefilter, by_sum, constants = self.stages.T
        prefiltered = samples.responses @ self.mix
        bounds: Doubles = np.outer(prefiltered, by_prefilter) + partial_sums * by_sum + constants
        return bounds

    def thresholds(self, filters: Floats, slack: float) -> PruningThresholds:
        """The pruning thresholds, with `slack` standard errors added to every bound."""
        stages = self.stages + np.outer(slack * self.errors, (0, 0, 1))
        prefilter = np.tensordot(self.mix, filters, 1).astype(np.float32)
        return PruningThresholds(prefilter, self.order, stages.astype(np.float32))


def _regress(targets: Doubles, *columns: Doubles) -> tuple[Doubles, float]:
    """The weights of the columns and of 1, and the standard error."""
    inputs = np.column_stack([*columns, np.ones(len(targets))])
    weights = np.linalg.lstsq(inputs.T @ inputs, targets @ inputs)[0]
    return weights, float(np.std(targets - inputs @ weights))


def prefilter_basis(graph: GrammarGraph, node: int) -> Floats:
    """(5, rows, cols, 32) the basis of a prefilter: the root, and the parts folded onto its cells.

    A part that may move gains from any texture, in proportion to its weights' norms, so those norms
    are folded too. Both are split into the weights of the picture and those of the padding.
    """
    span = links_of(graph, node)
    links, costs = graph.tables.links[span], graph.tables.costs[span]
    root = graph.filters[links[0, 0]]
    folded, norms = np.zeros(root.shape), np.zeros((*root.shape[:2], 1))
    for (child, x, y, _, _), (dx2, _, dy2, _) in zip(links[1:], costs[1:], strict=True):
        part = graph.filters[child]
        typical = _TYPICAL_COST * max(float(np.linalg.norm(part)), 1e-6)
        down = _cell_probabilities(y, part.shape[0], dy2 / typical, root.shape[0])
        across = _cell_probabilities(x, part.shape[1], dx2 / typical, root.shape[1])
        for total, values in ((folded, part), (norms, np.linalg.norm(part, axis=2, keepdims=True))):
            total += across @ np.tensordot(down, values, 1)
    outside = np.arange(CHANNELS) == OUTSIDE
    halves = [values * mask for values in (folded, norms) for mask in (~outside, outside)]
    return np.array([root, *halves], np.float32)


def _cell_probabilities(anchor: int, length: int, stiffness: float, cells: int) -> Doubles:
    """(cells, length): how likely each of a part's cells is to lie on each of the root's."""
    moves = np.arange(-REACH, REACH + 1)
    prior = np.exp(-max(stiffness, 0) * moves**2)
    targets = ((anchor + np.arange(length)[:, None] + moves) // 2).clip(0, cells - 1)
    weights: Doubles = (targets == np.arange(cells)[:, None, None]) @ (prior / prior.sum())
    return weights
