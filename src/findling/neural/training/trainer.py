"""Training a network that sees whole pictures: from its recipe and the data to a detector."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

from findling.arrays import Doubles, Pixels
from findling.data.allowed_overlaps import AllowedOverlaps
from findling.data.crop_warning import warn_of_no_background
from findling.data.dataset import Dataset
from findling.data.image_cache import cached_loader
from findling.neural.augment.augmenter import Augmenter
from findling.neural.augment.symmetry import Symmetry, find_symmetry
from findling.neural.inference.detector import NetworkDetector
from findling.neural.inference.session import Runner
from findling.neural.settings import NetworkSettings
from findling.neural.training.devices import borrowing_torch, find_device
from findling.neural.training.loop import Run
from findling.neural.training.recipe import Recipe
from findling.training.context import TrainContext, TrainResult

RecipeMaker: TypeAlias = Callable[[Dataset, Any, TrainContext], Recipe]

_CACHE_BYTES = 1e9  # For the decoded pictures and the context's maps of them.
_MIN_IOU, _MIN_COVERED, _MIN_RIVAL_IOU = 0.45, 0.8, 0.6


def train(
    make_recipe: RecipeMaker,
    kind: type[NetworkDetector],
    data: Dataset,
    settings: NetworkSettings,
    ctx: TrainContext,
) -> TrainResult[NetworkDetector]:
    find_device(ctx.device)  # A wrong name is refused before any work.
    warn_of_no_background(data)
    with borrowing_torch(ctx.seed):
        given = settings.model_dump(include={"steps", "batch", "rate"}, exclude_none=True)
        recipe = replace(make_recipe(data, settings, ctx), **given)
        fields = {} if recipe.published else allowed_overlaps(data)

        def detector(graph: bytes) -> NetworkDetector:
            return kind(data.classes, Runner(graph), recipe.fitting, **fields, **recipe.detection)

        run = Run(recipe, _augmenters(recipe, data, settings, ctx), ctx)
        return run.complete(detector, data)


def _augmenters(
    recipe: Recipe, data: Dataset, settings: NetworkSettings, ctx: TrainContext
) -> tuple[Augmenter, Augmenter]:
    most_magnified = 4 if recipe.published else 1.5
    taken = recipe.context.nbytes if recipe.context else 0
    picture = shelve_pictures(data, recipe.zooms * most_magnified, ctx, taken)
    if recipe.published:
        symmetry = Symmetry.stated(settings.mirror, settings.turn)
    else:
        symmetry = find_symmetry(data, picture, settings.mirror, settings.turn)
    variety, held_out = replace(recipe.variety, symmetry=symmetry), ctx.validation.held_out
    return (
        Augmenter(data, picture, recipe.zooms, variety, absent=held_out),
        Augmenter(data, picture, recipe.zooms, variety, favoured=held_out),
    )


def shelve_pictures(
    data: Dataset, zooms: Doubles, ctx: TrainContext, bytes_taken: float = 0
) -> Callable[[int], Pixels | None]:
    """The training pictures by index, at no more pixels than the greatest `zooms` need."""
    return cached_loader(
        data.samples, zooms.clip(max=1).tolist(), ctx.read, _CACHE_BYTES - bytes_taken
    )


def allowed_overlaps(data: Dataset) -> dict[str, Any]:
    """What suppression must allow, going by the labels."""
    within, between = AllowedOverlaps.of(data)
    ious, shares = zip(*within.values(), strict=True)
    return {
        "nms_iou": max(*ious, _MIN_IOU),
        "nms_ioa": max(*shares, _MIN_COVERED),
        "cross_class_iou": max(between, _MIN_RIVAL_IOU),
    }
