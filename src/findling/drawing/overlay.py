"""Boxes, masks, parts and captions over a picture."""

import colorsys
import zlib
from collections.abc import Sequence
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from findling.arrays import Flags, Floats, Pixels, Reals
from findling.core.boxes import areas
from findling.core.detections import Detections
from findling.core.masks import MaskPatch, first_centre

Colour = tuple[int, int, int]

_HUE_STEP = 0.381966  # The golden angle, as a fraction of the circle.
_HOTTEST_OPACITY, _MASK_OPACITY, _SHADE_OPACITY = 0.6, 0.35, 0.45
_HIDDEN_BELOW = 0.5
_SHADE, _HATCHING = (0, 0, 0), (255, 255, 255)


def draw_detections(
    pixels: Pixels, detections: Detections, classes: Sequence[str] = ()
) -> Image.Image:
    """A copy of the picture with each object's box, mask, parts, label and score.

    A class has the same colour in every picture. Given a model's `classes`, their colours are as
    far apart as can be.
    """
    canvas = Canvas(pixels)
    found = detections.best_first()[::-1]  # The best are drawn last, and so on top.
    labels = found.labels.tolist()
    colours = [colour_of(classes.index(name) if name in classes else name) for name in labels]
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
    for box, label, score, colour in zip(found.boxes, labels, found.scores, colours, strict=True):
        canvas.caption(box, f"{label} {score:.2f}", colour)
    return canvas.image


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


def colour_of(key: int | str) -> Colour:
    """A bright colour for a number or a name. Neighbouring numbers get very different hues."""
    number = zlib.crc32(key.encode(errors="replace")) if isinstance(key, str) else key
    red, green, blue = colorsys.hsv_to_rgb((1 / 3 - number * _HUE_STEP) % 1, 0.8, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


class Canvas:
    """A copy of a picture to draw on, with lines and letters sized to suit it."""

    def __init__(self, pixels: Pixels) -> None:
        self.image = Image.fromarray(pixels)  # Pillow shares no RGB array.
        self._pen = ImageDraw.Draw(self.image)
        side = max(self.image.size)
        self._stroke = max(2, round(side / 500))
        self._font_size = max(11, round(side / 70))

    def box(self, box: Reals, colour: Colour, *, thin: bool = False) -> None:
        """Outline a box from within. One that holds a NaN is absent."""
        if np.isfinite(box).all():
            left, top, right, bottom = (round(float(edge)) for edge in box)
            corners = left, top, max(left, right - 1), max(top, bottom - 1)
            self._pen.rectangle(corners, outline=colour, width=self._stroke // (2 if thin else 1))

    def mask(self, patch: MaskPatch, colour: Colour) -> None:
        """Tint a mask, and outline it from within."""
        reach, inner = self._stroke // 2, patch.foreground
        for _ in range(reach):
            wide = np.pad(inner, 1)
            inner = inner & wide[:-2, 1:-1] & wide[2:, 1:-1] & wide[1:-1, :-2] & wide[1:-1, 2:]
        self._paint(patch, inner, colour, _MASK_OPACITY)
        self._paint(patch, patch.foreground & ~inner, colour)

    def hatch(self, patch: MaskPatch) -> None:
        """Darken an area, and rule it with slanting lines."""
        ys, xs = np.ogrid[patch.rows, patch.cols]
        self._paint(patch, patch.foreground, _SHADE, _SHADE_OPACITY)
        lines = (xs + ys) % (3 * self._stroke) < self._stroke // 2
        self._paint(patch, patch.foreground & lines, _HATCHING)

    def line(self, points: Reals, colour: Colour) -> None:
        """Join (N, 2) points, as for the trail of a track."""
        self._pen.line(points.ravel().tolist(), colour, self._stroke, joint="curve")

    def caption(self, box: Reals, text: str, colour: Colour) -> None:
        """Write on a tab above a box, moved where need be to stay within the picture."""
        tab = _caption_image(text, colour, self._font_size, self._stroke)
        left = max(0, min(round(float(box[0])), self.image.width - tab.width))
        top = max(0, min(round(float(box[1])), self.image.height) - tab.height)
        self.image.paste(tab, (left, top))

    def _paint(self, patch: MaskPatch, where: Flags, colour: Colour, opacity: float = 1) -> None:
        if where.any():
            cover = Image.fromarray(where * np.uint8(255 * opacity))
            self.image.paste(colour, (int(patch.cols.start), int(patch.rows.start)), cover)


@lru_cache(maxsize=512)
def _caption_image(text: str, colour: Colour, size: int, margin: int) -> Image.Image:
    """Text on a coloured tab. It is cached, since text is slow to draw and captions recur."""
    _, _, right, bottom = font(size).getbbox(text)
    tab = Image.new("RGB", (int(right) + 2 * margin, int(bottom) + margin), colour)
    brightness = 0.299 * colour[0] + 0.587 * colour[1] + 0.114 * colour[2]
    ink = "black" if brightness > 128 else "white"
    ImageDraw.Draw(tab).text((margin, 0), text, ink, font(size))
    return tab


@lru_cache(maxsize=8)
def font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's font, found without importing it. Pillow's own has no accented letters."""
    package = find_spec("matplotlib")
    assert package
    assert package.origin
    file = Path(package.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf"
    return ImageFont.truetype(file, size)
