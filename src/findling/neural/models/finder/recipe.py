"""The input scale, augmentation and schedule of `finder`, chosen from the training data."""

from findling.data.dataset import Dataset
from findling.neural.models.dino import load_extractors
from findling.neural.models.finder.head import FinderHead
from findling.neural.settings import ContextSettings
from findling.neural.training.input_scale import choose_scale
from findling.neural.training.recipe import Recipe
from findling.training.context import TrainContext


def recipe(data: Dataset, settings: ContextSettings, ctx: TrainContext) -> Recipe:
    scale = choose_scale(data, settings.zoom, small=32, typical=176, max_pixels=640 * 480)
    backbone, dino = load_extractors(data, scale, scale.transform, settings, ctx, multi_scale=True)
    has_small_objects = scale.object_size(percentile=2) < 56 and scale.object_size(50) < 100
    stride = 8 if has_small_objects else 16
    return Recipe.few_shot(
        backbone,
        FinderHead(backbone.channels, len(data.classes), stride, scale.object_size(50)),
        scale,
        steps=8000,
        # Rotation helps classification. With a single class, it would only loosen the boxes.
        max_rotation=30 if len(data.classes) > 1 else 10,
        batch=4,
        feature_reuse=3 if dino else 2,
        dino=dino,
        open_ended=True,
        # A clip's validation is too easy to show how scores fall once the appearance changes.
        threshold=0.2 if data.is_pseudo_labelled else 0.3,
    )
