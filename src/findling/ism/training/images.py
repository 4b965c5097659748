"""The training pictures at the model's zoom: whole, or around one object."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from findling.arrays import Bytes, Flags, Names, Pixels, Reals
from findling.core import boxes as geometry
from findling.core.interleaving import interleave
from findling.data.dataset import Sample
from findling.data.image_cache import cached_loader
from findling.ism.detector import zoomed
from findling.ism.training.plan import Plan
from findling.training.context import TrainContext

_KEPT_BYTES = 300e6
_MAX_SIDE = 1000  # Of a view, unless its object needs more.
_CROP_MARGIN = 0.25  # In sizes of the crop.
_SURROUND = 0.4  # In sides of the object.
_MAX_RESCALE = 0.3  # In octaves.
_MIN_VISIBLE = 0.8


@dataclass(frozen=True, eq=False)
class View:
    """One look at a picture. Boxes that are not `usable` are only not background."""

    pixels: Pixels
    boxes: Reals
    labels: Names
    usable: Flags

    def mirrored(self) -> "View":
        boxes = geometry.mirrored(self.boxes) + np.tile([self.pixels.shape[1], 0], 2)
        return replace(self, pixels=np.ascontiguousarray(self.pixels[:, ::-1]), boxes=boxes)

    def zoomed(self, zoom: float) -> "View":
        pixels = zoomed(self.pixels, zoom)
        boxes = geometry.resized(self.boxes, self.pixels.shape[1::-1], pixels.shape[1::-1])
        return replace(self, pixels=pixels, boxes=boxes)

    def cut(self, centre: Reals, size: Reals) -> "View":
        """A piece of about that size, which is moved into the picture if need be."""
        extent = np.array(self.pixels.shape[1::-1])
        width, height = size = np.minimum(np.ceil(size).astype(int), extent)
        left, top = corner = np.rint(centre - size / 2).astype(int).clip(0, extent - size)
        boxes = self.boxes - np.tile(corner, 2)
        whole = geometry.fractions_inside(boxes, width, height) >= _MIN_VISIBLE
        pixels = np.ascontiguousarray(self.pixels[top : top + height, left : left + width])
        return View(pixels, boxes, self.labels, self.usable & whole)


class Album:
    """Crops are given a mirrored margin, or their edges would be learned as part of the object."""

    def __init__(self, samples: Sequence[Sample], plan: Plan, ctx: TrainContext) -> None:
        self.samples, self._plan, self._seed = samples, plan, ctx.seed
        shrink = min(plan.zoom, 1.0)
        self._growth = plan.zoom / shrink
        self._picture = cached_loader(samples, [shrink] * len(samples), ctx.read, _KEPT_BYTES)

    def in_turn(self, left_out: Collection[int]) -> list[int]:
        """The pictures, shuffled so that every class and the background come early."""
        samples = self.samples
        shuffled = np.random.default_rng(self._seed).permutation(len(samples)).tolist()
        kept = (index for index in shuffled if index not in left_out)
        return interleave(kept, lambda index: samples[index].labels[samples[index].usable])

    def area(self, index: int) -> float:
        """About that of a view."""
        sample = self.samples[index]
        sides = np.multiply((sample.width, sample.height), self._plan.zoom)
        return float(sides.clip(max=_MAX_SIDE).prod())

    def view(self, index: int, variation: int) -> View | None:
        """Variation 0 is at the model's zoom, and others near it. None if the file is damaged."""
        if (view := self._stored(index)) is None:
            return None
        random = np.random.default_rng([self._seed, index, variation])
        zoom = self._growth * 2 ** (random.uniform(-1, 1) * _MAX_RESCALE * (variation > 0))
        centre: Reals = random.uniform(0, view.pixels.shape[1::-1])
        size = np.full(2, _MAX_SIDE / zoom)
        if view.usable.any():
            box = random.choice(view.boxes[view.usable])
            centre, size = geometry.centres(box), np.maximum(size, 1.5 * geometry.sizes(box))
        return view.cut(centre, size).zoomed(zoom)

    def close_up(self, index: int, row: int, most_size: float) -> View | None:
        """One object and what surrounds it, shrunk if it is over a size."""
        if (view := self._stored(index)) is None:
            return None
        box = view.boxes[row]
        view = View(view.pixels, box[None], view.labels[[row]], view.usable[[row]])
        view = view.cut(geometry.centres(box), geometry.sizes(box) * (1 + 2 * _SURROUND))
        return view.zoomed(min(self._growth, most_size / math.sqrt(geometry.areas(box))))

    def outline(self, index: int, row: int, side: int) -> Bytes:
        """An object's mask, stretched over its box. Without a mask, all of the box is figure."""
        sample = self.samples[index]
        if (mask := sample.mask(row)) is None:
            return np.full((side, side), 255, np.uint8)
        box = geometry.clip(sample.boxes[row], sample.width, sample.height).tolist()
        levels = Image.fromarray(mask.view(np.uint8) * np.uint8(255))
        return np.array(levels.resize((side, side), Image.Resampling.BOX, box))

    def _stored(self, index: int) -> View | None:
        sample, pixels = self.samples[index], self._picture(index)
        if pixels is None:
            return None
        height, width, _ = pixels.shape
        boxes = geometry.resized(sample.boxes, (sample.width, sample.height), (width, height))
        if self._plan.cut_out and (len(boxes) or max(width, height) < _MAX_SIDE):
            margin = round(_CROP_MARGIN * math.sqrt(width * height))
            pixels = np.pad(pixels, ((margin, margin), (margin, margin), (0, 0)), "reflect")
            boxes = boxes + margin
        return View(pixels, boxes, sample.labels, sample.usable)
