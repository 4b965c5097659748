"""Detections and heat maps over a picture."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from PIL import Image

from findling.arrays import Flags, Floats, Pixels
from findling.core.boxes import areas
from findling.core.detections import Detections
from findling.core.masks import MaskPatch, first_centre
from findling.drawing.canvas import Canvas, Colour, colour_of
from findling.drawing.legend import add_legend
from findling.drawing.styles import Style

_HOTTEST_OPACITY = 0.6
_HIDDEN_BELOW = 0.5


def draw_detections(
    pixels: Pixels, detections: Detections, classes: Sequence[str] = (), style: Style | None = None
) -> Image.Image:
    """`draw_objects`, above a legend."""
    return with_counts(draw_objects(pixels, detections, classes, style), detections, classes)


def draw_objects(
    pixels: Pixels, detections: Detections, classes: Sequence[str] = (), style: Style | None = None
) -> Image.Image:
    """A copy of the picture with its objects. By default they get captions, unless it is crowded.

    A class has the same colour in every picture. Given a model's `classes`, their colours are as
    far apart as can be.
    """
    found = detections.best_first()[::-1]  # The best are drawn last, and so on top.
    canvas, labels = Canvas(pixels, found.boxes), found.labels.tolist()
    colours = [*map(_class_colours(labels, classes).__getitem__, labels)]
    captions = [f"{name} {score:.2f}" for name, score in zip(labels, found.scores, strict=True)]
    style = style or ("outlines" if canvas.is_crowded(captions) else "captions")
    if style == "dots":
        for box, colour in zip(found.boxes, colours, strict=True):
            canvas.dot(box, colour)
    elif style == "outlines":
        _draw_outlines(canvas, found, colours)
    else:
        _draw_boxes(canvas, found, colours)
    if style == "captions":
        for box, caption, colour in zip(found.boxes, captions, colours, strict=True):
            canvas.caption(box, caption, colour)
    return canvas.image


def with_counts(image: Image.Image, found: Detections, classes: Sequence[str] = ()) -> Image.Image:
    """The drawing, above a legend of the classes that were found."""
    counts = Counter(found.labels.tolist())
    names = [name for name in dict.fromkeys([*classes, *sorted(counts)]) if name in counts]
    return add_legend(image, {name: counts[name] for name in names}, _class_colours(names, classes))


def _class_colours(names: Sequence[str], classes: Sequence[str]) -> dict[str, Colour]:
    return {name: colour_of(classes.index(name) if name in classes else name) for name in {*names}}


def _draw_outlines(canvas: Canvas, found: Detections, colours: Sequence[Colour]) -> None:
    """The contour of each mask, or else a thin box."""
    for row, colour in enumerate(colours):
        if found.has_masks and (patch := found.patch(row, *canvas.image.size)).foreground.any():
            canvas.mask(patch, colour, tinted=False)
        else:
            canvas.box(found.boxes[row], colour, thin=True)


def _draw_boxes(canvas: Canvas, found: Detections, colours: Sequence[Colour]) -> None:
    """Each box, over the masks and the parts."""
    for row, colour in enumerate(colours):
        if found.has_masks:
            canvas.mask(found.patch(row, *canvas.image.size), colour)
        parts, visibility = found.parts[row], found.visibility[row]
        if (hidden := visibility < _HIDDEN_BELOW).any():
            canvas.hatch(_hidden_area(parts, hidden, *canvas.image.size))
        # Parts that have a visibility are many and nested. Their outlines would bury a crowd.
        for part in parts[np.isnan(visibility)]:
            canvas.box(part, colour, thin=True)
    for box, colour in zip(found.boxes, colours, strict=True):
        canvas.box(box, colour)


def _hidden_area(parts: Floats, hidden: Flags, width: int, height: int) -> MaskPatch:
    """The pixels of the hidden parts. Where parts overlap, the smallest decides."""
    present = np.flatnonzero(np.isfinite(parts).all(axis=1))
    order = present[np.argsort(-areas(parts[present]))]
    xs, ys = first_centre(parts[order, ::2], width), first_centre(parts[order, 1::2], height)
    left, top = xs.min(initial=width), ys.min(initial=height)
    right, bottom = xs.max(initial=left), ys.max(initial=top)
    area = np.zeros((bottom - top, right - left), np.bool_)
    for cols, rows, is_hidden in zip(xs - left, ys - top, hidden[order], strict=True):
        area[slice(*rows), slice(*cols)] = is_hidden
    return MaskPatch(slice(top, bottom), slice(left, right), area)


def tint(pixels: Pixels, heat: Floats) -> Pixels:
    """A copy of the picture, in each class's colour where that class is the hottest."""
    image = Image.fromarray(pixels)
    colours = np.array([colour_of(class_id) for class_id in range(len(heat))], np.uint8)
    opacity = np.rint(255 * _HOTTEST_OPACITY * heat.max(axis=0).clip(0, 1)).astype(np.uint8)
    layer = Image.fromarray(np.dstack([colours[heat.argmax(axis=0)], opacity]))
    layer = layer.resize(image.size, Image.Resampling.BILINEAR)
    image.paste(layer, mask=layer)
    return np.array(image)
