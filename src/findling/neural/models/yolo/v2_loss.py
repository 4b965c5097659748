"""YOLO v2's anchors (Redmon and Farhadi, 2017): fitted to the boxes, and placed in each cell."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from findling.arrays import Reals
from findling.core import boxes as geometry
from findling.neural.augment.sample import View, cell_centres
from findling.neural.inference.yolo_decode import decode_regions
from findling.neural.models.layers import corners, inside_any, overlaps
from findling.neural.training.recipe import Head

_OBJECT_WEIGHT, _PRIOR_WEIGHT = 5.0, 0.01
_EXCUSING_IOU = 0.6


class Regions(NamedTuple):
    """(views, cells, anchors, 5 + classes), and each cell's column and row."""

    numbers: Tensor
    cells: Tensor


def fit_anchors(sizes: Reals, count: int) -> Reals:
    """k-means with 1 - IoU as the distance, from boxes spread over the range of areas."""
    sizes = sizes[np.argsort(sizes.prod(axis=1), kind="stable")]
    anchors: Reals = sizes[((np.arange(count) + 0.5) * len(sizes) / count).astype(int)]
    nearest = np.full(len(sizes), -1)
    for _ in range(100):
        before, nearest = nearest, shape_fits(sizes, anchors).argmax(axis=1)
        if (nearest == before).all():
            break
        for anchor in np.unique(nearest):
            anchors[anchor] = sizes[nearest == anchor].mean(axis=0)
    return anchors


def shape_fits(sizes: Reals, anchors: Reals) -> Reals:
    """The IoU of boxes that share a corner."""
    return geometry.iou(*(np.pad(each, ((0, 0), (2, 0))) for each in (sizes, anchors)))


class RegionHead(Head):
    """`anchors` are in pixels. For the first `settling` views, idle predictors are held to them."""

    def __init__(self, anchors: Reals, stride: int, classes: int, settling: int) -> None:
        super().__init__()
        self.stride, self.classes, self._settling = stride, classes, settling
        self._shapes = anchors / stride
        self.anchors = nn.Buffer(torch.tensor(self._shapes).float())

    def targets(self, view: View) -> Sequence[NDArray[Any]]:
        grid = view.planes.shape[1] // self.stride
        boxes = view.boxes[::-1] / self.stride  # Of two in one slot, the later wins.
        centres, sizes = geometry.centres(boxes), geometry.sizes(boxes)
        places = centres.astype(int).clip(max=grid - 1)
        anchors = shape_fits(sizes, self._shapes).argmax(axis=1)
        slots = places @ (1, grid) * len(self._shapes) + anchors
        weights = np.zeros(len(slots))
        winners = np.unique(slots, return_index=True)[1]
        weights[winners] = 2 - sizes[winners].prod(axis=1) / grid**2
        wanted = np.hstack([centres - places, np.log(sizes / self._shapes[anchors])])
        counted = ~inside_any(cell_centres(grid, self.stride), view.ignored)
        return boxes, slots, wanted, weights, view.kinds[::-1], counted

    def loss(self, raw: Regions, targets: Sequence[Tensor], seen: int) -> dict[str, Tensor]:
        boxes, slots, wanted, weights, kinds, counted = targets
        assigned = (weights > 0).float()
        numbers = raw.numbers.flatten(1, 2)
        with torch.no_grad():
            centres, sizes, _ = decode_regions(raw.numbers[..., :6], raw.cells, self.anchors)
            fits = overlaps(corners(centres, sizes).flatten(1, 2)[:, :, None], boxes[:, None])
            idle = torch.zeros_like(fits[..., 0]).scatter_add(1, slots, assigned) == 0
            empty = idle & (fits.amax(dim=2) <= _EXCUSING_IOU)
            empty &= counted.repeat_interleave(len(self.anchors), dim=1)
            own_fits = fits.gather(1, slots[:, None])[:, 0]
        own = numbers.gather(1, slots[..., None].expand(-1, -1, numbers.shape[2]))
        terms = {
            "box": weights * _misplacement(own, wanted),
            "object": _OBJECT_WEIGHT * assigned * (own[..., 4].sigmoid() - own_fits).square() / 2,
            "no-object": empty * numbers[..., 4].sigmoid().square() / 2,
            "class": assigned * functional.cross_entropy(own[..., 5:].mT, kinds, reduction="none"),
        }
        if seen < self._settling:
            at_rest = numbers.new_tensor([0.5, 0.5, 0, 0])
            terms["prior"] = _PRIOR_WEIGHT * idle * _misplacement(numbers, at_rest)
        return {name: term.sum(dim=1) / len(term) for name, term in terms.items()}

    def decode(self, raw: Regions) -> tuple[Tensor, ...]:
        centres, sizes, scores = decode_regions(raw.numbers, raw.cells, self.anchors)
        boxes = corners(centres, sizes).reshape(-1, 4) * self.stride
        return boxes, scores.reshape(-1, self.classes)


def _misplacement(numbers: Tensor, wanted: Tensor) -> Tensor:
    placed = torch.cat([numbers[..., :2].sigmoid(), numbers[..., 2:4]], dim=-1)
    return (placed - wanted).square().sum(dim=-1) / 2
