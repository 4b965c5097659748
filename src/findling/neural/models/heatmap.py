"""The heatmap detector: the idea of de Oliveira et al. (2018), in layers of our own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from findling.data.dataset import Dataset
from findling.neural.augment import crops
from findling.neural.augment.sample import Variety, View, cell_centres
from findling.neural.inference.heatmap import STRIDE, paint_heat
from findling.neural.models.backbones import Backbone, Standardised
from findling.neural.models.layers import Taps, inside_any
from findling.neural.settings import HeatmapSettings
from findling.neural.training.input_scale import choose_scale
from findling.neural.training.recipe import Head, Recipe, usual_steps
from findling.training.context import TrainContext

_WIDTH = 40
_DILATIONS = ((1, 1, 2, 1), (1, 2, 3, 1), (1, 2, 4, 2), (1, 3, 6, 2))
_HOT_WEIGHT = 2.0


class HeatHead(Head):
    outputs = ("heat",)

    def __init__(self, classes: int, core: float) -> None:
        super().__init__()
        self._classes, self._core = classes, core
        self.predict = nn.Conv2d(_WIDTH, classes, 1)
        assert self.predict.bias is not None
        nn.init.constant_(self.predict.bias, -4)

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.predict(x)
        return logits

    def targets(self, view: View) -> Sequence[NDArray[Any]]:
        grid = view.planes.shape[1] // STRIDE
        heat = paint_heat(view.boxes, view.kinds, (self._classes, grid, grid), self._core)
        counted = ~inside_any(cell_centres(grid, STRIDE), view.ignored).reshape(grid, grid)
        return heat, np.where(heat > 0, _HOT_WEIGHT, counted)

    def loss(self, raw: Tensor, targets: Sequence[Tensor], seen: int) -> dict[str, Tensor]:
        heat, weights = targets
        errors = functional.binary_cross_entropy_with_logits(raw, heat, weights, reduction="none")
        return {"heat": errors.mean(dim=(2, 3)).sum(dim=1) / len(raw)}

    def decode(self, raw: Tensor) -> tuple[Tensor, ...]:
        return (raw[0].sigmoid(),)


def shallow_network(reach: float) -> nn.Module:
    """Seven convolutions. The last are dilated until a cell sees `reach` pixels, if it can."""
    seeing = (d for d in _DILATIONS if 2 * STRIDE * (1 + sum(d)) >= reach)
    layers, channels = nn.Sequential(), 3
    for width, stride, dilation in (
        *((width, 2, 1) for width in (16, 24, _WIDTH)),
        *((_WIDTH, 1, dilation) for dilation in next(seeing, _DILATIONS[-1])),
    ):
        layers.append(nn.Conv2d(channels, width, 3, stride, dilation, dilation, bias=False))
        layers.extend([nn.BatchNorm2d(width), nn.ReLU(inplace=True)])
        channels = width
    return Taps(layers)


def recipe(data: Dataset, settings: HeatmapSettings, ctx: TrainContext) -> Recipe:
    scale = choose_scale(
        data, settings.zoom, small=22, typical=48, most_pixels=640 * 480, multiple=STRIDE
    )
    return Recipe(
        Backbone(
            [_WIDTH], Standardised(shallow_network(1.2 * scale.extent(98)), [0.5] * 3, [0.25] * 3)
        ),
        HeatHead(len(data.classes), settings.core),
        scale.fitting,
        scale.zooms,
        Variety.for_few(crops.around, scale.spread),
        scale.view_side - 32,
        steps=usual_steps(len(data), 1000),
        rate=5e-3,
        detection={"threshold": 0.5, "core": settings.core},
    )
