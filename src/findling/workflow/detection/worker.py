"""Searching one picture: all that a worker does for `detect`, here or on a cluster."""

import math
import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from findling.arrays import Pixels
from findling.core.boxes import clip
from findling.core.detections import Detections, check_threshold
from findling.errors import FindlingError
from findling.media.addresses import public_name
from findling.media.pictures.loading import Picture
from findling.media.video.footage import Footage
from findling.runtime.parallel.pool import Pool, open_pool
from findling.workflow.model.model import Model, ModelOrPath, as_model
from findling.workflow.scaling.selection import ScaleSelector
from findling.workflow.scaling.training_sizes import Rescale

_FAINTEST = 0.02  # Lower scores are slow to list, and not worth telling as a run's best.


class DetectTask(NamedTuple):
    """`best` is the highest score of the run so far, if it has searched any picture."""

    picture: Picture
    name: str
    best: float | None
    rescale: Rescale | None = None


class Sighting(NamedTuple):
    """`best` is the highest score seen, even if it fell short. `crops` has one for each object."""

    width: int
    height: int
    found: Detections
    best: float
    drawing: Image.Image | None
    crops: list[Pixels]


@dataclass(frozen=True)
class DetectWorker:
    """It writes nothing, so a cluster's workers need only read the shared disk."""

    model: Model
    threshold: float
    draws: bool
    heat: bool
    crops: bool

    def __call__(self, order: DetectTask | str) -> Sighting | str:
        """Text says why there is nothing to see."""
        if isinstance(order, str):
            return order
        model, culprit = replace(self.model, rescale=order.rescale), ""
        try:
            pixels = model.read(order.picture)
            culprit = f"{order.name}: "
            found, best = self._with_best_miss(model, pixels, order.best)
        except FindlingError as error:
            return f"{culprit}{error}"
        except MemoryError:
            return f"{order.name} is too large for the memory. Shrink it."
        drawing = self._draw(model, order.picture, pixels, found) if self.draws else None
        height, width, _ = pixels.shape
        boxes = clip(found.boxes, width, height) if self.crops else ()
        crops = [
            pixels[int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)] for x1, y1, x2, y2 in boxes
        ]
        return Sighting(width, height, found, best, drawing, crops)

    def _with_best_miss(
        self, model: Model, pixels: Pixels, best: float | None
    ) -> tuple[Detections, float]:
        """Until an object has passed, look also for those that beat the best score so far.

        A DPM's cascade prunes less in a deeper search, and results must not depend on how far the
        other workers have got. An imported DPM gives a faint score to every place. These two make
        a second search instead, and only if the run's first pictures come up empty.
        """
        floor = min(max(best or 0, _FAINTEST), self.threshold)
        prunes = getattr(model.detector, "cascade", None)
        apart = model.method == "dpm" and (prunes or not model.calibration)
        ranked = model.search(pixels, self.threshold if apart else floor)
        found = ranked.at_least(self.threshold)
        if apart and best is None and floor < self.threshold and not len(found):
            ranked = model.search(pixels, floor)
        return found, float(ranked.scores.max(initial=0))

    def _draw(
        self, model: Model, picture: Picture, pixels: Pixels, found: Detections
    ) -> Image.Image:
        from findling.drawing.overlay import draw_detections, tint

        ground = tint(pixels, model.heat(picture)) if self.heat else pixels
        return draw_detections(ground, found, model.classes)


def detect_each(
    model: ModelOrPath,
    pictures: Iterable[Picture] | Footage,
    threshold: float | None = None,
    *,
    cluster: str | None = None,
) -> Iterator[Detections]:
    """`model.detect` of each picture or frame, in order, on all cores or on a Dask cluster."""
    check_threshold(threshold)
    if isinstance(pictures, str | os.PathLike):
        raise FindlingError(
            f"{public_name(pictures)} is one path. Give a list of pictures, or a Footage."
        )
    with open_pool(cluster) as pool:
        yield from detect_in_order(as_model(model), pictures, threshold, pool)


def detect_in_order(
    model: Model, pictures: Iterable[Picture] | Footage, threshold: float | None, pool: Pool
) -> Generator[Detections, None, None]:
    """`detect_each` on a pool that is open already."""
    scales = ScaleSelector(model, pictures if isinstance(pictures, Sequence) else ())
    if isinstance(pictures, Footage):
        pictures = (frame.picture for frame in pictures.frames())
    pictures = (Path(one) if isinstance(one, str | os.PathLike) else one for one in pictures)
    tasks = ((picture, scales.select(picture)) for picture in pictures)
    return pool.map(partial(_detect, model, threshold), tasks)


def _detect(
    model: Model, threshold: float | None, task: tuple[Picture, Rescale | None]
) -> Detections:
    picture, rescale = task
    return replace(model, rescale=rescale).detect(picture, threshold)
