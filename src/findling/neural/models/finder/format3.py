"""The one-level `finder` of model format 3, which is built only to resume its checkpoints."""

from collections.abc import Sequence

from torch import Tensor, nn

from findling.data.dataset import Dataset
from findling.neural.models.dino import load_extractors
from findling.neural.models.finder.head import FinderOutputs, TwoStageHead, dense_boxes
from findling.neural.models.layers import FPN, zero_init
from findling.neural.settings import ContextSettings
from findling.neural.training.input_scale import choose_scale
from findling.neural.training.recipe import Recipe
from findling.training.context import TrainContext


class OneLevelHead(TwoStageHead):
    """Predicts from one level of an FPN. Distances are regressed relative to `object_size`."""

    def __init__(
        self, channels: Sequence[int], classes: int, stride: int, object_size: float
    ) -> None:
        super().__init__(channels, 0, classes, [stride])
        self._object_size = object_size
        self.fpn, self.predict = FPN(channels, 64, stride), zero_init(nn.Conv2d(64, 1 + 4, 1))

    def forward(self, *maps: Tensor) -> FinderOutputs:
        x = self.fpn(maps)[0]
        objectness, boxes = dense_boxes([self.predict(x)], self.strides, [self._object_size / 2])
        return FinderOutputs(objectness, boxes, None, [x], maps, x)


def recipe(data: Dataset, settings: ContextSettings, ctx: TrainContext) -> Recipe:
    scale = choose_scale(data, settings.zoom, small=32, typical=176, max_pixels=640 * 480)
    backbone, dino = load_extractors(data, scale, scale.transform, settings, ctx, multi_scale=True)
    smallest, median = scale.object_size(percentile=2), scale.object_size(percentile=50)
    stride = 8 if smallest < 56 and median < 100 else 16
    return Recipe.few_shot(
        backbone,
        OneLevelHead(backbone.channels, len(data.classes), stride, median),
        scale,
        steps=8000,
        max_rotation=30 if len(data.classes) > 1 else 10,
        batch=4,
        feature_reuse=3 if dino else 2,
        dino=dino,
        open_ended=True,
        threshold=0.2 if data.is_pseudo_labelled else 0.3,
    )
