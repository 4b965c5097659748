"""Duplicates and near-duplicates: copies, mirror images and neighbouring video frames.

Two pictures are near-duplicates if both their thumbnails and the layouts of their boxes correlate.
Pixels alone would join all the pictures of a fixed camera.
"""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple, Self

import numpy as np
from PIL import Image

from findling.arrays import Doubles, Flags, Floats, Ints, Pixels, Reals
from findling.data.sample import Sample
from findling.errors import FindlingError
from findling.media.pictures import pillow
from findling.media.pictures.loading import as_raster
from findling.media.pictures.reader import PictureReader
from findling.media.pictures.thumbnail import SIDE, thumbnail
from findling.runtime.parallel.threads import parallel_map

_MIN_CORRELATIONS = (0.9, 0.6)  # Of the pixels, and of the boxes.
_DRAFT_SIZE = (4 * SIDE, 4 * SIDE)
_READ_AT_ONCE = 8
_COMPARED_AT_ONCE = 32


class ImageSignature(NamedTuple):
    """A hash of a picture's pixels, and unit vectors of its thumbnail and of its boxes' layout."""

    digest: bytes
    thumbnail: Floats
    layout: Floats

    @classmethod
    def of(cls, sample: Sample) -> Self:
        values = np.ascontiguousarray(as_raster(sample.path).values)
        digest = hashlib.sha256(values.data).digest() + str(values.shape).encode()
        maps = np.nan_to_num([thumbnail(values, Image.Resampling.BOX), _layout(sample)])
        return cls(digest, *_unit_vectors(maps).astype(np.float32))


def exact_duplicates(signatures: Sequence[ImageSignature]) -> list[list[int]]:
    """The groups of pictures whose pixels are the same."""
    groups: dict[bytes, list[int]] = {}
    for at, signature in enumerate(signatures):
        groups.setdefault(signature.digest, []).append(at)
    return [group for group in groups.values() if len(group) > 1]


def near_duplicates(
    queries: Sequence[ImageSignature], others: Sequence[ImageSignature]
) -> Iterator[Ints]:
    """For each query, the indices of its near-duplicates among the others."""
    thumbnails = np.array([other.thumbnail for other in others])
    layouts = np.array([other.layout for other in others])
    for start in range(0, len(queries), _COMPARED_AT_ONCE):
        batch = queries[start : start + _COMPARED_AT_ONCE]
        pixels = np.concatenate([_orientations(query.thumbnail) for query in batch]) @ thumbnails.T
        like_pixels = np.split(pixels > _MIN_CORRELATIONS[0], len(batch))
        for query, like in zip(batch, like_pixels, strict=True):
            candidates = np.flatnonzero(like.any(axis=0))
            boxes = _orientations(query.layout) @ layouts[candidates].T
            yield candidates[(like[:, candidates] & (boxes > _MIN_CORRELATIONS[1])).any(axis=0)]


def duplicate_groups(samples: Sequence[Sample]) -> Ints:
    """A number for each picture, shared by all that a chain of duplicates links."""
    signatures = list(parallel_map(ImageSignature.of, samples))
    groups = np.arange(len(samples))
    exact = map(np.array, exact_duplicates(signatures))
    for linked in chain(exact, near_duplicates(signatures, signatures)):
        if len(joined := np.unique(groups[linked])) > 1:
            groups[np.isin(groups, joined)] = joined[0]
    return groups


