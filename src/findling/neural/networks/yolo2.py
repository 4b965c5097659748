"""YOLO v2 (Redmon and Farhadi, 2017): anchors fitted to the boxes, placed directly in each cell."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from findling.core import boxes as geometry
from findling.core.arrays import Reals
from findling.data.dataset import Dataset
from findling.neural.networks.darknet_layers import POOL, load_trunk, reorg, stack
from findling.neural.networks.layers import (
    Inlet,
    Mixer,
    Pyramid,
    Taps,
    by_cell,
    cells_of,
    corners,
    inside_any,
    overlaps,
)
from findling.neural.settings import Yolo2Settings
from findling.neural.training import regions
from findling.neural.training.backbones import STRIDES, Backbone, Standardised, load_backbone
from findling.neural.training.colours import Colours
from findling.neural.training.recipe import Head, Published, Recipe, usual_steps
from findling.neural.training.scale import choose_scale, clear_boxes
from findling.neural.training.views import Variety, View, cell_centres
from findling.neural.yolo_outputs import decode_regions
from findling.runtime.job import Job

_OBJECT_WEIGHT, _PRIOR_WEIGHT = 5.0, 0.01
_EXCUSING_IOU = 0.6
_GOOD_FIT = 0.75  # A mean IoU at which more anchors would only split up the examples.
_TO_THE_TAP = (
    *((3, 32), POOL, (3, 64), POOL, (3, 128), (1, 64), (3, 128), POOL),
    *((3, 256), (1, 128), (3, 256), POOL, *((3, 512), (1, 256)) * 2, (3, 512)),
)
_BEYOND_THE_TAP = (POOL, *((3, 1024), (1, 512)) * 2, (3, 1024))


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
        return corners(centres, sizes).reshape(-1, 4) * self.stride, scores.reshape(
            -1, self.classes
        )


def _misplacement(numbers: Tensor, wanted: Tensor) -> Tensor:
    placed = torch.cat([numbers[..., :2].sigmoid(), numbers[..., 2:4]], dim=-1)
    return (placed - wanted).square().sum(dim=-1) / 2


class PaperHead(RegionHead):
    def __init__(self, anchors: Reals, classes: int) -> None:
        super().__init__(anchors, 32, classes, settling=12_800)
        self.deep, self.passthrough = stack(1024, [(3, 1024)] * 2), stack(512, [(1, 64)])
        self.joined = stack(256 + 1024, [(3, 1024)])
        self.predict = nn.Conv2d(1024, len(anchors) * (5 + classes), 1)

    def forward(self, tap: Tensor, last: Tensor) -> Regions:
        x = self.joined(torch.cat([reorg(self.passthrough(tap)), self.deep(last)], dim=1))
        return Regions(by_cell(self.predict(x), 5 + self.classes), cells_of(x))


class SmallHead(RegionHead):
    """A cell's anchors share their class scores, so that few examples are not split among them."""

    def __init__(self, channels: Sequence[int], anchors: Reals, stride: int, classes: int) -> None:
        super().__init__(anchors, stride, classes, settling=400)
        width, narrow = 96, 32
        self.pyramid = Pyramid(channels, width, stride, depth=1)
        self.passthrough = Inlet(channels, STRIDES.index(stride) - 1, narrow)
        self.joined = nn.Sequential(
            nn.Conv2d(4 * narrow + width, width, 1),
            Mixer(width, 2 * width),
            Mixer(width, 2 * width, 3),
        )
        self.predict_boxes = nn.Conv2d(width, 5 * len(anchors), 1)
        self.predict_classes = nn.Conv2d(width, classes, 1)
        with torch.no_grad():
            self.predict_boxes.weight.mul_(0.1)
            assert self.predict_boxes.bias is not None
            self.predict_boxes.bias[4::5] = -3

    def forward(self, *maps: Tensor) -> Regions:
        # Darknet's order scatters a place over the map, which a shallow head could not undo.
        fine = functional.pixel_unshuffle(self.passthrough(maps), 2)
        x = self.joined(torch.cat([fine, self.pyramid(maps)[0]], dim=1))
        classes = by_cell(self.predict_classes(x), self.classes).expand(
            -1, -1, len(self.anchors), -1
        )
        return Regions(torch.cat([by_cell(self.predict_boxes(x), 5), classes], dim=3), cells_of(x))


def _changing_side(step: int, seed: int, sides: range) -> int:
    """Multi-scale training: a new size every ten steps."""
    return int(np.random.default_rng([seed, step // 10, 2]).choice(sides))


def recipe(data: Dataset, settings: Yolo2Settings, job: Job) -> Recipe:
    if settings.preset == "paper":
        return _paper_recipe(data, settings)
    scale = choose_scale(data, settings.zoom, small=32, typical=140, most_pixels=576 * 448)
    for count in [settings.anchors] if settings.anchors else range(1, 6):
        anchors = fit_anchors(scale.sizes, count)
        if shape_fits(scale.sizes, anchors).max(axis=1).mean() >= _GOOD_FIT:
            break
    backbone = load_backbone(settings, job)
    side = scale.view_side
    return Recipe(
        backbone,
        SmallHead(backbone.channels, anchors, 16, len(data.classes)),
        scale.fitting,
        scale.zooms,
        Variety.for_few(regions.around, scale.spread),
        side,
        steps=usual_steps(len(data), 1400),
        rate=4e-3,
        sides=partial(_changing_side, sides=range(side - 32, side + 33, 32)),
        detection={"threshold": 0.4},
    )


def _paper_recipe(data: Dataset, settings: Yolo2Settings) -> Recipe:
    side = 416
    sizes, _, owners = clear_boxes(data)
    longest = np.array([max(sample.width, sample.height) for sample in data])
    anchors = fit_anchors(sizes * side / longest[owners, None], settings.anchors or 5)
    trunk = Taps(stack(3, _TO_THE_TAP), stack(512, _BEYOND_THE_TAP))
    load_trunk(trunk, settings.backbone)
    return Recipe.as_published(
        data,
        Backbone([512, 1024], Standardised(trunk)),
        PaperHead(anchors, len(data.classes)),
        "letterbox",
        Variety(partial(regions.on_canvas, jitter=0.3), Colours(0.1, 1.5, 1.5, 0), by_centre=True),
        side,
        steps=80_200,
        rate=1e-3,
        batch=64,
        sides=partial(_changing_side, sides=range(320, 609, 32)),
        published=Published(((0, 1), (0.5, 0.1), (0.75, 0.01)), burn_in=1000 / 80_200),
        detection={"threshold": 0.5, "most_iou": 0.45},
    )
