"""The shape of an object within its box, kept as its file gave it until pixels are asked for."""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from findling.arrays import Bytes, Doubles, Flags, Ints
from findling.core.masks import MaskPatch, first_centre
from findling.data.reading.diagnostics import MALFORMED, malformed
from findling.media.pictures.orientation import Orientation
from findling.media.pictures.raster import MAX_PIXELS

Corners: TypeAlias = tuple[float, float, float, float]


class LabelTransform(NamedTuple):
    """The map from a label file's coordinates to those of the upright picture of this size."""

    width: int
    height: int
    scale: tuple[float, float] = (1.0, 1.0)
    orientation: Orientation = Orientation()

    def move(self, boxes: Doubles) -> Doubles:
        scaled = boxes * np.array(self.scale * 2)
        return self.orientation.upright_boxes(scaled, self.width, self.height)


@dataclass(frozen=True, eq=False)
class Polygons:
    """One (K, 2) ring of x, y for each separate piece of an object."""

    rings: tuple[Doubles, ...]

    def bounds(self) -> Corners:
        points = np.concatenate(self.rings)
        (x1, y1), (x2, y2) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
        return x1, y1, x2, y2

    def transformed(self, transform: LabelTransform) -> "Polygons":
        return Polygons(tuple(transform.move(np.tile(ring, 2))[:, :2] for ring in self.rings))

    def pixels(self, width: int, height: int) -> Flags:
        """Those whose centres are inside."""
        inside = np.zeros((height, width), np.bool_)
        for ring in self.rings:
            inside |= _filled(ring, width, height)
        return inside


@dataclass(frozen=True, eq=False)
class Bitmap:
    """A painted mask.

    Attributes:
        region: the part of the picture that the decoded pixels cover.
        origin: the label file.
    """

    decode: Callable[[], Flags] = field(repr=False)
    region: Corners
    origin: Path
    orientation: Orientation = field(default_factory=Orientation)

    @staticmethod
    def of(pixels: Flags, left: int, top: int, origin: Path) -> "Bitmap":
        """A mask of pixels that are at hand, which it keeps at a bit each."""
        height, width = pixels.shape
        decode = partial(_unpacked, np.packbits(pixels, axis=1), width)
        return Bitmap(decode, (left, top, left + width, top + height), origin)

    def transformed(self, transform: LabelTransform) -> "Bitmap":
        x1, y1, x2, y2 = transform.move(np.array([self.region], np.float64))[0].tolist()
        return replace(self, region=(x1, y1, x2, y2), orientation=transform.orientation)

    def pixels(self, width: int, height: int) -> Flags:
        return self.patch(width, height).pasted(width, height)

    def patch(self, width: int, height: int) -> MaskPatch:
        try:
            painted = self.orientation.upright_pixels(self.decode())
        except MALFORMED as error:
            raise malformed(self.origin, "a mask", error) from error
        x1, y1, x2, y2 = self.region
        rows, from_rows = _nearest(y1, y2, painted.shape[0], height)
        columns, from_columns = _nearest(x1, x2, painted.shape[1], width)
        return MaskPatch(rows, columns, painted[from_rows][:, from_columns])


Mask: TypeAlias = Polygons | Bitmap


def png_pixels(text: str) -> Flags:
    """The mask in a base64 PNG: what is opaque or, if all of it is, what is not black."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(text)), formats=["PNG"]) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"a mask of {image.width} x {image.height} pixels fits no picture")
            pixels = np.asarray(image.convert("RGBA"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError("the mask is not a PNG of a picture's size") from error
    opaque = pixels[..., 3] > 0
    return np.asarray(pixels[..., :3].any(axis=2)) if opaque.all() else opaque


def _unpacked(bits: Bytes, width: int) -> Flags:
    return np.unpackbits(bits, axis=1, count=width).view(np.bool_)


def _filled(ring: Doubles, width: int, height: int) -> Flags:
    """Along each row, every edge that is crossed swaps inside and outside."""
    swaps = np.zeros((height, width + 1), np.bool_)
    for (x1, y1), (x2, y2) in zip(ring.tolist(), np.roll(ring, 1, axis=0).tolist(), strict=True):
        rows = np.arange(*first_centre([min(y1, y2), max(y1, y2)], height))
        if len(rows):
            crossings = x1 + (rows + 0.5 - y1) / (y2 - y1) * (x2 - x1)
            swaps[rows, first_centre(crossings, width)] ^= True
    return np.logical_xor.accumulate(swaps, axis=1)[:, :width]


def _nearest(start: float, end: float, count: int, length: int) -> tuple[slice, Ints]:
    """The pixels from `start` to `end`, and which of `count` equal cells there each lies in."""
    first, last = first_centre([start, end], length)
    cells = (np.arange(first, last) + 0.5 - start) * count / (end - start)
    return slice(first, last), cells.astype(np.intp).clip(max=count - 1)