class NearDuplicates:
    """Finds the near-duplicates of one picture at a time, decoding about `max_decoded` at most.

    Of more pictures than that, it decodes only the likeliest matches of those it is asked about.
    Once it may decode no more, a like layout is enough to make a near-duplicate.

    Attributes:
        readable: false for the pictures that could not be decoded. Those are like none.
    """

    def __init__(
        self, samples: Iterable[Sample], read: PictureReader, max_decoded: float = math.inf
    ) -> None:
        self._samples, self._read, self._max_decoded = tuple(samples), read, max_decoded
        self._layouts = _unit_vectors(np.array([_layout(sample) for sample in self._samples]))
        self._thumbnails = np.zeros_like(self._layouts)
        self._decoded = np.zeros(len(self._samples), bool)
        self.readable: Flags = np.ones(len(self._samples), bool)
        if len(self._samples) <= max_decoded:
            self._decode(np.arange(len(self._samples)))

    def of(self, index: int) -> Ints:
        """The picture and those that are like it, rotated or mirrored in any way."""
        correlations = self._layouts @ _orientations(self._layouts[index]).T
        like_layouts = correlations > _MIN_CORRELATIONS[1]
        candidates = _likeliest_first(np.flatnonzero(like_layouts.any(axis=1)), correlations, index)

        def duplicates_among(others: Ints) -> Ints:
            pixels = self._thumbnails[others] @ _orientations(self._thumbnails[index]).T
            return others[((pixels > _MIN_CORRELATIONS[0]) & like_layouts[others]).any(axis=1)]

        unseen = candidates[~self._decoded[candidates]]
        while len(unseen) and self._decoded.sum() < self._max_decoded:
            batch, unseen = np.split(unseen, [_READ_AT_ONCE])
            self._decode(np.union1d(batch, [index]))
            if not len(duplicates_among(batch[batch != index])):
                unseen = unseen[:0]
        if not self._decoded[index]:
            return np.sort(candidates)
        duplicates: Ints = np.union1d(duplicates_among(candidates), np.append(unseen, index))
        return duplicates

    def _decode(self, indices: Ints) -> None:
        indices = indices[~self._decoded[indices]]
        found = parallel_map(lambda index: _thumbnail(self._samples[index], self._read), indices)
        thumbnails = np.reshape(list(found), (-1, SIDE, SIDE))
        self._thumbnails[indices], self._decoded[indices] = _unit_vectors(thumbnails), True
        self.readable[indices] = ~np.isnan(thumbnails[:, 0, 0])


def _likeliest_first(candidates: Ints, correlations: Doubles, index: int) -> Ints:
    """Copies have the best-fitting layouts, and the frames of a video are next in the data."""
    keys = -correlations[candidates].max(axis=1), np.abs(candidates - index)
    ranks: Ints = np.minimum(*(key.argsort(kind="stable").argsort() for key in keys))
    return candidates[ranks.argsort(kind="stable")]


def _unit_vectors(maps: Doubles) -> Doubles:
    """Unit vectors whose products are correlations. Flat maps correlate with each other alone."""
    cells = maps.reshape(-1, SIDE * SIDE)
    cells = np.pad(
        cells - cells.mean(axis=1, keepdims=True), ((0, 0), (0, 1)), constant_values=1e-9
    )
    vectors: Doubles = cells / np.linalg.norm(cells, axis=1, keepdims=True)
    return vectors


def _orientations(vector: Reals) -> Reals:
    """The unit vectors of a map's eight rotations and mirror images."""
    own = vector[:-1].reshape(SIDE, SIDE)
    maps = [np.rot90(side, turns) for side in (own, own[:, ::-1]) for turns in range(4)]
    return np.column_stack([np.reshape(maps, (8, -1)), vector[-1:].repeat(8)])


def _thumbnail(sample: Sample, read: PictureReader) -> Doubles:
    try:
        pixels = _draft_pixels(sample, read)
    except (FindlingError, OSError):  # The method reports it, when it meets it.
        return np.full((SIDE, SIDE), np.nan)
    return thumbnail(pixels, Image.Resampling.BOX).astype(np.float64)


def _draft_pixels(sample: Sample, read: PictureReader) -> Pixels:
    if sample.path.suffix.lower() not in (".jpg", ".jpeg"):
        return read(sample.path)
    with pillow.opened(sample.path) as image:
        image.draft(None, _DRAFT_SIZE)  # A JPEG decodes far faster at an eighth of its size.
        return read(image)


def _layout(sample: Sample) -> Doubles:
    """How much of each cell the boxes cover."""
    boxes = sample.boxes[~sample.crowd] / np.tile((sample.width, sample.height), 2) * SIDE
    left, top, right, bottom = (boxes.T[..., None] - np.arange(SIDE)).clip(0, 1)
    covered: Doubles = (bottom - top).T @ (right - left)
    return covered
