"""The sizes that a model was trained on, and how a picture of another size is shown to it."""

import math
from dataclasses import asdict, dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from findling.core import boxes as geometry
from findling.core.arrays import Doubles, Pixels, Reals
from findling.core.detections import Detections
from findling.core.detector import Detector
from findling.core.errors import FindlingError
from findling.data.overlaps import are_cut_out
from findling.media.raster import MAX_PIXELS
from findling.media.reader import PictureReader
from findling.workflow.tiling import Tiling

if TYPE_CHECKING:
    from findling.data.dataset import Dataset, Sample

Range = tuple[float, float]

_NEAR = 1.5  # Sizes within this factor count as alike.
_SLACK = 1.25  # A detector does not mind a zoom that is off by this factor.
_CONTEXT = 1.25  # The room that an object needs, against its length.
_TILES_IN_OVERLAPS = 2.5
_BEYOND_CROPS = 4  # Crops come at one size, and the objects in scenes up to this much larger.
_LEAST_SPREAD = 0.25
_GRAIN_LOOKS, _GRAIN_PIXELS, _GRAIN_ROWS = 6, 10_000_000, 200


@dataclass(frozen=True)
class Framing:
    """The size of a picture or an object is the root of its area, in pixels.

    Attributes:
        usual: the width and height of the middling training picture.
        whole: whether the detector brings whole pictures to one size. Objects are then measured
            as if their pictures had the usual size.
        pictures: the least and the greatest size of the training pictures.
        objects: the sizes that nine in ten of their objects lie between.
        longest: the longer side of the largest objects.
        crowd: how many objects a labelled picture has, as a rule.
        classes: the usual size of each, and the spread of its logarithm.
        grain: of the smoothest among a few training pictures.
    """

    usual: tuple[int, int]
    whole: bool
    pictures: Range
    objects: Range
    longest: float
    crowd: float
    classes: dict[str, Range]
    grain: float

    @classmethod
    def of(cls, data: "Dataset", detector: Detector, read: PictureReader) -> Self:
        labelled = [sample for sample in data if sample.clear.any()]
        shapes = sorted(((sample.width, sample.height) for sample in labelled), key=math.prod)
        usual = shapes[len(shapes) // 2]
        whole = detector.rescales and _size(usual) <= _NEAR * detector.tile
        zooms = [_size(usual) / _size((s.width, s.height)) if whole else 1 for s in labelled]
        boxes = np.vstack([s.boxes[s.clear] * z for s, z in zip(labelled, zooms, strict=True)])
        labels = np.concatenate([sample.labels[sample.clear] for sample in labelled])
        sizes = object_sizes(boxes)
        logs = {name: np.log(sizes[labels == name]) for name in sorted(set(labels.tolist()))}
        looks = max(min(_GRAIN_LOOKS, _GRAIN_PIXELS // math.prod(usual)), 1)
        grains = [_grain_of(s, read) for s in labelled[:: math.ceil(len(labelled) / looks)]]
        pictures = _size(shapes[0]), _size(shapes[-1])
        longest = float(np.quantile(geometry.sizes(boxes).max(axis=1), 0.99, method="higher"))
        if are_cut_out(labelled) and not whole:  # No picture is a finer copy of a crop.
            pictures, longest = (1.0, math.sqrt(MAX_PIXELS)), _BEYOND_CROPS * longest
        return cls(
            usual=usual,
            whole=whole,
            pictures=pictures,
            objects=tuple(np.quantile(sizes, [0.05, 0.95]).tolist()),
            longest=longest,
            crowd=float(np.median([sample.clear.sum() for sample in labelled])),
            classes={name: (math.exp(own.mean()), float(own.std())) for name, own in logs.items()},
            grain=min(grains),
        )

    def tilings(self, detector: Detector, picture: Pixels, wanted: Range | None) -> list[Tiling]:
        """The one way to search a picture or, the likelier first, two to choose between.

        A picture of quite another size is either a field of another extent at the training
        pictures' magnification, or their scene at another resolution.
        """
        size = _size(picture.shape[:2])
        field, scene = 1.0, _size(self.usual) / size
        if not self.pictures[0] / _NEAR <= size <= self.pictures[1] * _NEAR:
            zooms = [scene, field] if self.whole else [field, scene]
        elif self.whole and not wanted:
            return [Tiling.whole(picture)]
        else:
            zooms = [scene if self.whole else field]
        if wanted:
            least, most = sorted(np.divide(self.objects, wanted).tolist())
            zooms = [_within(zoom, least, most) for zoom in zooms]
            if (size * least) ** 2 > 4 * MAX_PIXELS:
                raise FindlingError(
                    f"For objects of {wanted[0]:g} to {wanted[1]:g} pixels, the picture would be "
                    f"enlarged {least:.0f} times, which is too much. Raise object_size."
                )
        if max(zooms) < _NEAR * min(zooms):
            del zooms[1:]
        side = detector.tile
        if not detector.rescales:
            side = math.ceil(max(side, _TILES_IN_OVERLAPS * _CONTEXT * self.longest))
        shape = self.usual if self.whole else (side, side)
        return [self._cut(picture, zoom, shape, detector.rescales) for zoom in zooms]

    def for_probes(self, tiling: Tiling, detector: Detector, picture: Pixels) -> Tiling:
        """Pieces about as large as a training picture, with room for a whole object."""
        if detector.rescales:
            return tiling
        shape = np.minimum(self.usual, detector.tile).clip(min=_NEAR * self.longest)
        return self._cut(picture, tiling.zoom, tuple(shape.tolist()), exact=False)

    def typicality(self, found: Detections, zoom: float) -> Doubles:
        """From 0 to 1: how usual each object's size is for its class, at this zoom."""
        known = [self.classes.get(name, (1.0, math.inf)) for name in found.labels.tolist()]
        usual, spread = np.reshape(known, (-1, 2)).T
        gaps = np.log(object_sizes(found.boxes) * zoom / usual) / spread.clip(min=_LEAST_SPREAD)
        weights: Doubles = np.exp(-((np.abs(gaps) - 1).clip(min=0) ** 2) / 2)
        return weights

    def header(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def restore(cls, header: dict[str, Any]) -> Self:
        ranges = {name: tuple(header[name]) for name in ("usual", "pictures", "objects")}
        classes = {name: tuple(size) for name, size in header["classes"].items()}
        fields: dict[str, Any] = header | ranges | {"classes": classes}
        return cls(**fields)

    def _cut(self, picture: Pixels, zoom: float, shape: tuple[int, ...], exact: bool) -> Tiling:
        """Into pieces that have a `shape` once they are zoomed, unless it is about that already."""
        excess = _size(picture.shape[:2]) * zoom / _size(shape)
        if excess < _SLACK and (excess > 1 / _SLACK or not exact):
            return Tiling.whole(picture, zoom)
        overlap = min(_CONTEXT * self.longest, min(shape) / 2)
        return Tiling(zoom, (shape[0] / zoom, shape[1] / zoom), overlap / zoom, exact)


def grain(picture: Pixels) -> float:
    """How much neighbouring pixels differ, against those four apart: from 0 for noise to -1.4."""
    rows = picture[:: 1 + len(picture) // _GRAIN_ROWS].sum(axis=2, dtype=np.int16)
    near, far = (np.abs(rows[:, step:] - rows[:, :-step]).sum() + 1 for step in (1, 4))
    return math.log(near / far)


@lru_cache(_GRAIN_LOOKS)  # Training assembles a model for each exam.
def _grain_of(sample: "Sample", read: PictureReader) -> float:
    try:
        return grain(read(sample.path))
    except FindlingError:  # The method reports a damaged picture.
        return 0.0


def object_sizes(boxes: Reals) -> Doubles:
    sizes: Doubles = np.sqrt(geometry.areas(boxes), dtype=np.float64)
    return sizes


def _within(zoom: float, least: float, most: float) -> float:
    """Users give loose bounds, so a zoom that nearly fits is left as it is."""
    return zoom if least / _SLACK <= zoom <= most * _SLACK else min(max(zoom, least), most)


def _size(shape: tuple[int, ...]) -> float:
    return math.sqrt(math.prod(shape))
