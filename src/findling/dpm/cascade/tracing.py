"""Scoring chosen places of star models, with rough filters or with the exact ones."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from findling.arrays import Floats, Ints
from findling.dpm.cascade.gates import Gate
from findling.dpm.cascade.lens import Lens
from findling.dpm.cascade.stages import Program, run_stages
from findling.dpm.dynamic import ABSENT
from findling.dpm.network import Network
from findling.dpm.parsing import LEVEL
from findling.runtime.kernels.simd import aligned


class Trace(NamedTuple):
    """What became of some places. Nothing here holds a bias.

    Attributes:
        totals: minus infinity for places that were dropped, whose other rows mean nothing.
        terms: (N, filters) what each filter adds, less the cost of its move.
        leaves: (N, filters, 6) as `parse` gives them; empty if the filters were rough.
    """

    totals: Floats
    terms: Floats
    leaves: Ints


class Tracer:
    """A lens makes the filters rough. With a gate for each component, places may be dropped."""

    def __init__(
        self, network: Network, lens: Lens | None = None, gates: Sequence[Gate] = ()
    ) -> None:
        self._network = network
        orders = np.tile(np.arange(network.most_leaves), (len(network.windows), 1))
        stages = np.zeros((len(orders), network.most_leaves + 1, 3), np.float32)
        for node, gate in zip(np.concatenate(network.components), gates, strict=False):
            orders[node, : len(gate.order)] = gate.order
            stages[node, : len(gate.stages)] = gate.stages
        filters = [own @ lens.for_filters if lens else own for own in network.filters]
        sizes = np.array([own.size for own in filters])
        weights = np.concatenate(filters, axis=None, out=aligned(int(sizes.sum())))
        table = np.column_stack([sizes.cumsum() - sizes, [own.shape[:2] for own in filters]])
        constants = np.array([own[..., -1].sum() for own in filters])
        self._program = Program(weights, table, constants, orders, stages)

    def trace(
        self,
        levels: Sequence[Floats],
        places: Ints,
        rough: Sequence[Floats] = (),
        hopes: tuple[Floats, Floats] | None = None,
    ) -> Trace:
        """For (N, 4) places of a chain, in the order of their octaves.

        Rough filters need the `rough` levels. `hopes` has the places' responses to their sketches,
        and the bars for their hopes.
        """
        count, most, tables = len(places), self._network.most_leaves, self._network.tables
        sketched, bars = hopes or (np.zeros(count, np.float32), np.full(count, -np.inf, np.float32))
        totals, terms = np.empty(count, np.float32), np.empty((count, most), np.float32)
        leaves = np.full((0 if rough else count, most, 6), ABSENT, np.int32)
        cells = rough or levels
        top = tables.pad_rows + 1 - (cells[0].shape[0] - levels[0].shape[0]) // 2
        left = tables.pad_cols + 1 - (cells[0].shape[1] - levels[0].shape[1]) // 2
        starts = np.searchsorted(places[:, LEVEL], np.arange(len(levels) + 1)).tolist()
        for octave, (start, stop) in enumerate(pairwise(starts)):
            if start < stop:
                own, coarse, fine = slice(start, stop), cells[octave], cells[octave - 1]
                rows = places[own], sketched[own], bars[own], terms[own], leaves[own]
                totals[own] = run_stages(self._program, tables, coarse, fine, (top, left), *rows)
        return Trace(totals, terms, leaves)
