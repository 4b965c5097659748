"""Reading the XML models of OpenCV's `cv::dpm`. Its pruning is left aside: the search is exact."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from findling.arrays import Doubles, Floats
from findling.core.logistic import logistic
from findling.data.parsing.json_xml import parse_xml
from findling.data.parsing.text import read_bytes
from findling.dpm.detector import ClassModel, PartDetector
from findling.dpm.exchange.octaves import from_octaves
from findling.dpm.exchange.stars import Component, Part, as_grammar
from findling.errors import FindlingError
from findling.features.hog import CHANNELS
from findling.features.pyramid import Pyramid

MAX_BYTES = 64 * 2**20
_MAX_COUNT = 100  # Cells of a side, pixels of a cell, levels of an octave, components and parts.
_LARGEST_WEIGHT = 1e30


def read_opencv_model(path: Path) -> PartDetector:
    """The detector in a file. As in OpenCV, the class has the file's name."""
    root = parse_xml(read_bytes(path, limit=MAX_BYTES), path)
    if root.find("rootfilters") is None:
        raise FindlingError(
            f"{path} is not a model of OpenCV's dpm module: it has no <RootFilters>. Label files, "
            "Haar cascades and the latentsvm models of OpenCV 2 are not such models."
        )
    try:
        _whole(root, "NumFeatures", CHANNELS, CHANNELS)
        pyramid = Pyramid(_whole(root, "SBin", 4), _whole(root, "Interval"))
        if pyramid.cell % 2:
            raise ValueError(f"<SBin> has {pyramid.cell}, which cannot be halved for the parts")
        padding = _whole(root, "MaxSizeY"), _whole(root, "MaxSizeX")
        grammar = as_grammar(list(_components(root, pyramid.interval)), padding)
        threshold = _numbers(_child(root, "ScoreThreshold"), "ScoreThreshold", 1)[0]
    except ValueError as error:
        raise FindlingError(f"{path} is damaged: {error}. Copy it or export it again.") from error
    return PartDetector((ClassModel(path.stem, grammar),), pyramid, float(logistic(threshold)))


def _components(root: Element, interval: int) -> Iterator[Component]:
    count = _whole(root, "NumComponents")
    stated = _numbers(_child(root, "NumParts"), "NumParts", count)
    sizes = [_within(size, "NumParts", 0, _MAX_COUNT) for size in stated]
    parts = zip(
        _filters(root, "PartFilters", sum(sizes)),
        _rows(root, "Anchor", sum(sizes), 2),
        _rows(root, "Deformation", sum(sizes), 4),
        strict=True,
    )
    for weights, size, bias, by_octave in zip(
        _filters(root, "RootFilters", count),
        sizes,
        _numbers(_child(root, "Bias"), "Bias", count),
        _rows(root, "LocationWeight", count, 3),
        strict=True,
    ):
        by_octave[0] = by_octave[0] if size else -np.inf  # OpenCV keeps this octave for parts.
        own = tuple(_part(*fields, root=weights) for fields in islice(parts, size))
        yield Component(weights, own, from_octaves(bias + by_octave, interval))


def _part(weights: Floats, anchor: Doubles, cost: Doubles, root: Floats) -> Part:
    rows, cols, _ = root.shape
    x, y = _within(anchor[0], "Anchor", 0, 2 * cols), _within(anchor[1], "Anchor", 0, 2 * rows)
    return Part(weights, x, y, tuple(cost.tolist()))


def _filters(root: Element, tag: str, count: int) -> list[Floats]:
    filters = []
    for item in _items(root, tag, count):
        rows, values = _whole(item, "rows"), _whole(item, "cols", CHANNELS, _MAX_COUNT * CHANNELS)
        if values % CHANNELS:
            raise ValueError(f"a matrix of <{tag}> has {values} columns, not {CHANNELS} to a cell")
        weights = _numbers(_child(item, "data"), tag, rows * values)
        filters.append(weights.reshape(rows, -1, CHANNELS).astype(np.float32))
    return filters


def _rows(root: Element, tag: str, count: int, length: int) -> list[Doubles]:
    return [_numbers(item, tag, length) for item in _items(root, tag, count)]


def _items(root: Element, tag: str, count: int) -> list[Element]:
    if len(items := list(_child(root, tag))) != count:
        raise ValueError(f"<{tag}> has {len(items)} entries instead of {count}")
    return items


def _whole(parent: Element, tag: str, minimum: int = 1, maximum: int = _MAX_COUNT) -> int:
    return _within(_numbers(_child(parent, tag), tag, 1)[0], tag, minimum, maximum)


def _within(value: float, tag: str, minimum: int, maximum: int) -> int:
    if value % 1 or not minimum <= value <= maximum:
        raise ValueError(f"<{tag}> has {value:g}, not a whole number from {minimum} to {maximum}")
    return int(value)


def _child(parent: Element, tag: str) -> Element:
    if len(found := parent.findall(tag.lower())) != 1:
        raise ValueError(f"it has {len(found)} of <{tag}> instead of one")
    return found[0]


def _numbers(element: Element, tag: str, count: int) -> Doubles:
    try:
        values = np.array((element.text or "").split(), np.float64)
    except ValueError as error:
        raise ValueError(f"in <{tag}>, {error}") from error
    if len(values) != count:
        raise ValueError(f"<{tag}> has {len(values)} numbers where {count} belong")
    if not (np.abs(values) < _LARGEST_WEIGHT).all():
        raise ValueError(f"<{tag}> has a number that is not finite")
    return values
