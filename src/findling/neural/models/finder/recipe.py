"""The input scale, augmentation and schedule of `finder`, chosen from the training data."""

from findling.data.dataset import Dataset
from findling.neural.models.dino import load_extractors
from findling.neural.models.finder.head import FinderHead
from findling.neural.settings import ContextSettings
from findling.neural.training.input_scale import choose_scale
from findling.neural.training.recipe import Recipe
from findling.training.context import TrainContext

# The finer stride is for objects whose smallest and median sizes, in input pixels, are below these.
_FINE_STRIDE, _COARSE_STRIDE = 8, 16
_SMALL_SIZE, _SMALL_MEDIAN = 56, 100


def recipe(data: Dataset, settings: ContextSettings, ctx: TrainContext) -> Recipe:
    scale = choose_scale(data, settings.zoom, small=32, typical=176, max_pixels=640 * 480)
    backbone, dino = load_extractors(data, scale, scale.transform, settings, ctx, multi_scale=True)
    smallest, median = scale.object_size(percentile=2), scale.object_size(percentile=50)
    stride = _FINE_STRIDE if smallest < _SMALL_SIZE and median < _SMALL_MEDIAN else _COARSE_STRIDE
    return Recipe.few_shot(
        backbone,
        FinderHead(backbone.channels, len(data.classes), stride, median),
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
