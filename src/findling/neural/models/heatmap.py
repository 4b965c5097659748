"""The heatmap detector: the idea of de Oliveira et al. (2018), in layers of our own."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from findling.data.dataset import Dataset
from findling.neural.augment.sample import Crop
from findling.neural.inference.heatmap import STRIDE, draw_heatmap
from findling.neural.models.backbones import Backbone, InputNorm
from findling.neural.models.head import Head, TargetArrays
from findling.neural.models.layers import FeatureStages
from findling.neural.settings import HeatmapSettings
from findling.neural.training.input_scale import choose_scale
from findling.neural.training.recipe import Recipe
from findling.training.context import TrainContext

_WIDTH = 40
_DILATIONS = ((1, 1, 2, 1), (1, 2, 3, 1), (1, 2, 4, 2), (1, 3, 6, 2))
_POSITIVE_WEIGHT, _PRIOR_LOGIT = 2.0, -4


class HeatmapHead(Head):
    """One logit a class and cell: whether the cell lies in the centre of an object."""

    outputs = ("heat",)

    def __init__(self, classes: int, core: float) -> None:
        super().__init__()
        self._classes, self._core = classes, core
        self.predict = nn.Conv2d(_WIDTH, classes, 1)
        assert self.predict.bias is not None
        nn.init.constant_(self.predict.bias, _PRIOR_LOGIT)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.predict(x)
        return logits

    def targets(self, crop: Crop) -> TargetArrays:
        grid = crop.side // STRIDE
        heat = draw_heatmap(crop.boxes, crop.class_ids, (self._classes, grid, grid), self._core)
        valid = crop.valid_cells(grid).reshape(grid, grid)
        return heat, np.where(heat > 0, _POSITIVE_WEIGHT, valid)

    def loss(self, raw: Tensor, targets: Sequence[Tensor], seen: int) -> dict[str, Tensor]:
        heat, weights = targets
        losses = functional.binary_cross_entropy_with_logits(raw, heat, weights, reduction="none")
        return {"heat": losses.mean(dim=(2, 3)).sum(dim=1) / len(raw)}

    def decode(self, raw: Tensor) -> tuple[Tensor, ...]:
        return (raw[0].sigmoid(),)


def shallow_network(reach: float) -> nn.Module:
    """Seven convolutions, dilated for a receptive field of `reach` pixels if possible."""
    sufficient = (d for d in _DILATIONS if 2 * STRIDE * (1 + sum(d)) >= reach)
    layers, channels = nn.Sequential(), 3
    for width, stride, dilation in (
        *((width, 2, 1) for width in (16, 24, _WIDTH)),
        *((_WIDTH, 1, dilation) for dilation in next(sufficient, _DILATIONS[-1])),
    ):
        layers.append(nn.Conv2d(channels, width, 3, stride, dilation, dilation, bias=False))
        layers.extend([nn.BatchNorm2d(width), nn.ReLU(inplace=True)])
        channels = width
    return FeatureStages(layers)


def recipe(data: Dataset, settings: HeatmapSettings, ctx: TrainContext) -> Recipe:
    scale = choose_scale(
        data, settings.zoom, small=22, typical=48, max_pixels=640 * 480, multiple=STRIDE
    )
    layers = shallow_network(reach=1.2 * scale.object_size(98))
    backbone = Backbone([_WIDTH], InputNorm(layers, mean=[0.5] * 3, std=[0.25] * 3))
    head = HeatmapHead(len(data.classes), settings.core)
    side, core = scale.crop_side - 32, {"core": settings.core}
    return Recipe.few_shot(backbone, head, scale, 1000, side=side, rate=5e-3, detector_fields=core)
