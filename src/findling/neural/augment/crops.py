"""Crop samplers, which choose the region of a picture to train on. It may pass the edges."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from findling.arrays import Reals
from findling.core import boxes as geometry

_OVERHANG = 0.1
_MIN_IOUS = (0.1, 0.3, 0.5, 0.7, 0.9, 0.0)
_CROP_TRIES = 50


class CropRequest(NamedTuple):
    """What a crop sampler is given, in pixels of the picture."""

    size: Reals  # Of the picture.
    boxes: Reals
    focus: Reals  # A box that the crop must contain.
    span: float  # The side of a crop at the network's usual zoom.


CropSampler: TypeAlias = Callable[[CropRequest, Generator], Reals]


def around(request: CropRequest, random: Generator, scale_jitter: float) -> Reals:
    """A region around the focus, up to `exp(scale_jitter)` times larger or smaller."""
    scale = random.uniform(-scale_jitter, scale_jitter)
    logs = scale + random.uniform(-scale_jitter, scale_jitter, 2) / 4
    return _containing(request, request.span * np.exp(logs), random, _OVERHANG)


def moved_edges(request: CropRequest, random: Generator, jitter: float) -> Reals:
    """YOLO v1: each edge of the picture, or of a tile of a large one, moves in or out."""
    region = _containing(request, np.minimum(request.size, request.span), random, 0.0)
    return region + np.tile(geometry.sizes(region), 2) * random.uniform(-jitter, jitter, 4)


def on_canvas(request: CropRequest, random: Generator, jitter: float) -> Reals:
    """YOLO v2: the picture changes its aspect, and lies anywhere on a square that just holds it."""
    stretch = 1 + random.uniform(-jitter, jitter, 2)
    size = (request.size * stretch).max() / stretch
    corner = random.uniform(0, 1, 2) * (request.size - size)
    return np.concatenate([corner, corner + size])


def zoomed_out_and_cropped(request: CropRequest, random: Generator) -> Reals:
    """SSD: half of the pictures lie on a canvas of up to four times their size before the crop."""
    size = request.size * (random.uniform(1, 4) if random.random() < 0.5 else 1)
    corner = random.uniform(0, 1, 2) * (request.size - size)
    return sample_crop(np.concatenate([corner, corner + size]), request.boxes, random)


def around_and_cropped(request: CropRequest, random: Generator, scale_jitter: float) -> Reals:
    """SSD's crops, mild enough to keep objects near the sizes that they really have."""
    region = around(request._replace(span=1.15 * request.span), random, scale_jitter)
    return sample_crop(region, request.boxes, random, min_side=0.75, max_aspect=1.2)


def sample_crop(
    region: Reals, boxes: Reals, random: Generator, min_side: float = 0.3, max_aspect: float = 2
) -> Reals:
    """SSD's sampler: the region itself, or a crop that has a certain IoU with some box."""
    choices = [region]
    for min_iou in _MIN_IOUS:
        sides = random.uniform(min_side, 1, _CROP_TRIES)
        aspects = random.uniform(1 / max_aspect, max_aspect, _CROP_TRIES).clip(sides**2, sides**-2)
        fractions = sides[:, None] * aspects[:, None] ** [0.5, -0.5]
        corners = random.uniform(0, 1, fractions.shape) * (1 - fractions)
        crops = np.hstack([corners, corners + fractions]) * np.tile(geometry.sizes(region), 2)
        crops += np.tile(region[:2], 2)
        choices += [*crops[geometry.iou(crops, boxes).max(axis=1, initial=0) >= min_iou][:1]]
    return choices[random.integers(len(choices))]


def _containing(request: CropRequest, size: Reals, random: Generator, overhang: float) -> Reals:
    slack = np.abs(size - geometry.sizes(request.focus))
    centre = geometry.centres(request.focus) + slack * random.uniform(-0.5, 0.5, 2)
    reach = np.abs(request.size - size) / 2 + size * overhang * random.uniform(-1, 1, 2).clip(min=0)
    middle = request.size / 2
    return geometry.from_centres(centre.clip(middle - reach, middle + reach), size)
