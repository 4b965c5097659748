"""Gates by least squares: how well each stage foretells the margin, on any pictures at all."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from findling.arrays import Doubles, Floats, Ints
from findling.dpm.cascade.gates import Gate, links_of
from findling.dpm.cascade.lens import Lens, roughen
from findling.dpm.cascade.sketches import ingredients
from findling.dpm.cascade.tracing import Tracer
from findling.dpm.grammar import Grammar
from findling.dpm.network import Network
from findling.dpm.parsing import LEVEL, NODE, X, Y
from findling.features.hog import CHANNELS, OUTSIDE

# Standard errors that a hope allows, for each deviation of the margin above its average.
_SURPRISE = 0.8
_MIN_SLOPE = 0.25
_TINY = 1e-6


class Evidence(NamedTuple):
    """On some places of one component.

    Attributes:
        responses: (N, 5) to its ingredients.
        terms: (N, filters) of its rough filters.
        totals: of its exact filters.
    """

    responses: Floats
    terms: Floats
    totals: Floats


class Witness:
    """Gathers evidence on the components of one grammar."""

    def __init__(self, grammar: Grammar, lens: Lens) -> None:
        self._network = network = Network([grammar])
        self._rough, self._exact = Tracer(network, lens), Tracer(network)
        self._lens, self._padding = lens, grammar.padding
        self._border = np.add(grammar.padding, 1)
        self.ingredients = {node: ingredients(network, node) for node in network.components[0]}

    def anywhere(self, levels: Sequence[Floats], count: int, random: np.random.Generator) -> Ints:
        """`count` places of each component, with their centres on the second level of a chain."""
        groups, shape = [], np.array(levels[1].shape[:2])
        for node, filters in self.ingredients.items():
            root = np.array(filters.shape[1:3])
            corners = random.integers(shape + 1, size=(count, 2)) + self._border - root // 2
            corners = corners.clip(0, shape + 2 * self._border - root)
            groups.append(np.column_stack([np.tile((node, 1), (count, 1)), corners]))
        return np.concatenate(groups, dtype=np.int32)

    def observe(self, levels: Sequence[Floats], places: Ints) -> list[Evidence]:
        """For each component. Impossible places are left out."""
        places = places[np.argsort(places[:, LEVEL], kind="stable")]
        terms = self._rough.trace(levels, places, roughen(levels, self._lens, self._padding)).terms
        totals = self._exact.trace(levels, places).totals
        padded = {octave: self._padded(levels[octave]) for octave in np.unique(places[:, LEVEL])}
        evidence = []
        for node, filters in self.ingredients.items():
            rows = np.flatnonzero((places[:, NODE] == node) & (totals > -np.inf))
            responses = np.empty((len(rows), len(filters)), np.float32)
            for octave, level in padded.items():
                here = places[rows, LEVEL] == octave
                y, x = places[rows[here], Y : X + 1].T
                windows = sliding_window_view(level, filters.shape[1:])[y, x, 0]
                responses[here] = np.tensordot(windows, filters, ((1, 2, 3), (1, 2, 3)))
            own = links_of(self._network, node)
            evidence.append(Evidence(responses, terms[rows, : own.stop - own.start], totals[rows]))
        return evidence

    def _padded(self, level: Floats) -> Floats:
        marker = np.arange(CHANNELS) == OUTSIDE
        border = [*zip(self._border, self._border, strict=True), (0, 0)]
        padded: Floats = np.pad(level - marker, border) + marker
        return padded


def pooled(observations: Iterable[Sequence[Evidence]]) -> list[Evidence]:
    """One body of evidence for each component, from many calls of `observe`."""
    return [
        Evidence(*map(np.concatenate, zip(*own, strict=True)))
        for own in zip(*observations, strict=True)
    ]


@dataclass(frozen=True, eq=False)
class Forecast:
    """A component's hopes before any caution.

    Attributes:
        blend: the weights of the ingredients in the sketch.
        errors: what one standard error adds to each stage's hope.
    """

    blend: Doubles
    order: Ints
    stages: Doubles
    errors: Doubles

    @classmethod
    def fit(cls, evidence: Evidence) -> "Forecast":
        terms, margins = evidence.terms.astype(float), evidence.totals.astype(float)
        blend = _regress(margins, *evidence.responses.T)[0][:-1]
        sketched, total = evidence.responses @ blend, terms[:, 0]
        (_, constant), error = _regress(margins, sketched)
        order, fits = [0], [(np.array([1, 0, constant]), error)]
        while left := [part for part in range(terms.shape[1]) if part not in order]:
            fits.append(_regress(margins, sketched, total))
            # Next comes the part that tells the most.
            order.append(
                min(left, key=lambda p: _regress(margins, sketched, total + terms[:, p])[1])
            )
            total = total + terms[:, order[-1]]
        fits.append(_regress(margins, sketched, total))
        stages, errors = map(np.array, zip(*fits, strict=True))
        # Objects are not lucky background: the higher one scores, the more of that was unforeseen.
        # So hopes are stretched about the average margin.
        slopes = np.maximum(1 - _SURPRISE * errors / max(margins.std(), _TINY), _MIN_SLOPE)
        stages /= slopes[:, None]
        stages[:, 2] += margins.mean() * (1 - 1 / slopes)
        gain = stages[0, 0]
        stages[:, 0] /= gain
        return cls(blend * gain, np.array(order), stages, np.maximum(errors / slopes, _TINY))

    def hopes(self, evidence: Evidence) -> Doubles:
        """(N, stages), before any caution."""
        so_far = np.pad(evidence.terms[:, self.order], [(0, 0), (1, 0)]).cumsum(axis=1)
        by_sketch, by_sum, constants = self.stages.T
        sketched = evidence.responses @ self.blend
        hopes: Doubles = np.outer(sketched, by_sketch) + so_far * by_sum + constants
        return hopes

    def gate(self, filters: Floats, caution: float) -> Gate:
        """`caution` is how many standard errors are added to the hopes."""
        stages = self.stages + np.outer(caution * self.errors, (0, 0, 1))
        sketch = np.tensordot(self.blend, filters, 1)
        return Gate(sketch.astype(np.float32), self.order, stages.astype(np.float32))


def _regress(wanted: Doubles, *columns: Doubles) -> tuple[Doubles, float]:
    """The weights of the columns and of 1, and the standard error."""
    inputs = np.column_stack([*columns, np.ones(len(wanted))])
    weights = np.linalg.lstsq(inputs.T @ inputs, wanted @ inputs)[0]
    return weights, float(np.std(wanted - inputs @ weights))
