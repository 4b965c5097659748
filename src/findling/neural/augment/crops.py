"""Ways to choose the region of a picture that a view shows. It may reach beyond the picture."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from findling.arrays import Reals
from findling.core import boxes as geometry

_OVERHANG = 0.1
_MIN_IOUS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.0)
_CROP_TRIES = 50


class Subject(NamedTuple):
    """What to look at, in pixels of the picture.

    Attributes:
        size: of the picture.
        focus: a box to keep in sight.
        span: the side of a region at the network's usual zoom.
    """

    size: Reals
    boxes: Reals
    focus: Reals
    span: float

    @property
    def whole(self) -> Reals:
        return np.array([0.0, 0.0, *self.size])


Framer: TypeAlias = Callable[[Subject, Generator], Reals]


def around(subject: Subject, random: Generator, zooming: float) -> Reals:
    """The focus, anywhere in a region that is up to `exp(zooming)` times larger or smaller."""
    logs = random.uniform(-zooming, zooming) + random.uniform(-zooming, zooming, 2) / 4
    return _holding(subject, subject.span * np.exp(logs), random, _OVERHANG)


def moved_edges(subject: Subject, random: Generator, jitter: float) -> Reals:
    """YOLO v1: each edge of the picture, or of a piece of a large one, moves in or out."""
    region = _holding(subject, np.minimum(subject.size, subject.span), random, 0.0)
    return region + np.tile(geometry.sizes(region), 2) * random.uniform(-jitter, jitter, 4)


def on_canvas(subject: Subject, random: Generator, jitter: float) -> Reals:
    """YOLO v2: the picture changes its aspect, and lies anywhere on a square that just holds it."""
    stretch = 1 + random.uniform(-jitter, jitter, 2)
    size = (subject.size * stretch).max() / stretch
    corner = random.uniform(0, 1, 2) * (subject.size - size)
    return np.concatenate([corner, corner + size])


def zoomed_out_and_cropped(subject: Subject, random: Generator) -> Reals:
    """SSD: half of the pictures lie on a canvas of up to four times their size before the crop."""
    size = subject.size * (random.uniform(1, 4) if random.random() < 0.5 else 1)
    corner = random.uniform(0, 1, 2) * (subject.size - size)
    return sample_crop(np.concatenate([corner, corner + size]), subject.boxes, random)


def around_and_cropped(subject: Subject, random: Generator, zooming: float) -> Reals:
    """SSD's crops, mild enough to keep objects near the sizes that they really have."""
    region = around(subject._replace(span=1.15 * subject.span), random, zooming)
    return sample_crop(region, subject.boxes, random, least_side=0.75, most_aspect=1.2)


def sample_crop(
    region: Reals, boxes: Reals, random: Generator, least_side: float = 0.3, most_aspect: float = 2
) -> Reals:
    """SSD's sampler: the region itself, or a crop that has a certain IoU with some box."""
    choices = [region]
    for least_iou in _MIN_IOUS:
        sides = random.uniform(least_side, 1, _CROP_TRIES)
        aspects = random.uniform(1 / most_aspect, most_aspect, _CROP_TRIES).clip(
            sides**2, sides**-2
        )
        shares = sides[:, None] * aspects[:, None] ** [0.5, -0.5]
        corners = random.uniform(0, 1, shares.shape) * (1 - shares)
        crops = np.hstack([corners, corners + shares]) * np.tile(geometry.sizes(region), 2)
        crops += np.tile(region[:2], 2)
        choices += [*crops[geometry.iou(crops, boxes).max(axis=1, initial=0) >= least_iou][:1]]
    return choices[random.integers(len(choices))]


def _holding(subject: Subject, size: Reals, random: Generator, overhang: float) -> Reals:
    slack = np.abs(size - geometry.sizes(subject.focus))
    centre = geometry.centres(subject.focus) + slack * random.uniform(-0.5, 0.5, 2)
    reach = np.abs(subject.size - size) / 2 + size * overhang * random.uniform(-1, 1, 2).clip(min=0)
    return geometry.from_centres(
        centre.clip(subject.size / 2 - reach, subject.size / 2 + reach), size
    )
