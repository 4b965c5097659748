"""Pictures that occur twice, as exact copies or saved again at another size or quality."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from findling.arrays import Floats
from findling.media.pictures.loading import as_raster
from findling.media.pictures.thumbnail import thumbnail

_MAX_DIFFERENCE = 0.06  # In any cell of two sketches, as a share of their contrast.


class ImageSignature(NamedTuple):
    """What is compared: a hash of the pixels, and a tiny grey copy of even contrast."""

    digest: bytes
    sketch: Floats

    @staticmethod
    def of(path: Path) -> "ImageSignature":
        values = np.ascontiguousarray(as_raster(path).values)
        sketch = thumbnail(values, Image.Resampling.BILINEAR).ravel()
        digest = hashlib.sha256(values.data).digest() + str(values.shape).encode()
        return ImageSignature(digest, np.nan_to_num((sketch - sketch.mean()) / (sketch.std() or 1)))


def copies(likenesses: Sequence[ImageSignature]) -> list[list[int]]:
    """The groups of pictures whose pixels are the same."""
    groups: dict[bytes, list[int]] = {}
    for at, likeness in enumerate(likenesses):
        groups.setdefault(likeness.digest, []).append(at)
    return [group for group in groups.values() if len(group) > 1]


def lookalikes(
    likenesses: Sequence[ImageSignature], splits: Sequence[str]
) -> Iterator[tuple[int, int]]:
    """Each picture that is nearly, but not exactly, one of another split, and that one."""
    members: dict[str, list[int]] = {}
    for at, split in enumerate(splits):
        if likenesses[at].sketch.any():
            members.setdefault(split, []).append(at)
    for first, second in combinations(members.values(), 2):
        known, asked = (np.array([likenesses[at].sketch for at in own]) for own in (first, second))
        distances, nearest = KDTree(known).query(
            asked, p=np.inf, distance_upper_bound=_MAX_DIFFERENCE
        )
        for at in np.flatnonzero(np.isfinite(distances)).tolist():
            pair = second[at], first[np.asarray(nearest)[at]]
            if likenesses[pair[0]].digest != likenesses[pair[1]].digest:
                yield pair
