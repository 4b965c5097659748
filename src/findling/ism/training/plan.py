"""What the preset, the settings and the true boxes decide before any pixel is read."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from findling.arrays import Reals
from findling.core import boxes as geometry
from findling.data.allowed_overlaps import AllowedOverlaps
from findling.data.dataset import Dataset
from findling.data.statistics import are_cut_out
from findling.errors import FindlingError
from findling.ism.codebook import FeatureExtractor
from findling.ism.settings import IsmSettings
from findling.ism.verifier import HogWindow
from findling.ism.voting import Bandwidth

_RADIUS = 3.0
_SMALL, _TYPICAL = 56.0, 84.0  # The least that zooming makes of the smaller and typical objects.
_TINY = 24.0  # Pictures are enlarged further only to bring the typical object to this.
_FREE_ZOOM, _MAX_ZOOM, _SLACK = 1.5, 6.0, 1.25
_MIN_SIZE = 12.0  # That votes are counted for, once zoomed.
_BEYOND = (0.75, 1.5)  # How far the sizes to find lie outside those of the true boxes.
_BEYOND_CROPS = (0.75, 3.0)  # Crops do not show how large their objects are in a scene.
_MODES_PER_OBJECT = 6  # In as much picture as one of the smaller objects covers.
_CELLS, _PIXELS_PER_CELL = (30, 80), 36
_ENTRIES = 1500
_BANDWIDTH = Bandwidth(0.14, 0.3)
_PAPER_BANDWIDTH = Bandwidth(0.08, 0.15)  # 10 pixels for a car of 200 x 80, and a tenth in scale.
_PAPER_ENTRIES, _PAPER_IOU, _PAPER_SIMILARITY = 4000, 0.7, 0.7


@dataclass(frozen=True)
class ClassPlan:
    """The fields of a `VotingModel` that need no learning, and any verifier's window."""

    name: str
    sizes: tuple[float, float]
    bandwidth: Bandwidth
    area_per_mode: float
    nms_iou: float
    window: HogWindow | None


@dataclass(frozen=True)
class IsmPlan:
    """The plan of training. `similarity` and `mirror` are None where the pictures decide."""

    is_paper: bool
    extractor: FeatureExtractor
    similarity: float | None
    entries: int
    mirror: bool | None
    zoom: float
    cut_out: bool
    cross_class_iou: float
    classes: tuple[ClassPlan, ...]

    @classmethod
    def of(cls, data: Dataset, settings: IsmSettings) -> Self:
        paper = settings.preset == "paper"
        verify = not paper if settings.verify is None else settings.verify
        own_similarity = _PAPER_SIMILARITY if paper and settings.descriptor == "patch" else None
        every_box = np.concatenate([sample.boxes[sample.usable] for sample in data])
        labels = np.concatenate([sample.labels[sample.usable] for sample in data])
        boxes = {name: every_box[labels == name] for name in data.classes}
        zoom = _zoom(np.sqrt(geometry.areas(np.vstack(list(boxes.values())))), settings.smallest)
        cut_out, overlaps = are_cut_out(data.samples), AllowedOverlaps.of(data)
        classes = []
        for name, own in boxes.items():
            sizes = np.sqrt(geometry.areas(own)) * zoom
            small = max(float(np.quantile(sizes, 0.25)), _TINY)
            classes.append(
                ClassPlan(
                    name,
                    _sizes(name, sizes, settings, zoom, cut_out),
                    _PAPER_BANDWIDTH if paper else _BANDWIDTH,
                    small**2 / _MODES_PER_OBJECT * math.sqrt(len(boxes)),
                    _PAPER_IOU if paper else overlaps.within[name][0],
                    _window(own * zoom, rim=0 if cut_out else 1) if verify else None,
                )
            )
        return cls(
            paper,
            FeatureExtractor(settings.descriptor, _RADIUS, settings.contrast),
            settings.similarity or own_similarity,
            settings.entries or (_PAPER_ENTRIES if paper else _ENTRIES),
            settings.mirror if settings.mirror is not None else (paper or None),
            zoom,
            cut_out,
            overlaps.between,
            tuple(classes),
        )


def _zoom(sizes: Reals, smallest: float | None) -> float:
    small, typical = np.quantile(sizes, [0.1, 0.5]).tolist()
    if smallest:
        small, typical = min(small, smallest / _BEYOND[0]), min(typical, smallest)
    zoom = min(max(_SMALL / small, _TYPICAL / typical), max(_FREE_ZOOM, _TINY / typical), _MAX_ZOOM)
    return 1.0 if 1 / _SLACK < zoom < _SLACK else zoom


def _sizes(
    name: str, sizes: Reals, settings: IsmSettings, zoom: float, cut_out: bool
) -> tuple[float, float]:
    low, high = (np.quantile(sizes, [0.02, 1]) * (_BEYOND_CROPS if cut_out else _BEYOND)).tolist()
    low = settings.smallest * zoom if settings.smallest else low
    high = settings.largest * zoom if settings.largest else high
    if low > high:
        raise FindlingError(
            f"The sizes of {name} to find would run from {low / zoom:.0f} down to "
            f"{high / zoom:.0f} pixels. Lower the setting smallest, or raise largest."
        )
    return max(low, _MIN_SIZE), max(high, _MIN_SIZE)


def _window(boxes: Reals, rim: int) -> HogWindow:
    width, height = geometry.sizes(boxes).T
    cells = np.clip(np.median(width * height) / _PIXELS_PER_CELL, *_CELLS)
    aspect = np.median(width / height).clip(1 / 8, 8)
    cols, rows = (round(math.sqrt(cells * shape)) for shape in (aspect, 1 / aspect))
    return HogWindow(rows + 2 * rim, cols + 2 * rim, rim)
