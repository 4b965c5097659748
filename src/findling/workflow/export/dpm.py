"""One class of a `dpm` model for OpenCV or voc-release5, and what those formats do not hold."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from findling.core.logistic import logit
from findling.dpm.cascade.thresholds import PruningThresholds
from findling.dpm.detector import EXTREME_MARGIN, ClassModel, PartDetector
from findling.dpm.exchange.matlab_writing import write_matlab_model
from findling.dpm.exchange.octaves import finest_root_cell, rescaled, to_octaves
from findling.dpm.exchange.opencv_writing import write_opencv_model
from findling.dpm.exchange.stars import as_stars
from findling.errors import FindlingError
from findling.features.pyramid import Pyramid
from findling.workflow.model.model import Model

_MIN_CELL = 4  # Parts take cells of half the size.
_SIZE_TOLERANCE = 1.15  # Sizes within this factor count as equal.


def export_dpm(
    model: Model, detector: PartDetector, path: Path, name: str, threshold: float
) -> list[str]:
    """Write the class `name`, with a raw `threshold`. Returns how the file differs from `model`."""
    index, for_opencv = detector.classes.index(name), path.suffix.lower() == ".xml"
    class_model, own = detector.class_models[index], detector.pyramid
    margin = float(logit(threshold).clip(-EXTREME_MARGIN, EXTREME_MARGIN))
    pyramid = _unzoomed(class_model, own, for_opencv)
    exported = replace(class_model, grammar=rescaled(class_model.grammar, own, pyramid))
    differences = [
        *_model_differences(model, detector, class_model),
        *_scale_differences(class_model, own, exported, pyramid),
    ]
    if not for_opencv:
        write_matlab_model(path, exported, pyramid, margin)
        return differences
    if (components := as_stars(exported.grammar)) is None:
        raise FindlingError(
            f"Cannot write {path}: OpenCV runs only star models, with one root and its parts to "
            "each component, and this is a grammar model. Export it as .mat, or use a star model."
        )
    pruning, prune_at = _pruning(detector, index, margin)
    write_opencv_model(path, components, pyramid, margin, pruning, prune_at)
    if class_model.box_weights:
        differences.append("OpenCV has no box prediction, so its boxes are the root's windows.")
    if pruning:
        differences.append(
            f"OpenCV prunes for a margin of {prune_at:.2f}, and may lose a weak detection. For a "
            "lower one, export again with --threshold."
        )
    return differences


def _unzoomed(class_model: ClassModel, pyramid: Pyramid, for_opencv: bool) -> Pyramid:
    """The pyramid to export. Neither format enlarges pictures, so it has smaller cells instead."""
    plain = Pyramid(pyramid.cell, pyramid.interval)
    if pyramid.zoom == 1:
        return plain if for_opencv else pyramid
    needed = finest_root_cell(class_model.grammar, pyramid)
    if needed * _SIZE_TOLERANCE >= pyramid.cell:
        return plain
    if for_opencv:
        return replace(plain, cell=max(2 * int(needed * _SIZE_TOLERANCE / 2), _MIN_CELL))
    return replace(plain, extra_octave=True)


def _pruning(
    detector: PartDetector, index: int, margin: float
) -> tuple[tuple[PruningThresholds, ...], float]:
    """The cascade and the margin that it prunes for. Without one, OpenCV takes many seconds."""
    cascade = detector.cascade
    if cascade is None or margin < cascade.lowest:
        alone = replace(detector, class_models=(detector.class_models[index],), cascade=None)
        cascade, index = alone.with_cascade(True).cascade, 0
    return (cascade.pruning[index], min(margin, cascade.highest)) if cascade else ((), margin)


def _model_differences(
    model: Model, detector: PartDetector, class_model: ClassModel
) -> Iterator[str]:
    if model.calibration:
        yield "Its scores are raw margins, not probabilities. The threshold is converted."
    if (class_model.nms_iou, class_model.nms_ioa) != (1, 0.5):
        yield "It drops a box that lies half inside a better one, and not by the learned overlaps."
    if len(detector.class_models) > 1:
        yield "The other classes no longer suppress or rescore this one."
    if model.read.channels or model.read.exposures:
        yield (
            "It takes 8-bit colour or grey pictures. Pick their channels and scale their levels "
            "first, as Findling does in `model.read(picture)`."
        )
    if model.object_size:
        yield "It does not hold object_size. Filter its boxes by their size."


def _scale_differences(
    class_model: ClassModel, own: Pyramid, exported: ClassModel, pyramid: Pyramid
) -> Iterator[str]:
    if own.zoom != 1:
        yield (
            f"It does not scale pictures by {own.zoom:.2f} first, so its margins differ. To see by "
            "how much, give it to `findling evaluate`."
        )
    side = min(np.sqrt(np.prod(rule.window[2:])) for rule in class_model.grammar.components)
    before = side * finest_root_cell(class_model.grammar, own)
    after = side * finest_root_cell(exported.grammar, pyramid, by_octave=True)
    reach = f"It finds objects from {after:.0f} pixels across, and the model from {before:.0f}."
    if after > before * _SIZE_TOLERANCE:
        yield f"{reach} For those between, enlarge pictures {after / before:.2g} times."
    elif after * _SIZE_TOLERANCE < before:
        yield f"{reach} Drop its smaller boxes."
    if any(_varies(rule.bias, pyramid.interval) for rule in exported.grammar.components):
        yield "The penalty for sizes unlike the training ones is coarser, or gone."


def _varies(bias: tuple[float, ...], interval: int) -> bool:
    steps = np.take(to_octaves(bias, interval), np.arange(len(bias)) // interval, mode="clip")
    return bool((np.isfinite(bias) & (steps > bias)).any())
