"""Near-duplicates: copies, mirror images and neighbouring video frames.

Two pictures are alike if both their thumbnails and the layouts of their boxes correlate. Pixels
alone would join all the pictures of a fixed camera.
"""

import math

import numpy as np
from PIL import Image

from findling.arrays import Doubles, Flags, Ints, Pixels
from findling.data.dataset import Dataset, Sample
from findling.errors import FindlingError
from findling.media.pictures import pillow
from findling.media.pictures.reader import PictureReader
from findling.media.pictures.thumbnail import SIDE, thumbnail
from findling.runtime.parallel.threads import parallel_map

_MIN_CORRELATIONS = (0.9, 0.6)  # Of the pixels, and of the boxes.
_DRAFT_SIZE = (4 * SIDE, 4 * SIDE)
_READ_AT_ONCE = 8


class NearDuplicates:
    """Keeps a small signature of each picture, and decodes about `max_decoded` pictures at most.

    Of more pictures than that, it decodes only the likeliest twins of those that it is asked about.
    Once it may decode no more, a like layout is enough to make a twin.

    Attributes:
        readable: false for the pictures that could not be decoded. Those are like none.
    """

    def __init__(self, data: Dataset, read: PictureReader, max_decoded: float = math.inf) -> None:
        self._samples, self._read, self._max_decoded = data.samples, read, max_decoded
        self._layouts = _directions(np.array([_layout(sample) for sample in data]))
        self._thumbnails = np.zeros_like(self._layouts)
        self._decoded = np.zeros(len(data), bool)
        self.readable: Flags = np.ones(len(data), bool)
        if len(data) <= max_decoded:
            self._decode(np.arange(len(data)))

    def of(self, index: int) -> Ints:
        """The picture and those that are like it, turned or mirrored in any way."""
        fits = self._layouts @ _poses(self._layouts[index]).T
        like_layouts = fits > _MIN_CORRELATIONS[1]
        suspects = _likeliest_first(np.flatnonzero(like_layouts.any(axis=1)), fits, index)

        def twins_among(others: Ints) -> Ints:
            pixels = self._thumbnails[others] @ _poses(self._thumbnails[index]).T
            return others[((pixels > _MIN_CORRELATIONS[0]) & like_layouts[others]).any(axis=1)]

        unseen = suspects[~self._decoded[suspects]]
        while len(unseen) and self._decoded.sum() < self._max_decoded:
            batch, unseen = np.split(unseen, [_READ_AT_ONCE])
            self._decode(np.union1d(batch, [index]))
            if not len(twins_among(batch[batch != index])):
                unseen = unseen[:0]
        if not self._decoded[index]:
            return np.sort(suspects)
        twins: Ints = np.union1d(twins_among(suspects), np.append(unseen, index))
        return twins

    def _decode(self, indices: Ints) -> None:
        indices = indices[~self._decoded[indices]]
        found = parallel_map(lambda index: _thumbnail(self._samples[index], self._read), indices)
        thumbnails = np.reshape(list(found), (-1, SIDE, SIDE))
        self._thumbnails[indices], self._decoded[indices] = _directions(thumbnails), True
        self.readable[indices] = ~np.isnan(thumbnails[:, 0, 0])


def _likeliest_first(suspects: Ints, fits: Doubles, index: int) -> Ints:
    """Copies have the best-fitting layouts, and the frames of a video are next in the data."""
    keys = -fits[suspects].max(axis=1), np.abs(suspects - index)
    ranks: Ints = np.minimum(*(key.argsort(kind="stable").argsort() for key in keys))
    return suspects[ranks.argsort(kind="stable")]


def _directions(maps: Doubles) -> Doubles:
    """Unit vectors whose products are correlations. Flat maps correlate with each other alone."""
    cells = maps.reshape(-1, SIDE * SIDE)
    cells = np.pad(
        cells - cells.mean(axis=1, keepdims=True), ((0, 0), (0, 1)), constant_values=1e-9
    )
    directions: Doubles = cells / np.linalg.norm(cells, axis=1, keepdims=True)
    return directions


def _poses(direction: Doubles) -> Doubles:
    """The directions of a map's eight turns and mirror images."""
    own = direction[:-1].reshape(SIDE, SIDE)
    poses = [np.rot90(side, turns) for side in (own, own[:, ::-1]) for turns in range(4)]
    return np.column_stack([np.reshape(poses, (8, -1)), np.full(8, direction[-1])])


def _thumbnail(sample: Sample, read: PictureReader) -> Doubles:
    try:
        pixels = _roughly(sample, read)
    except (FindlingError, OSError):  # The method reports it, when it meets it.
        return np.full((SIDE, SIDE), np.nan)
    return thumbnail(pixels, Image.Resampling.BOX).astype(np.float64)


def _roughly(sample: Sample, read: PictureReader) -> Pixels:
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
