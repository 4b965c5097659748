"""A sheet of small captioned pictures, under a few sentences that explain them."""

import math
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

from findling.drawing.canvas import font

_WIDTH, _GAP, _LINE = 1100, 16, 20
_FONT_SIZE, _LINE_CHARACTERS = 14, 135


class Card(NamedTuple):
    """A picture, and the lines of its caption."""

    image: Image.Image
    lines: Sequence[str]


def card_sheet(paragraphs: Sequence[str], cards: Sequence[Card]) -> Image.Image:
    """The paragraphs, above a grid of at least one card. Long captions are cut short."""
    heading = [line for text in paragraphs for line in textwrap.wrap(text, _LINE_CHARACTERS)]
    across = max(card.image.width for card in cards) + _GAP
    down = max(card.image.height + _LINE * len(card.lines) for card in cards) + 2 * _GAP
    columns, top = (_WIDTH - _GAP) // across, 2 * _GAP + _LINE * len(heading)
    sheet = Image.new("RGB", (_WIDTH, top + down * math.ceil(len(cards) / columns)), "white")
    sheet.paste(_text(heading, _WIDTH - _GAP), (_GAP, _GAP))
    for at, (image, lines) in enumerate(cards):
        x, y = _GAP + across * (at % columns), top + down * (at // columns)
        sheet.paste(image, (x, y))
        sheet.paste(_text(lines, image.width), (x, y + image.height + _GAP // 4))
    return sheet


def _text(lines: Sequence[str], width: int) -> Image.Image:
    image = Image.new("RGB", (width, _LINE * len(lines)), "white")
    for row, line in enumerate(lines):
        ImageDraw.Draw(image).text((0, row * _LINE), line, "black", font(_FONT_SIZE))
    return image
