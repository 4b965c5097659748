"""Measuring which of two scales suits a picture of an unfamiliar size.

At the right scale the detections are confident, and have the sizes that their classes had in
training. At the wrong one they are parts or clumps of objects, or objects of unusual sizes.
"""

import logging
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from findling.arrays import Pixels
from findling.core.detections import Detections
from findling.runtime.parallel.threads import parallel_map
from findling.workflow.scaling.tiling import Tile, Tiling
from findling.workflow.scaling.training_sizes import Rescale, TrainingSizes

log = logging.getLogger(__name__)

Item = TypeVar("Item")

_MIN_TILES, _MAX_TILES = 3, 9
_MIN_FIT_RATIO = 1.25  # Of the better scale to the worse.
_MIN_FIT = 0.5  # Against a scale with no objects, whose sample of tiles may have missed them.
_MAX_COUNT_RATIO = 10  # One good false detection must not outweigh a slide full of objects.

_MESSAGES: dict[Rescale, str] = {
    False: "are searched at their own scale, as another area at the training magnification. "
    "If they show the same view at another resolution, use --set rescale=true.",
    True: "are rescaled to the size of the training pictures. "
    "If they have the training magnification, use --set rescale=false.",
    "both": "differ in size from the training pictures, and show no clear sign of their scale, so "
    "they are searched at two scales. That is slower and can add false detections. Use --set "
    "rescale=false if they have the training magnification, or --set rescale=true if they show "
    "the same view at another resolution.",
}


class ScaleFit(NamedTuple):
    """The sum of how well some detections fit, each from 0 to 1, and their number."""

    total: float = 0.0
    objects: int = 0

    @property
    def mean(self) -> float:
        return self.total / max(self.objects, 1)

    def plus(self, other: "ScaleFit") -> "ScaleFit":
        return ScaleFit(self.total + other.total, self.objects + other.objects)


class ScaleEvidence(NamedTuple):
    """The fit at the pictures' own scale and when rescaled, and how many pictures had objects."""

    same_scale: ScaleFit = ScaleFit()
    rescaled: ScaleFit = ScaleFit()
    pictures: int = 0

    @staticmethod
    def of_picture(same_scale: ScaleFit, rescaled: ScaleFit) -> "ScaleEvidence":
        return ScaleEvidence(same_scale, rescaled, int(same_scale.objects + rescaled.objects > 0))

    def plus(self, other: "ScaleEvidence") -> "ScaleEvidence":
        fits = self.same_scale.plus(other.same_scale), self.rescaled.plus(other.rescaled)
        return ScaleEvidence(*fits, self.pictures + other.pictures)

    @property
    def choice(self) -> Rescale:
        """Whether to rescale, or "both" if neither scale is clearly better."""
        worse, better = sorted([self.same_scale, self.rescaled], key=lambda fit: fit.mean)
        is_clear = better.mean > (_MIN_FIT_RATIO * worse.mean if worse.objects else _MIN_FIT)
        is_outnumbered = worse.objects > _MAX_COUNT_RATIO * better.objects
        return better is self.rescaled if is_clear and not is_outnumbered else "both"


@dataclass(frozen=True)
class ScaleProbe:
    """Searches a few tiles of a picture at each scale.

    Attributes:
        search: gives the objects of one tile that reach the model's own `threshold`.
    """

    picture: Pixels
    training_sizes: TrainingSizes
    search: Callable[[Tiling, Tile], Detections]
    threshold: float

    def evidence(self, tilings: Sequence[Tiling]) -> ScaleEvidence:
        """The fits of the two `tilings`. The finer one stops as soon as the choice is clear."""
        coarse, fine = sorted(tilings, key=lambda tiling: tiling.zoom)
        *_, coarse_fit = self._running_fits(coarse)
        with closing(self._running_fits(fine)) as fits:
            for count, fit in enumerate(fits, 1):
                pair = (fit, coarse_fit) if fine is tilings[0] else (coarse_fit, fit)
                evidence = ScaleEvidence.of_picture(*pair)
                if count >= _MIN_TILES and fit.objects and evidence.choice != "both":
                    break
        return evidence

    def _running_fits(self, tiling: Tiling) -> Generator[ScaleFit, None, None]:
        """The fit so far, after each of a fixed random sample of tiles."""
        sample, fit = fixed_sample(tiling.tiles(self.picture), _MAX_TILES), ScaleFit()
        with closing(parallel_map(partial(self.search, tiling), sample)) as results:
            for found in results:
                confidence = (found.scores - self.threshold) / max(1 - self.threshold, 1e-6)
                total = confidence @ self.training_sizes.typicality(found, tiling.zoom)
                yield (fit := fit.plus(ScaleFit(float(total), len(found))))


def fixed_sample(items: Sequence[Item], count: int) -> list[Item]:
    """A random sample that is the same in every run. Neighbouring tiles or pictures are alike."""
    return [items[index] for index in np.random.default_rng(0).permutation(len(items))[:count]]


def log_choice(size: tuple[int, ...], choice: Rescale, logged: set[Rescale]) -> None:
    """Log what was chosen for pictures of a width and height, unless it is `logged` already."""
    if choice not in logged:
        logged.add(choice)
        level = logging.WARNING if choice == "both" else logging.INFO
        log.log(level, "Pictures of about %d x %d pixels %s", *size, _MESSAGES[choice])
