"""A labelled grid of pixel positions over a picture."""

import itertools

from PIL import Image, ImageDraw

from findling.arrays import Pixels
from findling.drawing.canvas import font

_MAX_LINES = 16
_TICKS = 5


def draw_grid(pixels: Pixels) -> Image.Image:
    """The picture under a grid. It keeps its size, so a viewer shows the same positions."""
    image = Image.fromarray(pixels)
    pen = ImageDraw.Draw(image, "RGBA")
    side = max(image.size)
    size, stroke = max(10, round(side / 70)), max(1, round(side / 1400))
    step = _round_step(max(side / _MAX_LINES, 3 * size))

    for vertical, (length, breadth) in ((True, image.size), (False, image.size[::-1])):
        for position in range(0, length, step // _TICKS):
            extent = size // 2 if position % step else breadth
            # A light line beside a dark one shows against any background.
            for offset, colour in ((stroke, (0, 0, 0, 90)), (0, (255, 255, 255, 170))):
                ends = (position + offset, 0, position + offset, extent)
                pen.line(ends if vertical else ends[::-1], colour, stroke)

    columns = [(x, (x, size), "mm") for x in range(step, image.width - size, step)]
    rows = [(y, (size * 3 // 4, y), "lm") for y in range(step, image.height - size // 2, step)]
    for position, xy, anchor in columns + rows:
        pen.text(
            xy, str(position), "yellow", font(size), anchor, stroke_width=2, stroke_fill="black"
        )
    return image


def _round_step(minimum: float) -> int:
    steps = (digits * 10**power for power in itertools.count() for digits in (10, 20, 50))
    return int(next(step for step in steps if step >= minimum))
