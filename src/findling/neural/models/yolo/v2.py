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
from findling.neural.models.backbones import STRIDES, Backbone, InputNorm, load_backbone
from findling.neural.models.layers import FPN, DepthwiseBlock, FeatureStages, LateralConv
from findling.neural.models.ops import by_cell, cell_coordinates
from findling.neural.models.yolo.trunks import POOL, load_trunk, reorg, stack
from findling.neural.models.yolo.v2_loss import RegionHead, RegionOutputs, fit_anchors, shape_ious
from findling.neural.settings import Yolo2Settings
from findling.neural.training.input_scale import choose_scale, longest_sides, usable_boxes
from findling.neural.training.optimisers import StepSchedule
from findling.neural.training.recipe import Recipe
from findling.training.context import TrainContext

_PRIOR_LOGIT = -3
_SUFFICIENT_IOU = 0.75  # A mean IoU at which more anchors would only split up the examples.
_BEFORE_PASSTHROUGH = (
    *((3, 32), POOL, (3, 64), POOL, (3, 128), (1, 64), (3, 128), POOL),
    *((3, 256), (1, 128), (3, 256), POOL, *((3, 512), (1, 256)) * 2, (3, 512)),
)
_AFTER_PASSTHROUGH = (POOL, *((3, 1024), (1, 512)) * 2, (3, 1024))


class Yolo2Head(RegionHead):
    """The published head, with its passthrough layer."""

    def __init__(self, anchors: Reals, classes: int) -> None:
        super().__init__(anchors, 32, classes, warm_up=12_800)
        self.deep, self.passthrough = stack(1024, [(3, 1024)] * 2), stack(512, [(1, 64)])
        self.joined = stack(256 + 1024, [(3, 1024)])
        self.predict = nn.Conv2d(1024, len(anchors) * (5 + classes), 1)

    def forward(self, fine: Tensor, last: Tensor) -> RegionOutputs:
        x = self.joined(torch.cat([reorg(self.passthrough(fine)), self.deep(last)], dim=1))
        return RegionOutputs(by_cell(self.predict(x), 5 + self.classes), cell_coordinates(x))


class SmallYolo2Head(RegionHead):
    """A head for few pictures. A cell's anchors share class scores, and so their examples."""

    def __init__(self, channels: Sequence[int], anchors: Reals, stride: int, classes: int) -> None:
        super().__init__(anchors, stride, classes, warm_up=400)
        width, narrow = 96, 32
        self.fpn = FPN(channels, width, stride, depth=1)
        self.passthrough = LateralConv(channels, STRIDES.index(stride) - 1, narrow)
        self.joined = nn.Sequential(
            nn.Conv2d(4 * narrow + width, width, 1),
            DepthwiseBlock(width, 2 * width),
            DepthwiseBlock(width, 2 * width, 3),
        )
        self.predict_boxes = nn.Conv2d(width, 5 * len(anchors), 1)
        self.predict_classes = nn.Conv2d(width, classes, 1)
        with torch.no_grad():
            self.predict_boxes.weight.mul_(0.1)
            assert self.predict_boxes.bias is not None
            self.predict_boxes.bias[4::5] = _PRIOR_LOGIT

    def forward(self, *maps: Tensor) -> RegionOutputs:
        # Darknet's order scatters a place over the map, which a shallow head could not undo.
        fine = functional.pixel_unshuffle(self.passthrough(maps), 2)
        x = self.joined(torch.cat([fine, self.fpn(maps)[0]], dim=1))
        classes = by_cell(self.predict_classes(x), self.classes)
        classes = classes.expand(-1, -1, len(self.anchors), -1)
        boxes = by_cell(self.predict_boxes(x), 5)
        return RegionOutputs(torch.cat([boxes, classes], dim=3), cell_coordinates(x))


def _random_side(step: int, seed: int, sides: range) -> int:
    """Multi-scale training: a new size every ten steps."""
    return int(np.random.default_rng([seed, step // 10, 2]).choice(sides))


def recipe(data: Dataset, settings: Yolo2Settings, ctx: TrainContext) -> Recipe:
    if settings.preset == "paper":
        return _paper_recipe(data, settings)
    scale = choose_scale(data, settings.zoom, small=32, typical=140, max_pixels=576 * 448)
    for count in [settings.anchors] if settings.anchors else range(1, 6):
        anchors = fit_anchors(scale.sizes, count)
        if shape_ious(scale.sizes, anchors).max(axis=1).mean() >= _SUFFICIENT_IOU:
            break
    backbone = load_backbone(settings, ctx)
    head = SmallYolo2Head(backbone.channels, anchors, 16, len(data.classes))
    sides = partial(_random_side, sides=range(scale.crop_side - 32, scale.crop_side + 33, 32))
    return Recipe.few_shot(backbone, head, scale, steps=1400, side_schedule=sides, threshold=0.4)


def _paper_recipe(data: Dataset, settings: Yolo2Settings) -> Recipe:
    side = 416
    boxes, _, image_ids = usable_boxes(data)
    sizes = geometry.sizes(boxes) * side / longest_sides(data)[image_ids, None]
    anchors = fit_anchors(sizes, settings.anchors or 5)
    trunk = FeatureStages(stack(3, _BEFORE_PASSTHROUGH), stack(512, _AFTER_PASSTHROUGH))
    load_trunk(trunk, settings.backbone)
    return Recipe.paper(
        data,
        Backbone([512, 1024], InputNorm(trunk)),
        Yolo2Head(anchors, len(data.classes)),
        "letterbox",
        side,
        partial(crops.on_canvas, jitter=0.3),
        steps=80_200,
        rate=1e-3,
        batch=64,
        side_schedule=partial(_random_side, sides=range(320, 609, 32)),
        sgd_schedule=StepSchedule(((0, 1), (0.5, 0.1), (0.75, 0.01)), burn_in=1000 / 80_200),
    )
