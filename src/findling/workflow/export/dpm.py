"""One class of a `dpm` model for OpenCV or voc-release5, and what those formats do not hold."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from findling.core.logistic import logit
from findling.dpm.cascade.gates import Gate
from findling.dpm.detector import EXTREME_MARGIN, ClassModel, PartDetector
from findling.dpm.exchange.matlab_writing import write_matlab_model
from findling.dpm.exchange.octaves import finest_root_cell, rescaled, to_octaves
from findling.dpm.exchange.opencv_writing import write_opencv_model
from findling.dpm.exchange.stars import as_stars
from findling.errors import FindlingError
from findling.features.pyramid import Pyramid
from findling.workflow.model.model import Model

_MIN_CELL = 4  # Parts take cells of half the size.
_ALIKE = 1.15  # Sizes within this factor.


def export_dpm(
    model: Model, detector: PartDetector, path: Path, name: str, threshold: float
) -> list[str]:
    """Write the class `name`, with a raw `threshold`. Returns how the file differs from `model`."""
    index, for_opencv = detector.classes.index(name), path.suffix.lower() == ".xml"
    kind, own = detector.kinds[index], detector.pyramid
    margin = float(logit(threshold).clip(-EXTREME_MARGIN, EXTREME_MARGIN))
    pyramid = _unzoomed(kind, own, for_opencv)
    fitted = replace(kind, grammar=rescaled(kind.grammar, own, pyramid))
    differences = [*_of_the_model(model, detector, kind), *_of_scale(kind, own, fitted, pyramid)]
    if not for_opencv:
        write_matlab_model(path, fitted, pyramid, margin)
        return differences
    if (components := as_stars(fitted.grammar)) is None:
        raise FindlingError(
            f"Cannot write {path}: OpenCV runs only star models, with one root and its parts to "
            "each component, and this is a grammar model. Export it as .mat, or use a star model."
        )
    gates, bar = _gates(detector, index, margin)
    write_opencv_model(path, components, pyramid, margin, gates, bar)
    if kind.box_weights:
        differences.append("OpenCV has no box prediction, so its boxes are the root's windows.")
    if gates:
        differences.append(
            f"OpenCV prunes for a margin of {bar:.2f}, and may lose a weak detection. For a lower "
            "one, export again with --threshold."
        )
    return differences


def _unzoomed(kind: ClassModel, pyramid: Pyramid, for_opencv: bool) -> Pyramid:
    """Neither format enlarges pictures, so smaller cells stand in for that."""
    plain = Pyramid(pyramid.cell, pyramid.interval)
    if pyramid.zoom == 1:
        return plain if for_opencv else pyramid
    needed = finest_root_cell(kind.grammar, pyramid)
    if needed * _ALIKE >= pyramid.cell:
        return plain
    if for_opencv:
        return replace(plain, cell=max(2 * int(needed * _ALIKE / 2), _MIN_CELL))
    return replace(plain, extra_octave=True)


def _gates(detector: PartDetector, index: int, margin: float) -> tuple[tuple[Gate, ...], float]:
    """Unpruned, OpenCV takes many seconds for a picture."""
    cascade = detector.cascade
    if cascade is None or margin < cascade.lowest:
        alone = replace(detector, kinds=(detector.kinds[index],), cascade=None)
        cascade, index = alone.with_cascade(True).cascade, 0
    return (cascade.gates[index], min(margin, cascade.highest)) if cascade else ((), margin)


def _of_the_model(model: Model, detector: PartDetector, kind: ClassModel) -> Iterator[str]:
    if model.calibration:
        yield "Its scores are raw margins, not calibrated chances. The threshold is converted."
    if (kind.nms_iou, kind.nms_ioa) != (1, 0.5):
        yield "It drops a box that lies half inside a better one, and not by the learned overlaps."
    if len(detector.kinds) > 1:
        yield "The other classes no longer rival or rescore this one."
    if model.read.channels or model.read.exposures:
        yield (
            "It takes 8-bit colour or grey pictures. Pick their channels and scale their levels "
            "first, as Findling does in `model.read(picture)`."
        )
    if model.object_size:
        yield "It does not hold object_size. Filter its boxes by their size."


def _of_scale(
    kind: ClassModel, own: Pyramid, fitted: ClassModel, pyramid: Pyramid
) -> Iterator[str]:
    if own.zoom != 1:
        yield (
            f"It does not scale pictures by {own.zoom:.2f} first, so its margins differ. To see by "
            "how much, give it to `findling evaluate`."
        )
    side = min(np.sqrt(np.prod(rule.window[2:])) for rule in kind.grammar.components)
    before = side * finest_root_cell(kind.grammar, own)
    after = side * finest_root_cell(fitted.grammar, pyramid, by_octave=True)
    reach = f"It finds objects from {after:.0f} pixels across, and the model from {before:.0f}."
    if after > before * _ALIKE:
        yield f"{reach} For those between, enlarge pictures {after / before:.2g} times."
    elif after * _ALIKE < before:
        yield f"{reach} Drop its smaller boxes."
    if any(_varies(rule.bias, pyramid.interval) for rule in fitted.grammar.components):
        yield "The penalty for sizes unlike the training ones is coarser, or gone."


def _varies(bias: tuple[float, ...], interval: int) -> bool:
    steps = np.take(to_octaves(bias, interval), np.arange(len(bias)) // interval, mode="clip")
    return bool((np.isfinite(bias) & (steps > bias)).any())
