"""A contact sheet: a data set's pictures, small, with their labels drawn in."""

import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from findling.data.dataset import Dataset, Sample
from findling.drawing.overlay import Canvas, colour_of, font
from findling.errors import FindlingError
from findling.media.pictures.loading import as_pixels
from findling.runtime.parallel.threads import parallel_map

MAX_PICTURES = 48

_SIDE, _GAP, _CAPTION = 320, 8, 18
_MAX_CAPTIONS = 20
_LONGEST_NAME = 44
_BACKGROUND, _TEXT_COLOUR = (32, 32, 32), (230, 230, 230)


def contact_sheet(data: Dataset) -> Image.Image:
    """A grid of up to `MAX_PICTURES` pictures that shows every class."""
    chosen = _chosen(data.samples)
    tiles = list(parallel_map(lambda sample: _tile(sample, data.classes), chosen))
    columns = math.ceil(math.sqrt(len(tiles) * 0.75))
    across, down = _SIDE + _GAP, max(tile.height for tile in tiles) + _CAPTION + _GAP
    size = _GAP + across * columns, _GAP + down * math.ceil(len(tiles) / columns)
    sheet = Image.new("RGB", size, _BACKGROUND)
    pen = ImageDraw.Draw(sheet)
    for at, (sample, tile) in enumerate(zip(chosen, tiles, strict=True)):
        left, top = _GAP + across * (at % columns), _GAP + down * (at // columns)
        name = sample.path.name + (f" ({sample.split})" if sample.split else "")
        pen.text((left, top), name[-_LONGEST_NAME:], _TEXT_COLOUR, font(12))
        sheet.paste(tile, (left, top + _CAPTION))
    return sheet


def _chosen(samples: Sequence[Sample]) -> list[Sample]:
    """One for each class, and the rest spread evenly through the data set."""
    by_class = {name: at for at, sample in enumerate(samples) for name in sample.labels.tolist()}
    chosen = set(list(dict.fromkeys(by_class.values()))[:MAX_PICTURES])
    others = [at for at in range(len(samples)) if at not in chosen]
    count = min(MAX_PICTURES - len(chosen), len(others))
    chosen |= {others[step * len(others) // count] for step in range(count)}
    return [samples[at] for at in sorted(chosen)]


def _tile(sample: Sample, classes: Sequence[str]) -> Image.Image:
    """Masks are tinted, and the boxes of difficult objects and crowds are thin."""
    scale = _SIDE / max(sample.width, sample.height)
    size = max(round(sample.width * scale), 1), max(round(sample.height * scale), 1)
    colours = [colour_of(classes.index(name)) for name in sample.labels.tolist()]
    try:
        image = Image.fromarray(as_pixels(sample.path)).resize(size, reducing_gap=2)
        for at, colour in enumerate(colours):
            if (mask := sample.mask(at)) is not None:
                tint = Image.fromarray(mask.astype(np.uint8) * 100)
                image.paste(colour, mask=tint.resize(size, Image.Resampling.BOX))
    except FindlingError:  # It is among the problems, and its boxes are still worth seeing.
        image = Image.new("RGB", size, "grey")
    canvas, boxes = Canvas(np.asarray(image)), sample.boxes * scale
    for box, colour, usable in zip(boxes, colours, sample.usable, strict=True):
        canvas.box(box, colour, thin=not usable)
    if len(boxes) <= _MAX_CAPTIONS:
        for box, colour, name in zip(boxes, colours, sample.labels.tolist(), strict=True):
            canvas.caption(box, name, colour)
    return canvas.image
