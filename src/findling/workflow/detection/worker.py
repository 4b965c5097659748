"""Searching one picture: all that a worker does, on this machine or on a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from PIL import Image

from findling.arrays import Pixels
from findling.core.detections import Detections
from findling.core.detector import CascadeDetector
from findling.drawing.styles import Style
from findling.errors import FindlingError
from findling.media.pictures.loading import Picture, as_raster
from findling.media.pixel_size import PixelSize
from findling.media.sources import Source
from findling.workflow.detection.crops import cut_crops
from findling.workflow.detection.inputs import IN_MEMORY
from findling.workflow.detection.measurements import Measurements
from findling.workflow.model.model import Model
from findling.workflow.scaling.training_sizes import Rescale

_MIN_REPORTED_SCORE = 0.02  # Lower scores are slow to list, and not worth reporting.

DetectTask = tuple[Picture | None, str, Rescale | None, bool]
"""A picture, its name, its scale, and whether to look for the best score below the threshold."""


class FrameResult(NamedTuple):
    """The detections in one picture or video frame, or the `error` that prevented them.

    Attributes:
        best_score: the highest score that was seen, even if it is below the threshold.
        drawing, crops, measured: if they were asked for. There is a crop for each detection.
    """

    source: Source = IN_MEMORY
    frame: int = 0
    width: int = 0
    height: int = 0
    found: Detections = Detections()
    best_score: float = 0.0
    error: str = ""
    drawing: Image.Image | None = None
    crops: Sequence[Pixels] = ()
    measured: Measurements | None = None


@dataclass(frozen=True)
class DetectWorker:
    """Searches pictures. It writes nothing, so a cluster's workers need only read the disk."""

    model: Model
    threshold: float
    draws: bool = False
    heat: bool = False
    crops: bool = False
    style: Style | None = None
    measures: bool = False
    pixel_size: PixelSize | None = None

    def __call__(self, task: DetectTask) -> FrameResult:
        picture, name, rescale, probes = task
        if picture is None:
            return FrameResult()
        prefix = ""  # An error in reading names the picture itself.
        try:
            raster = as_raster(picture) if self.measures else None
            pixels, prefix = self.model.read(raster or picture), f"{name}: "
            found, best_score = self._search(pixels, rescale, probes)
        except FindlingError as error:
            return FrameResult(error=f"{prefix}{error}")
        except MemoryError:
            return FrameResult(error=f"{name} is too large for the memory. Shrink it.")
        return FrameResult(
            width=pixels.shape[1],
            height=pixels.shape[0],
            found=found,
            best_score=best_score,
            drawing=self._draw(picture, pixels, rescale, found) if self.draws else None,
            crops=cut_crops(pixels, found) if self.crops else (),
            measured=Measurements.of(raster, found, self.pixel_size) if raster else None,
        )

    def _search(
        self, pixels: Pixels, rescale: Rescale | None, probes: bool
    ) -> tuple[Detections, float]:
        """The detections and the best score, for which a probe looks below the threshold.

        One search at a low threshold gives both, but for two cases. A cascade would prune less,
        and so change the detections. An imported DPM would list every position, which is slow.
        """
        model, detector = self.model, self.model.detector
        min_score = min(_MIN_REPORTED_SCORE, self.threshold) if probes else self.threshold
        searches_twice = (
            min_score < self.threshold
            and isinstance(detector, CascadeDetector)
            and (detector.has_cascade or not model.calibration)
        )
        ranked = model.search(pixels, self.threshold if searches_twice else min_score, rescale)
        found = ranked.at_least(self.threshold)
        if searches_twice and not len(found):
            ranked = model.search(pixels, min_score, rescale)
        return found, float(ranked.scores.max(initial=0))

    def _draw(
        self, picture: Picture, pixels: Pixels, rescale: Rescale | None, found: Detections
    ) -> Image.Image:
        from findling.drawing.overlay import draw_objects, tint

        if self.heat:
            pixels = tint(pixels, self.model.heat(picture, rescale))
        return draw_objects(pixels, found, self.model.classes, self.style)
