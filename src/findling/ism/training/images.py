"""The training pictures at the model's zoom: whole, or around one object."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from PIL import Image

from findling.arrays import Bytes, Flags, Names, Pixels, Reals
from findling.core import boxes as geometry
from findling.core.interleaving import interleave
from findling.data.augment import nearly_whole
from findling.data.dataset import Sample
from findling.data.image_cache import cached_loader
from findling.ism.detector import zoomed
from findling.ism.training.plan import IsmPlan
from findling.training.context import TrainContext

_CACHE_BYTES = 300e6
_MAX_SIDE = 1000  # Of a crop, unless its object needs more.
_CROP_MARGIN = 0.25  # In sizes of the crop.
_CONTEXT = 0.4  # In sides of the object.
_MAX_RESCALE = 0.3  # In octaves.


@dataclass(frozen=True, eq=False)
class ZoomedCrop:
    """A region of a picture, with its boxes. Those that are not `usable` are ignore regions."""

    pixels: Pixels
    boxes: Reals
    labels: Names
    usable: Flags

    def mirrored(self) -> Self:
        boxes = geometry.mirrored(self.boxes) + np.tile([self.pixels.shape[1], 0], 2)
        return replace(self, pixels=np.ascontiguousarray(self.pixels[:, ::-1]), boxes=boxes)

    def zoomed(self, zoom: float) -> Self:
        pixels = zoomed(self.pixels, zoom)
        boxes = geometry.resized(self.boxes, self.pixels.shape[1::-1], pixels.shape[1::-1])
        return replace(self, pixels=pixels, boxes=boxes)

    def cut(self, centre: Reals, size: Reals) -> Self:
        """A crop of about that size, which is moved into the picture if need be."""
        extent = np.array(self.pixels.shape[1::-1])
        width, height = size = np.minimum(np.ceil(size).astype(int), extent)
        left, top = corner = np.rint(centre - size / 2).astype(int).clip(0, extent - size)
        boxes = self.boxes - np.tile(corner, 2)
        usable = self.usable & nearly_whole(boxes, width, height)
        pixels = np.ascontiguousarray(self.pixels[top : top + height, left : left + width])
        return replace(self, pixels=pixels, boxes=boxes, usable=usable)


class ImageCropper:
    """Crops the pictures. Cut-out objects are padded, or their pictures' edges would be learned."""

    def __init__(self, samples: Sequence[Sample], plan: IsmPlan, ctx: TrainContext) -> None:
        self.samples, self._plan, self._seed = samples, plan, ctx.seed
        shrink = min(plan.zoom, 1.0)
        self._enlargement = plan.zoom / shrink
        self._picture = cached_loader(samples, [shrink] * len(samples), ctx.read, _CACHE_BYTES)

    def shuffled(self, left_out: Collection[int]) -> list[int]:
        """The pictures, shuffled so that every class and the background come early."""
        samples = self.samples
        shuffled = np.random.default_rng(self._seed).permutation(len(samples)).tolist()
        kept = (index for index in shuffled if index not in left_out)
        return interleave(kept, lambda index: samples[index].labels[samples[index].usable])

    def area(self, index: int) -> float:
        """About the area of a crop of this picture."""
        sample = self.samples[index]
        sides = np.multiply((sample.width, sample.height), self._plan.zoom)
        return float(sides.clip(max=_MAX_SIDE).prod())

    def crop(self, index: int, variation: int) -> ZoomedCrop | None:
        """A crop at the model's zoom, or near it after variation 0. None for a damaged file."""
        if (crop := self._whole(index)) is None:
            return None
        random = np.random.default_rng([self._seed, index, variation])
        zoom = self._enlargement * 2 ** (random.uniform(-1, 1) * _MAX_RESCALE * (variation > 0))
        centre: Reals = random.uniform(0, crop.pixels.shape[1::-1])
        size = np.full(2, _MAX_SIDE / zoom)
        if crop.usable.any():
            box = random.choice(crop.boxes[crop.usable])
            centre, size = geometry.centres(box), np.maximum(size, 1.5 * geometry.sizes(box))
        return crop.cut(centre, size).zoomed(zoom)

    def object_crop(self, index: int, row: int, max_size: float) -> ZoomedCrop | None:
        """One object and what surrounds it, shrunk if it is over a size."""
        if (crop := self._whole(index)) is None:
            return None
        box = crop.boxes[row]
        crop = ZoomedCrop(crop.pixels, box[None], crop.labels[[row]], crop.usable[[row]])
        crop = crop.cut(geometry.centres(box), geometry.sizes(box) * (1 + 2 * _CONTEXT))
        return crop.zoomed(min(self._enlargement, max_size / math.sqrt(geometry.areas(box))))

    def mask(self, index: int, row: int, side: int) -> Bytes:
        """An object's mask, stretched over its box. Without a mask, the box is all foreground."""
        sample = self.samples[index]
        if (mask := sample.mask(row)) is None:
            return np.full((side, side), 255, np.uint8)
        box = geometry.clip(sample.boxes[row], sample.width, sample.height).tolist()
        levels = Image.fromarray(mask.view(np.uint8) * np.uint8(255))
        return np.array(levels.resize((side, side), Image.Resampling.BOX, box))

    def _whole(self, index: int) -> ZoomedCrop | None:
        sample, pixels = self.samples[index], self._picture(index)
        if pixels is None:
            return None
        height, width, _ = pixels.shape
        boxes = geometry.resized(sample.boxes, (sample.width, sample.height), (width, height))
        if self._plan.cut_out and (len(boxes) or max(width, height) < _MAX_SIDE):
            margin = round(_CROP_MARGIN * math.sqrt(width * height))
            pixels = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), "reflect")
            boxes = boxes + margin
        return ZoomedCrop(pixels, boxes, sample.labels, sample.usable)
