"""Where the entries of the codebook lie on the objects of a class, and what their votes weigh."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from findling.arrays import Bytes, Doubles, Flags, Floats, Ints, Reals
from findling.core import boxes as geometry
from findling.ism.codebook import Codebook
from findling.ism.training.exemplars import Exemplar
from findling.ism.voting import Bandwidth, Occurrences

_MAX_AN_ENTRY, _MAX_EVEN = 24, 64
_BACKGROUND = 8.0  # Its weight against the objects', in an entry's chance of lying on one.
_DOUBT = 1.0  # So many sightings of every entry are taken to be on the background.


@dataclass(frozen=True, eq=False)
class Sightings:
    """Every match between an entry and a part of an object. See `Occurrences` for the rest."""

    entries: Ints
    activations: Floats
    offsets: Floats
    owners: Ints
    folds: Ints
    outlines: Bytes
    entry_count: int

    @classmethod
    def of(cls, exemplars: Sequence[Exemplar], codebook: Codebook) -> Self:
        points = np.vstack([exemplar.points for exemplar in exemplars])
        matches = codebook.match(points, np.vstack([each.descriptors for each in exemplars]))
        objects = np.repeat(np.arange(len(exemplars)), [len(each.points) for each in exemplars])
        boxes, scales = np.array([exemplar.box for exemplar in exemplars])[objects], points[:, 2:]
        width, height = np.log2(geometry.sizes(boxes) / scales).T
        centres = (geometry.centres(boxes) - points[:, :2]) / scales
        offsets = np.column_stack([centres, (width + height) / 2, width - height])
        masks = np.array([exemplar.outline for exemplar in exemplars])
        outlines, owners = np.unique(masks, axis=0, return_inverse=True)
        rows, cols = np.nonzero(matches.activations)
        return cls(
            matches.entries[rows, cols],
            matches.activations[rows, cols],
            offsets[rows].astype(np.float32),
            owners[objects[rows]].astype(np.int32),
            np.array([exemplar.fold for exemplar in exemplars])[objects[rows]],
            outlines,
            len(codebook),
        )

    def outside(self, fold: int | None) -> Ints:
        """The rows of the other folds, or all if there are none."""
        others: Flags = self.folds != fold
        return np.flatnonzero(others | ~others.any())

    def even(self, rows: Ints) -> Occurrences:
        """As in the paper: an entry splits its vote evenly among the places where it was seen.

        A sample of them stands for those of a very common entry.
        """
        rows = rows[_best_of_each(self.entries[rows], np.ones(len(rows)), _MAX_EVEN)]
        entries = self.entries[rows]
        return self._table(entries, self.offsets[rows], 1 / np.bincount(entries)[entries], rows)

    def weighed(self, rows: Ints, background: Doubles, bandwidth: Bandwidth) -> Occurrences:
        """A vote weighs the chance that its entry, wherever it is seen, has an object just there.

        `background` is each entry's share of the parts that lie on no object. Sightings that
        vote alike become one, and an entry keeps only its best.
        """
        entries, shares, offsets = self.entries[rows], self.activations[rows], self.offsets[rows]
        radius, depth = bandwidth
        places = offsets[:, :2] / np.exp2(offsets[:, 2:3]) / radius
        cells = np.rint([*places.T, offsets[:, 2] / depth]).clip(-128, 127).astype(np.int64) + 128
        keys = np.ravel_multi_index((entries, *cells), (self.entry_count, 256, 256, 256))
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.bincount(groups, shares).astype(float)
        means = np.column_stack([np.bincount(groups, shares * o) / counts for o in offsets.T])
        on_objects = np.bincount(entries, shares, self.entry_count)
        anywhere = on_objects + _BACKGROUND * shares.sum() * background + _DOUBT
        kept = _best_of_each(entries[firsts], counts, _MAX_AN_ENTRY)
        entries = entries[firsts[kept]]
        weights = counts[kept] / anywhere[entries]
        return self._table(entries, means[kept], weights, rows[firsts[kept]])

    def _table(self, entries: Ints, offsets: Reals, weights: Doubles, rows: Ints) -> Occurrences:
        return Occurrences(
            np.searchsorted(entries, np.arange(self.entry_count + 1)),
            offsets.astype(np.float32),
            weights.astype(np.float32),
            self.owners[rows],
            self.outlines,
        )


def _best_of_each(entries: Ints, worth: Reals, most: int) -> Ints:
    """The rows that each entry keeps, in the order of the entries. Chance breaks ties."""
    order = np.lexsort([np.random.default_rng(0).random(len(worth)), -worth, entries])
    ranks = np.arange(len(order)) - np.searchsorted(entries[order], entries[order])
    return order[ranks < most]
