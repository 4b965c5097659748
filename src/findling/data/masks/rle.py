"""Run-length coding of masks, as COCO, CVAT and Label Studio each spell it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from findling.arrays import Flags, Ints
from findling.data.masks.mask import Corners, Excerpt
from findling.media.pictures.raster import MAX_PIXELS


@dataclass(frozen=True, eq=False)
class Rle:
    """Counts of pixels that are outside and inside by turns, row after row."""

    counts: Ints
    width: int
    height: int

    def __post_init__(self) -> None:
        if min(self.width, self.height) < 1 or self.width * self.height > MAX_PIXELS:
            raise ValueError(f"a mask of {self.width} x {self.height} pixels fits no picture")
        in_range = (self.counts >= 0) & (self.counts <= MAX_PIXELS)
        if not in_range.all() or self.counts.sum() != self.width * self.height:
            raise ValueError(f"the mask's runs do not add up to {self.width} x {self.height}")

    def pixels(self) -> Flags:
        inside = np.arange(len(self.counts)) % 2 == 1
        return np.repeat(inside, self.counts).reshape(self.height, self.width)

    def excerpt(self) -> Excerpt:
        """The pixels within the bounds. A run that wraps around makes those as wide as the mask."""
        left, top, right, bottom = map(int, self.bounds())
        ends, lengths = np.cumsum(self.counts)[1::2], self.counts[1::2]
        rows, columns = np.divmod((ends - lengths)[lengths > 0], self.width)
        starts = (rows - top) * (right - left) + columns - left
        edges = np.column_stack([starts, starts + lengths[lengths > 0]]).ravel()
        counts = np.diff(edges, prepend=0, append=(bottom - top) * (right - left))
        pixels = np.repeat(np.arange(len(counts)) % 2 == 1, counts)
        shaped = pixels.reshape(bottom - top, right - left)
        return Excerpt(shaped, (left, top, right, bottom), self.width, self.height)

    def bounds(self) -> Corners:
        """Found without the pixels, which may be many."""
        ends, lengths = np.cumsum(self.counts)[1::2], self.counts[1::2]
        if not lengths.any():
            return 0, 0, 0, 0
        top, left = np.divmod((ends - lengths)[lengths > 0], self.width)
        bottom, right = np.divmod(ends[lengths > 0] - 1, self.width)
        if (top != bottom).any():
            return 0, int(top[0]), self.width, int(bottom[-1]) + 1
        return int(left.min()), int(top[0]), int(right.max()) + 1, int(bottom[-1]) + 1


def count_runs(pixels: Flags) -> list[int]:
    changes = np.flatnonzero(np.diff(pixels.ravel(), prepend=False))
    return list(np.diff(changes, prepend=0, append=pixels.size).tolist())


def coco_counts(text: str) -> list[int]:
    """Five bits a letter, the lowest first. From the fourth on, a count is a difference."""
    counts: list[int] = []
    value = shift = 0
    for letter in text.encode():
        bits = letter - ord("0")
        value |= (bits & 0b11111) << shift
        shift += 5
        if not bits & 0b100000 or shift > 60:
            value -= bool(bits & 0b10000) << shift
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def brush_runs(packed: Sequence[int], width: int, height: int) -> Rle:
    """Label Studio packs the bytes of an RGBA picture, whose alpha is the mask."""
    lengths, values = np.array(list(_brush_bytes(packed)), np.int64).reshape(-1, 2).T
    ends = np.cumsum(lengths)
    edges = np.column_stack([ends - lengths, ends])[values > 0].ravel() // 4
    return Rle(np.diff(edges, prepend=0, append=lengths.sum() // 4), width, height)


def _brush_bytes(packed: Sequence[int]) -> Iterator[tuple[int, int]]:
    """How many times each byte comes, and its value."""
    bits, at = "".join(f"{byte:08b}" for byte in bytes(list(packed))), 0

    def take(count: int) -> int:
        nonlocal at
        if (at := at + count) > len(bits):
            raise ValueError("the brush's mask is cut short")
        return int(bits[at - count : at], 2)

    left, value_bits = take(32), take(5) + 1
    length_bits = [take(4) + 1 for _ in range(4)]
    while left > 0:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        left -= length
        for _ in range(1 if repeats else length):
            yield length if repeats else 1, take(value_bits)
