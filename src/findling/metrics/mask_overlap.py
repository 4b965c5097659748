"""The overlaps of detected and true masks, as COCO's segmentation task measures them."""

from collections.abc import Iterable, Sequence

import numpy as np

from findling.arrays import Doubles, Flags, Ints
from findling.core.masks import MaskPatch
from findling.data.dataset import Sample
from findling.data.masks.mask import Polygons
from findling.metrics.matching import Pairs

_SUBPIXELS = 5  # COCO traces a polygon on a grid that is so many times finer than the picture.


def true_mask(sample: Sample, index: int) -> MaskPatch:
    """An object's pixels by COCO's rule. A crowd or difficult object with no mask fills its box."""
    mask = sample.masks[index] if sample.masks else None
    if mask is None:
        mask = Polygons((sample.boxes[index, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(4, 2),))
    if not isinstance(mask, Polygons):
        return mask.patch(sample.width, sample.height)
    rings = [_crossings(ring, sample.width, sample.height) for ring in mask.rings]
    if not (every := np.concatenate(rings)).size:
        return MaskPatch(slice(0, 0), slice(0, 0), np.zeros((0, 0), np.bool_))
    (top, left), (bottom, right) = every.min(axis=0), every.max(axis=0) + 1
    inside = np.zeros((bottom - top, right - left), np.bool_)
    for crossings in rings:
        swaps = np.zeros_like(inside)
        np.logical_xor.at(swaps, tuple((crossings - (top, left)).T), True)
        inside |= np.logical_xor.accumulate(swaps, axis=0)
    return MaskPatch(slice(top, bottom - 1), slice(left, right), inside[:-1])


def overlapping_masks(
    found: Iterable[MaskPatch], truths: Sequence[MaskPatch], crowd: Flags, threshold: float
) -> Pairs:
    """The pairs whose IoU reaches `threshold`. For a crowd it is the fraction that lies inside."""
    extents = [(t.rows.start, t.rows.stop, t.cols.start, t.cols.stop) for t in truths]
    top, bottom, left, right = np.array(extents, np.int64).reshape(-1, 4).T.copy()
    areas = [np.count_nonzero(truth.foreground) for truth in truths]
    pairs = []
    for row, patch in enumerate(found):
        rows, cols, area = patch.rows, patch.cols, np.count_nonzero(patch.foreground)
        near = (top < rows.stop) & (rows.start < bottom) & (left < cols.stop) & (cols.start < right)
        for at in np.flatnonzero(near).tolist():
            shared = np.count_nonzero(_within(patch, truths[at]) & _within(truths[at], patch))
            whole = area if crowd[at] else area + areas[at] - shared
            if shared and shared / whole >= threshold:
                pairs.append((row, at, shared / whole))
    detections, objects, qualities = np.array(pairs, np.float64).reshape(-1, 3).T
    return Pairs(detections.astype(np.intp), objects.astype(np.intp), qualities)


def _within(patch: MaskPatch, other: MaskPatch) -> Flags:
    """The part of a patch that lies in the rows and columns of another."""
    rows, cols = (
        slice(max(theirs.start - own.start, 0), theirs.stop - own.start)
        for own, theirs in zip(patch[:2], other[:2], strict=True)
    )
    return patch.foreground[rows, cols]


def _crossings(ring: Doubles, width: int, height: int) -> Ints:
    """The (row, column) of each place where a pixel column passes into or out of a ring.

    COCO's rounding moves a few pixels of the rim, which changes the IoU of a small object.
    """
    reach = 2 * max(width, height)  # A stray corner must not make the trace vast.
    corners = np.trunc(_SUBPIXELS * ring.clip(-reach, reach) + 0.5)
    starts, ends = corners, np.roll(corners, -1, axis=0)
    spans, edges = ends - starts, np.arange(len(ring))
    longer = np.abs(spans).argmax(axis=1)
    lengths, backwards = np.abs(spans[edges, longer]), spans[edges, longer] < 0
    origins = np.where(backwards[:, None], ends, starts)  # Each edge is rounded from its low end.
    slopes = np.where(backwards[:, None], -spans, spans) / np.maximum(lengths, 1)[:, None]
    edge = np.repeat(edges, lengths.astype(np.intp) + 1)
    steps = np.arange(len(edge)) - np.searchsorted(edge, edge)
    steps = np.where(backwards[edge], lengths[edge] - steps, steps)
    exact = origins[edge] + slopes[edge] * steps[:, None]
    trace = np.where(longer[edge, None] == (0, 1), exact, np.trunc(exact + 0.5))
    before = np.minimum(trace[:-1], trace[1:])[np.diff(trace[:, 0]) != 0]
    cols, rows = ((before + 0.5) / _SUBPIXELS - 0.5).T
    at_centre = (cols == np.floor(cols)) & (cols >= 0) & (cols < width)
    places: Ints = np.column_stack([np.ceil(rows.clip(0, height)), cols]).astype(np.intp)[at_centre]
    return places
