"""Training pictures at hand: decoded once while they fit, at no more pixels than are of use."""

import logging
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from findling.core.arrays import Pixels
from findling.core.errors import FindlingError
from findling.data.dataset import Sample

log = logging.getLogger(__name__)

LEAST_SIDE = 2


def shelve(
    samples: Sequence[Sample],
    shrinks: Sequence[float],
    read: Callable[[Path], Pixels],
    most_bytes: float,
) -> Callable[[int], Pixels | None]:
    """A function from a sample's index to its shrunken pixels, or None if it proves damaged."""
    areas = [s.width * s.height * shrink**2 for s, shrink in zip(samples, shrinks, strict=True)]
    broken: set[int] = set()

    @lru_cache(max(1, int(most_bytes / (3 * np.mean(areas)))))
    def picture(index: int) -> Pixels | None:
        try:
            pixels = read(samples[index].path)
        except FindlingError as error:  # Its header was sound. The work so far is worth more.
            if index not in broken:
                broken.add(index)
                log.warning("%s Training goes on without it.", error)
            return None
        size = [max(LEAST_SIDE, round(side * shrinks[index])) for side in pixels.shape[1::-1]]
        if (size[1], size[0]) == pixels.shape[:2]:
            return pixels
        return np.array(Image.fromarray(pixels).resize((size[0], size[1]), Image.Resampling.BOX))

    return picture
