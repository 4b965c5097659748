"""Writing the XML model of OpenCV's `cv::dpm`.

OpenCV first scores a location with "PCA" filters, and then with the full ones. Any filters will do
for that first pass. Here the projection is the identity, the root's stand-in is our own cascade's
prefilter, and the parts' are blank. So one test prunes, and what passes is scored exactly.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from numpy.typing import ArrayLike

from findling.arrays import Floats
from findling.core.outputs import mark_of, replacing
from findling.data.parsing.json_xml import add_texts, xml_text
from findling.dpm.cascade.thresholds import PruningThresholds
from findling.dpm.exchange.octaves import to_octaves
from findling.dpm.exchange.stars import Component
from findling.features.hog import CHANNELS
from findling.features.pyramid import Pyramid

_NO_PRUNING = -1e9


def write_opencv_model(
    path: Path,
    components: Sequence[Component],
    pyramid: Pyramid,
    margin: float,
    pruning: Sequence[PruningThresholds],
    bar: float,
) -> None:
    """`margin` is the threshold. With `pruning`, locations with a bound under `bar` are cut."""
    roots = [component.root for component in components]
    parts = [part for component in components for part in component.parts]
    sizes = [len(component.parts) for component in components]
    biases = np.array([to_octaves(component.bias, pyramid.interval) for component in components])
    offsets = biases[:, 1:].max(axis=1)
    limits = [np.full(4 * (size + 1), _NO_PRUNING) for size in sizes]
    for own, tests in zip(limits, pruning, strict=False):
        own[1] = bar - tests.stages[0, 2]
    rows, cols = np.max([weights.shape[:2] for weights in roots], axis=0)

    root = add_texts(
        Element("opencv_storage"),
        SBin=pyramid.cell,
        NumComponents=len(components),
        NumFeatures=CHANNELS,
        Interval=pyramid.interval,
        MaxSizeX=cols,
        MaxSizeY=rows,
        PCADim=CHANNELS,
        ScoreThreshold=_text(margin),
        Bias=_text(offsets),
        NumParts=_text(sizes),
    )
    _add_matrix(root, "PCAcoeff", np.eye(CHANNELS, dtype=np.float32))
    _add_matrices(root, "RootFilters", roots)
    _add_matrices(root, "RootPCAFilters", [tests.prefilter for tests in pruning] or roots)
    _add_matrices(root, "PartFilters", [part.weights for part in parts])
    _add_matrices(root, "PartPCAFilters", [np.zeros((1, CHANNELS), np.float32)] * len(parts))
    _add_rows(root, "PrunThreshold", limits)
    _add_rows(root, "Anchor", [(part.x, part.y) for part in parts])
    _add_rows(root, "Deformation", [part.cost for part in parts])
    _add_rows(root, "PartOrder", [2 * list(range(size + 1)) for size in sizes])
    _add_rows(root, "LocationWeight", biases - offsets[:, None])
    preamble = f'<?xml version="1.0"?>\n<!-- {mark_of("export")} -->\n'
    with replacing(path) as draft:
        draft.write_text(preamble + xml_text(root), encoding="ascii")


def _add_group(parent: Element, tag: str) -> Element:
    group = SubElement(parent, tag)
    group.text = " "  # OpenCV refuses a tag that closes itself.
    return group


def _add_matrices(parent: Element, tag: str, matrices: Iterable[Floats]) -> None:
    group = _add_group(parent, tag)
    for matrix in matrices:
        _add_matrix(group, "_", matrix)


def _add_matrix(parent: Element, tag: str, matrix: Floats) -> None:
    element = SubElement(parent, tag, type_id="opencv-matrix")
    data = "\n".join(map(_text, matrix))
    add_texts(element, rows=len(matrix), cols=matrix[0].size, dt="d", data=data)


def _add_rows(parent: Element, tag: str, rows: Iterable[ArrayLike]) -> None:
    group = _add_group(parent, tag)
    for row in rows:
        add_texts(group, _=_text(row))


def _text(values: ArrayLike) -> str:
    return " ".join(map(str, np.ravel(values)))
