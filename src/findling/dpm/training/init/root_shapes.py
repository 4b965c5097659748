"""Choosing components, windows and zoom from the shapes and sizes of the boxes."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles, Ints
from findling.core import boxes as geometry
from findling.data.dataset import Dataset
from findling.dpm.training.mixture import Mixture, Star
from findling.features.pyramid import Pyramid

log = logging.getLogger(__name__)

CELL = Pyramid().cell
_SIDES = (5.0, 8.0)  # The square root of a root filter's cells, from small objects to large.
_MIN_CELLS = 2
_MAX_CELLS = 24
_MAX_ZOOM = 2.0
_FINEST_CELL = 1.0  # In pixels, where even the typical object is too small for that zoom.
_MAX_COMPONENTS = 3
_BOXES_PER_COMPONENT = 4
_ASPECT_SPREAD = 0.2
_SMALLER = 0.7
_PAPER_AREAS = (3000, 5000)
_MAX_TOO_SMALL = 0.25  # Of the boxes of a class, without a warning.


def box_sizes(data: Dataset) -> list[Doubles]:
    """For each class, the width and height of its usable boxes."""
    boxes = np.concatenate([sample.boxes[sample.usable] for sample in data])
    labels = np.concatenate([sample.labels[sample.usable] for sample in data])
    return [geometry.sizes(boxes[labels == name]).astype(float) for name in data.classes]


def aspect_groups(sizes: Doubles, count: int) -> Ints:
    """The group of each (width, height): runs of equal length by rising height over width."""
    ranks = np.argsort(np.argsort(sizes[:, 1] / sizes[:, 0], kind="stable"))
    return ranks * min(count, len(sizes)) // len(sizes)


def component_count(sizes: Doubles) -> int:
    """The fewest components under which most boxes have nearly their component's shape."""
    aspects = np.log(sizes[:, 1] / sizes[:, 0])
    limit = int(np.clip(len(sizes) // _BOXES_PER_COMPONENT, 1, _MAX_COMPONENTS))
    for count in range(1, limit):
        groups = aspect_groups(sizes, count)
        usual = np.array([np.median(aspects[groups == group]) for group in range(count)])
        if np.abs(aspects - usual[groups]).mean() <= _ASPECT_SPREAD:
            return count
    return limit


def paper_mixture(sizes: Doubles, groups: Ints) -> Mixture:
    """A blank mixture with the original's roots: the modal aspect, at a fairly small area."""
    stars = []
    for group in range(groups.max() + 1):
        widths, heights = sizes[groups == group].T
        centres = np.linspace(-2, 2, 201)
        density = np.exp(-(((centres[:, None] - np.log(heights / widths)) / 0.4) ** 2))
        area = np.clip(np.quantile(widths * heights, 0.2), *_PAPER_AREAS)
        stars.append(_star(np.sqrt(area) / CELL, np.exp(centres[density.sum(axis=1).argmax()])))
    return Mixture(tuple(stars))


def paper_zoom(smallest: float | None) -> float:
    """The zoom at which the original's largest root, of about 70 pixels, fits `smallest`."""
    return 1.0 if smallest is None else float(np.sqrt(_PAPER_AREAS[1]) / smallest)


def fitted_mixtures(
    sizes: Sequence[Doubles], groups: Sequence[Ints], smallest: float | None
) -> tuple[list[Mixture], float]:
    """A blank mixture for each class's boxes, and the zoom that the finest of them needs."""
    scales = [_scale(np.sqrt(own.prod(axis=1)), smallest) for own in sizes]
    finest_cell = min(scale.cell for scale in scales)
    mixtures = []
    for own, own_groups, scale in zip(sizes, groups, scales, strict=True):
        aspects = np.log(own[:, 1] / own[:, 0])
        stars = tuple(
            _star(scale.side, np.exp(np.median(aspects[own_groups == group])))
            for group in range(own_groups.max() + 1)
        )
        # The first octave is only for parts, so a root on the finest cells is at octave 1.
        extents = np.array([_SMALLER * scale.min_size, scale.min_size / 1.1, scale.max_size * 1.1])
        start, low, high = (1 + np.log2(extents / scale.side / finest_cell)).tolist()
        start = max(min(start, 1 + np.log2(scale.cell / finest_cell)), 1.0)
        mixtures.append(Mixture(stars, finest=start, usual=(low, high)))
    return mixtures, CELL / finest_cell


def warn_of_small_boxes(
    data: Dataset, mixtures: Sequence[Mixture], zoom: float, min_iou: float
) -> None:
    """Warn of each class that has many boxes too small for any root to match."""
    for name, sizes, mixture in zip(data.classes, box_sizes(data), mixtures, strict=True):
        min_cells = min(star.rows * star.cols for star in mixture.stars)
        min_area = min_iou * min_cells * (CELL / zoom) ** 2
        if (small := int((sizes.prod(axis=1) < min_area).sum())) > _MAX_TOO_SMALL * len(sizes):
            log.warning(
                "%d of the %d boxes of %s are under %.0f pixels across, too small for this model "
                "to find. Lower the setting `smallest`, or use larger pictures.",
                *(small, len(sizes), name, min_area**0.5),
            )


class _RootScale(NamedTuple):
    """A root's side in cells, and in pixels its finest cell and the range of the objects."""

    side: float
    cell: float
    min_size: float
    max_size: float


def _scale(extents: Doubles, smallest: float | None) -> _RootScale:
    min_size, small, median, max_size = np.quantile(extents, [0, 0.1, 0.5, 1]).tolist()
    small = smallest or min(0.9 * small, _SMALLER * median)
    side = float(np.clip(small / CELL, *_SIDES))
    if smallest:
        return _RootScale(side, smallest / side, min(min_size, smallest), max_size)
    # Enlarging costs time, so it serves the small objects but not the very smallest.
    cell = max(min(small / side, max(_SMALLER * min_size / side, CELL)), CELL / _MAX_ZOOM)
    return _RootScale(side, min(cell, max(median / side, _FINEST_CELL)), min_size, max_size)


def _star(side: float, aspect: float) -> Star:
    shape = np.floor(side * np.sqrt([aspect, 1 / aspect]) + 0.5).clip(_MIN_CELLS, _MAX_CELLS)
    return Star.blank(int(shape[0]), int(shape[1]))
