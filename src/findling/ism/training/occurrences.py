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

_MAX_WEIGHTED, _MAX_UNIFORM = 24, 64  # Occurrences of an entry.
_BACKGROUND_WEIGHT = 8.0  # Against the objects', in an entry's probability of lying on one.
_PSEUDO_COUNT = 1.0  # So many matches of every entry are taken to be on the background.


@dataclass(frozen=True, eq=False)
class CodebookMatches:
    """Every match between an entry and a part of an object. See `Occurrences` for the rest."""

    entries: Ints
    activations: Floats
    offsets: Floats
    mask_ids: Ints
    folds: Ints
    masks: Bytes
    entry_count: int

    @classmethod
    def of(cls, exemplars: Sequence[Exemplar], codebook: Codebook) -> Self:
        points = np.vstack([exemplar.points for exemplar in exemplars])
        matches = codebook.match(points, np.vstack([each.descriptors for each in exemplars]))
        objects = np.repeat(np.arange(len(exemplars)), [len(each.points) for each in exemplars])
        boxes, scales = np.array([e.crop.boxes[0] for e in exemplars])[objects], points[:, 2:]
        width, height = np.log2(geometry.sizes(boxes) / scales).T
        centres = (geometry.centres(boxes) - points[:, :2]) / scales
        offsets = np.column_stack([centres, (width + height) / 2, width - height])
        masks, mask_ids = np.unique([e.mask for e in exemplars], axis=0, return_inverse=True)
        rows, cols = np.nonzero(matches.activations)
        return cls(
            matches.entries[rows, cols],
            matches.activations[rows, cols],
            offsets[rows].astype(np.float32),
            mask_ids[objects[rows]].astype(np.int32),
            np.array([exemplar.fold for exemplar in exemplars])[objects[rows]],
            masks,
            len(codebook),
        )

    def outside(self, fold: int | None) -> Ints:
        """The rows of the other folds, or all if there are none."""
        others: Flags = self.folds != fold
        return np.flatnonzero(others | ~others.any())

    def uniform(self, rows: Ints) -> Occurrences:
        """Occurrences among which each entry splits its vote evenly, as in the paper.

        A sample of them stands for those of a very common entry.
        """
        rows = rows[_best_of_each(self.entries[rows], np.ones(len(rows)), _MAX_UNIFORM)]
        entries = self.entries[rows]
        return self._table(entries, self.offsets[rows], 1 / np.bincount(entries)[entries], rows)

    def weighted(self, rows: Ints, background: Doubles, bandwidth: Bandwidth) -> Occurrences:
        """Occurrences whose votes weigh the probability of an object at that offset.

        `background` is each entry's fraction of the parts that lie on no object. Matches that
        vote alike become one, and an entry keeps only its best.
        """
        entries, offsets = self.entries[rows], self.offsets[rows]
        activations = self.activations[rows]
        radius, depth = bandwidth
        xy = offsets[:, :2] / np.exp2(offsets[:, 2:3]) / radius
        cells = np.rint([*xy.T, offsets[:, 2] / depth]).clip(-128, 127).astype(np.int64) + 128
        keys = np.ravel_multi_index((entries, *cells), (self.entry_count, 256, 256, 256))
        _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
        counts = np.bincount(groups, activations).astype(float)
        means = np.column_stack([np.bincount(groups, activations * o) / counts for o in offsets.T])
        on_objects = np.bincount(entries, activations, self.entry_count)
        anywhere = on_objects + _BACKGROUND_WEIGHT * activations.sum() * background + _PSEUDO_COUNT
        kept = _best_of_each(entries[firsts], counts, _MAX_WEIGHTED)
        entries = entries[firsts[kept]]
        weights = counts[kept] / anywhere[entries]
        return self._table(entries, means[kept], weights, rows[firsts[kept]])

    def _table(self, entries: Ints, offsets: Reals, weights: Doubles, rows: Ints) -> Occurrences:
        return Occurrences(
            np.searchsorted(entries, np.arange(self.entry_count + 1)),
            offsets.astype(np.float32),
            weights.astype(np.float32),
            self.mask_ids[rows],
            self.masks,
        )


def _best_of_each(entries: Ints, priority: Reals, limit: int) -> Ints:
    """The rows that each entry keeps, in the order of the entries. Chance breaks ties."""
    order = np.lexsort([np.random.default_rng(0).random(len(priority)), -priority, entries])
    ranks = np.arange(len(order)) - np.searchsorted(entries[order], entries[order])
    return order[ranks < limit]
