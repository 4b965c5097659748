"""YOLO v1's networks: the published one, and a small one for few pictures."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from findling.data.dataset import Dataset
from findling.errors import FindlingError
from findling.neural.augment import crops
from findling.neural.augment.colour import Colours
from findling.neural.augment.sample import Variety
from findling.neural.inference.preprocess import Fitting
from findling.neural.models.backbones import (
    STRIDES,
    Backbone,
    Standardised,
    load_backbone,
    load_backbone_and,
)
from findling.neural.models.dino import choose_context
from findling.neural.models.layers import Inlet, Mixer, Pyramid, Taps, by_cell, overlaps
from findling.neural.models.yolo.trunks import POOL, SLOPE, load_trunk, stack
from findling.neural.models.yolo.v1_loss import GridHead, Guesses
from findling.neural.settings import Yolo1Settings
from findling.neural.training.input_scale import choose_scale, longest_sides
from findling.neural.training.recipe import Published, Recipe, usual_steps
from findling.training.context import TrainContext

_AGREEING_IOU = 0.45
_PRETRAINED = (
    *((7, 64, 2), POOL, (3, 192), POOL, (1, 128), (3, 256), (1, 256), (3, 512), POOL),
    *((1, 256), (3, 512)) * 4,
    *((1, 512), (3, 1024), POOL),
    *((1, 512), (3, 1024)) * 2,
)
_ADDED = ((3, 1024), (3, 1024, 2), (3, 1024), (3, 1024))


class PaperHead(GridHead):
    def __init__(self, side: int, grid: int, predictors: int, classes: int) -> None:
        super().__init__(side, grid, predictors, classes)
        self.layers = nn.Sequential(
            stack(1024, _ADDED, normalised=False),
            nn.Flatten(),
            nn.Linear(1024 * grid**2, 4096),
            nn.LeakyReLU(SLOPE),
            nn.Dropout(0.5),
            nn.Linear(4096, self.numbers * grid**2),
        )

    def forward(self, x: Tensor) -> Guesses:
        return self.split(self.layers(x))


class ContextAlone(nn.Module):
    """Stands in for a pyramid. On the backbone's maps, this loss learns its pictures by heart."""

    def __init__(self, channels: Sequence[int], width: int, grid: int) -> None:
        super().__init__()
        self.inlet, self.resize = Inlet(channels, -1, width), nn.Upsample(grid, mode="bilinear")
        self.stage = nn.Sequential(Mixer(width, 2 * width), Mixer(width, 2 * width))

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        return [self.stage(self.resize(self.inlet(maps)))]


class SmallHead(GridHead):
    """Fully connected layers learn each cell apart, for which tens of pictures are too few.

    So they only correct a convolution, which shares what it learns between the cells.
    """

    def __init__(
        self, channels: Sequence[int], side: int, stride: int, predictors: int, classes: int
    ) -> None:
        super().__init__(side, side // stride, predictors, classes)
        width, narrow, hidden = 96, 8, 128
        alone = len(channels) > len(STRIDES)
        self.neck = (
            ContextAlone(channels, width, self.grid) if alone else Pyramid(channels, width, stride)
        )
        self.connected = nn.Sequential(
            nn.Conv2d(width, narrow, 1),
            nn.Flatten(),
            nn.Linear(narrow * self.grid**2, hidden),
            nn.LeakyReLU(SLOPE),
        )
        self.predict_all = nn.Linear(hidden, self.numbers * self.grid**2, bias=False)
        self.predict_each = nn.Conv2d(width, self.numbers, 1)
        with torch.no_grad():
            self.predict_all.weight.zero_()
            self.predict_each.weight.mul_(0.1)

    def forward(self, *maps: Tensor) -> Guesses:
        x = self.neck(maps)[0]
        each = by_cell(self.predict_each(x), self.numbers)[:, :, 0]
        blocks = each.split([self.classes, self.predictors, 4 * self.predictors], dim=2)
        # Scaled down, or each step would move a sum of so many weights too far.
        correction = 0.01 * self.predict_all(self.connected(x))
        raw = self.split(
            0.3 * torch.cat([block.flatten(1) for block in blocks], dim=1) + correction
        )
        return raw._replace(boxes=raw.boxes + 0.4)

    def decode(self, raw: Guesses) -> tuple[Tensor, ...]:
        """Several cells share the confidence in a large object, so boxes that agree pool theirs."""
        boxes, scores = super().decode(raw)
        scores, fits = scores.relu(), overlaps(boxes[:, None], boxes)
        agreement = fits * (fits > _AGREEING_IOU)
        votes = agreement * (scores.amax(dim=1).square() + 1e-9)
        pooled = votes @ boxes / (votes.sum(dim=1, keepdim=True) + 1e-12)
        return pooled, 1 - (-agreement @ scores).exp()


def recipe(data: Dataset, settings: Yolo1Settings, ctx: TrainContext) -> Recipe:
    if settings.preset == "paper":
        return _paper_recipe(data, settings)
    scale = choose_scale(data, settings.zoom, small=32, typical=128, most_pixels=448 * 336)
    lengths = longest_sides(data)
    longest = int(lengths.max())
    side = int(np.clip(round(np.median(lengths * scale.zooms) / 32), 7, 14)) * 32
    stride = 32 if scale.extent(20) >= 48 or settings.grid else 16
    side = settings.grid * stride if settings.grid else side
    # Where pictures are too large for the input, it sees a piece of one at a time.
    zoom = max(side / longest, min(scale.fitting.zoom, scale.least_zoom))
    if settings.zoom and settings.zoom * longest < side - stride and not ctx.resumed:
        raise FindlingError(
            f"The setting zoom would have no effect: yolo1 fills an input of {side} pixels, "
            f"which takes a zoom of {zoom:.2f}. Leave it out, or make the input smaller with grid."
        )
    fitting = Fitting("stretch", (side, side), zoom)
    if settings.context or (stride == 32 and zoom * longest <= side + 1):
        load_context = partial(choose_context, data, scale, fitting, settings, ctx)
        backbone, context = load_backbone_and(load_context, settings, ctx)
    else:
        backbone, context = load_backbone(settings, ctx), None
    channels = [*backbone.channels, *([context.channels] if context else [])]
    return Recipe(
        backbone,
        SmallHead(channels, side, stride, settings.predictors, len(data.classes)),
        fitting,
        np.maximum(side / lengths, zoom),
        # No pasting: this loss learns too little from each object to tell close ones apart.
        Variety(partial(crops.moved_edges, jitter=0.3), tilt=5, focused=0.75),
        side,
        steps=usual_steps(len(data), 1800),
        rate=2e-3,
        averaged=0.25,
        context=context,
        detection={"threshold": 0.25},
    )


def _paper_recipe(data: Dataset, settings: Yolo1Settings) -> Recipe:
    grid = settings.grid or 7
    trunk, side = stack(3, _PRETRAINED, normalised=False), 64 * grid
    load_trunk(trunk, settings.backbone)
    return Recipe.as_published(
        data,
        Backbone([1024], Standardised(Taps(trunk))),
        PaperHead(side, grid, settings.predictors, len(data.classes)),
        "stretch",
        Variety(partial(crops.moved_edges, jitter=0.2), Colours(0.1, 1.5, 1.5, 0), by_centre=True),
        side,
        steps=40_000,
        rate=5e-4,
        batch=64,
        published=Published(((0, 1), (0.005, 2.5), (0.01, 5), (0.015, 10), (0.5, 1), (0.75, 0.1))),
        detection={"threshold": 0.2, "nms_iou": 0.5},
    )
