"""A picture of a model: for each component its root, its parts and what moving them costs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from findling.arrays import Floats
from findling.dpm.grammar import REACH, Deformation, Grammar, Structure
from findling.drawing.canvas import font
from findling.features.hog import SIGNED, UNSIGNED, mirror

_CELL = 28  # Pixels of a root's cell.
_GAP = 16
_CAPTION = 22
_WIDEST = 2000
_COSTLIEST = 1.0  # Drawn white. A margin of 1 is as wide as the SVM's own.


class _PlacedFilter(NamedTuple):
    """A filter at its anchor, in pixels."""

    weights: Floats
    x: int
    y: int
    cell: int
    move: Deformation | None

    @property
    def box(self) -> tuple[int, int, int, int]:
        rows, cols, _ = self.weights.shape
        return self.x, self.y, self.x + cols * self.cell, self.y + rows * self.cell


def draw_model(grammars: Mapping[str, Grammar]) -> Image.Image:
    """The components' filters, less mirror images. Of a choice of rules, the first is drawn."""
    cards = []
    for name, grammar in grammars.items():
        before: list[_PlacedFilter] = []
        for number, rule in enumerate(grammar.components, 1):
            filters = list(_placed_filters(grammar, rule, 0, 0, _CELL))
            if not (before and np.array_equal(filters[0].weights, mirror(before[0].weights))):
                cards.append(_card(f"{name}, component {number}", filters))
            before = filters
    return _tile(cards)


def _placed_filters(
    grammar: Grammar, rule: Structure, x: int, y: int, cell: int
) -> Iterator[_PlacedFilter]:
    for anchor in rule.children:
        finer, symbol, move = cell >> anchor.octaves, anchor.symbol, None
        left, top = x + anchor.x * finer, y + anchor.y * finer
        while (rules := grammar.rules_of(symbol)) and isinstance(rules[0], Deformation):
            move, symbol = rules[0], rules[0].child
        if rules and isinstance(rules[0], Structure):
            yield from _placed_filters(grammar, rules[0], left, top, finer)
        else:
            yield _PlacedFilter(grammar.filters[symbol], left, top, finer, move)


def _card(title: str, filters: Sequence[_PlacedFilter]) -> Image.Image:
    roots = [placed for placed in filters if placed.cell == _CELL]
    parts = [placed for placed in filters if placed.cell < _CELL]
    panels = {"root": [(placed, _strokes(placed)) for placed in roots]}
    if parts:
        panels["parts"] = [(placed, _strokes(placed)) for placed in parts]
        panels["costs"] = [(placed, _bowl(placed)) for placed in parts]
    boxes = np.array([placed.box for placed in filters])
    left, top = boxes[:, :2].min(axis=0).tolist()
    width, height = (boxes[:, 2:].max(axis=0) - (left, top)).tolist()

    face = font(14)
    card_width = max(len(panels) * (width + _GAP), int(face.getlength(title))) + _GAP
    card = Image.new("L", (card_width, height + 2 * _CAPTION + _GAP), 255)
    pen = ImageDraw.Draw(card)
    pen.text((0, 0), title, font=face)
    for column, (caption, drawings) in enumerate(panels.items()):
        x = column * (width + _GAP)
        pen.text((x, _CAPTION + height + 2), caption, font=face)
        pen.rectangle((x, _CAPTION, x + width - 1, _CAPTION + height - 1), 40)
        for placed, drawing in drawings:
            frame = 0, 0, drawing.width - 1, drawing.height - 1
            ImageDraw.Draw(drawing).rectangle(frame, outline=160)
            card.paste(drawing, (x + placed.x - left, _CAPTION + placed.y - top))
    return card


def _strokes(placed: _PlacedFilter) -> Image.Image:
    """In each cell, a line along each edge direction, as bright as its positive weights."""
    rows, cols, _ = placed.weights.shape
    by_direction = placed.weights[..., : SIGNED + UNSIGNED].reshape(rows, cols, -1, UNSIGNED)
    strengths = by_direction.clip(min=0).sum(axis=2)
    y, x = np.mgrid[: placed.cell, : placed.cell] - (placed.cell - 1) / 2
    angles = np.arange(UNSIGNED)[:, None, None] * np.pi / UNSIGNED
    lines = (1.2 - np.abs(x * np.cos(angles) + y * np.sin(angles))).clip(0, 1)
    lines *= np.hypot(x, y) < placed.cell / 2
    cells = (strengths[..., None, None] ** 1.5 * lines).max(axis=2)
    drawing = cells.transpose(0, 2, 1, 3).reshape(rows * placed.cell, -1)
    return Image.fromarray((drawing * 255 / max(drawing.max(), 1e-9)).astype(np.uint8))


def _bowl(placed: _PlacedFilter) -> Image.Image:
    """The cost of each place of a part's centre, darker where it is cheaper."""
    rows, cols, _ = placed.weights.shape
    dx2, dx, dy2, dy = placed.move.cost if placed.move else (0, 0, 0, 0)
    up, leftward = (np.linspace(REACH, -REACH, side * placed.cell) for side in (rows, cols))
    cost = (dy2 * up**2 + dy * up)[:, None] + dx2 * leftward**2 + dx * leftward
    return Image.fromarray((((cost - cost.min()) / _COSTLIEST).clip(max=1) * 255).astype(np.uint8))


def _tile(cards: Sequence[Image.Image]) -> Image.Image:
    width, height = np.max([card.size for card in cards], axis=0).tolist()
    across = max(1, min(_WIDEST // width, len(cards)))
    sheet = Image.new("L", (across * width + _GAP, -(-len(cards) // across) * height + _GAP), 255)
    for index, card in enumerate(cards):
        sheet.paste(card, (_GAP + index % across * width, _GAP + index // across * height))
    return sheet
