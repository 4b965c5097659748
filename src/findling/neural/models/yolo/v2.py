"""YOLO v2's networks: the published one, and a small one whose anchors suit the data."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from findling.arrays import Reals
from findling.core import boxes as geometry
from findling.data.dataset import Dataset
from findling.neural.augment import crops
from findling.neural.augment.colour import Colours
from findling.neural.augment.sample import Variety
from findling.neural.models.backbones import STRIDES, Backbone, Standardised, load_backbone
from findling.neural.models.layers import Inlet, Mixer, Pyramid, Taps, by_cell, cells_of
from findling.neural.models.yolo.trunks import POOL, load_trunk, reorg, stack
from findling.neural.models.yolo.v2_loss import RegionHead, Regions, fit_anchors, shape_fits
from findling.neural.settings import Yolo2Settings
from findling.neural.training.input_scale import choose_scale, clear_boxes, longest_sides
from findling.neural.training.recipe import Published, Recipe, usual_steps
from findling.training.context import TrainContext

_GOOD_FIT = 0.75  # A mean IoU at which more anchors would only split up the examples.
_TO_THE_TAP = (
    *((3, 32), POOL, (3, 64), POOL, (3, 128), (1, 64), (3, 128), POOL),
    *((3, 256), (1, 128), (3, 256), POOL, *((3, 512), (1, 256)) * 2, (3, 512)),
)
_BEYOND_THE_TAP = (POOL, *((3, 1024), (1, 512)) * 2, (3, 1024))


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
        classes = by_cell(self.predict_classes(x), self.classes)
        classes = classes.expand(-1, -1, len(self.anchors), -1)
        return Regions(torch.cat([by_cell(self.predict_boxes(x), 5), classes], dim=3), cells_of(x))


def _changing_side(step: int, seed: int, sides: range) -> int:
    """Multi-scale training: a new size every ten steps."""
    return int(np.random.default_rng([seed, step // 10, 2]).choice(sides))


def recipe(data: Dataset, settings: Yolo2Settings, ctx: TrainContext) -> Recipe:
    if settings.preset == "paper":
        return _paper_recipe(data, settings)
    scale = choose_scale(data, settings.zoom, small=32, typical=140, most_pixels=576 * 448)
    for count in [settings.anchors] if settings.anchors else range(1, 6):
        anchors = fit_anchors(scale.sizes, count)
        if shape_fits(scale.sizes, anchors).max(axis=1).mean() >= _GOOD_FIT:
            break
    backbone = load_backbone(settings, ctx)
    side = scale.view_side
    return Recipe(
        backbone,
        SmallHead(backbone.channels, anchors, 16, len(data.classes)),
        scale.fitting,
        scale.zooms,
        Variety.for_few(crops.around, scale.spread),
        side,
        steps=usual_steps(len(data), 1400),
        rate=4e-3,
        sides=partial(_changing_side, sides=range(side - 32, side + 33, 32)),
        detection={"threshold": 0.4},
    )


def _paper_recipe(data: Dataset, settings: Yolo2Settings) -> Recipe:
    side = 416
    boxes, _, owners = clear_boxes(data)
    sizes = geometry.sizes(boxes) * side / longest_sides(data)[owners, None]
    anchors = fit_anchors(sizes, settings.anchors or 5)
    trunk = Taps(stack(3, _TO_THE_TAP), stack(512, _BEYOND_THE_TAP))
    load_trunk(trunk, settings.backbone)
    return Recipe.as_published(
        data,
        Backbone([512, 1024], Standardised(trunk)),
        PaperHead(anchors, len(data.classes)),
        "letterbox",
        Variety(partial(crops.on_canvas, jitter=0.3), Colours(0.1, 1.5, 1.5, 0), by_centre=True),
        side,
        steps=80_200,
        rate=1e-3,
        batch=64,
        sides=partial(_changing_side, sides=range(320, 609, 32)),
        published=Published(((0, 1), (0.5, 0.1), (0.75, 0.01)), burn_in=1000 / 80_200),
        detection={"threshold": 0.5, "nms_iou": 0.45},
    )
