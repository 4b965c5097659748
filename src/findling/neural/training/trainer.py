"""Training a network that sees whole pictures: from its recipe and the data to a detector."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from findling.arrays import Pixels
from findling.data.allowed_overlaps import AllowedOverlaps
from findling.data.crop_warning import warn_of_no_background
from findling.data.dataset import Dataset
from findling.data.image_cache import cached_loader
from findling.neural.augment.augmenter import Augmenter
from findling.neural.augment.symmetry import find_symmetry
from findling.neural.inference.detector import NetworkDetector
from findling.neural.inference.session import OnnxRunner
from findling.neural.settings import NetworkSettings
from findling.neural.training.devices import find_device, isolated_torch
from findling.neural.training.loop import TrainingLoop
from findling.neural.training.recipe import Recipe
from findling.training.context import TrainContext, TrainResult

RecipeMaker: TypeAlias = Callable[[Dataset, Any, TrainContext], Recipe]

_CACHE_BYTES = 1e9  # For the decoded pictures and their DINOv2 features.
_MIN_IOU, _MIN_IOA, _MIN_CROSS_CLASS_IOU = 0.45, 0.8, 0.6


def train(
    make_recipe: RecipeMaker,
    detector_type: type[NetworkDetector],
    data: Dataset,
    settings: NetworkSettings,
    ctx: TrainContext,
) -> TrainResult[NetworkDetector]:
    """Train the network of a method's recipe, as a detector of `detector_type`."""
    find_device(ctx.device)  # A wrong name is refused before any work.
    warn_of_no_background(data)
    with isolated_torch(ctx.seed):
        given = settings.model_dump(include={"steps", "batch", "rate"}, exclude_none=True)
        recipe = replace(make_recipe(data, settings, ctx), **given)
        fields = {} if recipe.sgd_schedule else allowed_overlaps(data)
        fields |= {"threshold": recipe.threshold, **recipe.detector_fields}

        def detector(graph: bytes) -> NetworkDetector:
            return detector_type(data.classes, OnnxRunner(graph), recipe.transform, **fields)

        is_paper = bool(recipe.sgd_schedule)
        picture = cache_pictures(recipe, data, ctx, max_magnification=4 if is_paper else 1.5)
        symmetry = find_symmetry(data, picture, settings.mirror, settings.turn, is_paper)
        config = replace(recipe.augmentation, symmetry=symmetry)
        augmenter = partial(Augmenter, data, picture, config, recipe.zooms)
        return TrainingLoop(recipe, data, augmenter, ctx).run(detector)


def cache_pictures(
    recipe: Recipe, data: Dataset, ctx: TrainContext, max_magnification: float = 1
) -> Callable[[int], Pixels | None]:
    """The training pictures by index, at no more pixels than their crops need."""
    zooms = (recipe.zooms * max_magnification).clip(max=1).tolist()
    room = _CACHE_BYTES - (recipe.dino.nbytes if recipe.dino else 0)
    return cached_loader(data.samples, zooms, ctx.read, room)


def allowed_overlaps(data: Dataset) -> dict[str, Any]:
    """The NMS thresholds that keep the labelled objects, as fields of a detector."""
    within, between = AllowedOverlaps.of(data)
    ious, ioas = zip(*within.values(), strict=True)
    return {
        "nms_iou": max(*ious, _MIN_IOU),
        "nms_ioa": max(*ioas, _MIN_IOA),
        "cross_class_iou": max(between, _MIN_CROSS_CLASS_IOU),
    }
