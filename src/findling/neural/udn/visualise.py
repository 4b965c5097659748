"""A picture of a model: each part in its window, with how far it may move, above the proposer."""

import numpy as np
from PIL import Image, ImageDraw

from findling.arrays import Reals
from findling.core import boxes as geometry
from findling.drawing.canvas import font
from findling.neural.inference.session import OnnxRunner
from findling.neural.udn.layout import CHILDREN, LEVELS, WHOLE, PartLayout

_LONGEST = 150  # Pixels of a drawn window's longer side.
_GAP, _LINE = 14, 20
_WIDE = 104  # The least room for a part and its caption.
_MAX_COST = 1.0
_GROUND, _PART, _REACH = (232, 232, 232), (120, 170, 220), (200, 60, 40)


def draw_rescorer(
    runner: OnnxRunner,
    layout: PartLayout,
    deformable: bool,
    has_visibility: bool,
    proposer_method: str,
    proposer: Image.Image,
) -> Image.Image:
    """The network's parts, above the picture of its `proposer`."""
    cols, rows = layout.window.size
    costs = runner(np.zeros((1, 3, rows, cols), np.float32))[-1]
    moving = [deformable and part != WHOLE for part in range(len(costs))]
    cards = [
        _draw_part(layout, part, costs[part] if moving[part] else None)
        for part in range(len(costs))
    ]
    across, down = max(cards[0].width, _WIDE) + _GAP, cards[0].height + 2 * _LINE + _GAP
    top = 2 * _LINE + 2 * _GAP
    bottom = top + len(LEVELS) * down
    size = max(7 * across + _GAP, proposer.width), bottom + _LINE + proposer.height
    sheet = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(sheet)
    caption = (
        f"The parts in a window of {cols} x {rows}. The black frame is the proposed box.\n"
        f"A part's centre may move within its red ellipse for a cost under {_MAX_COST:g}."
    )
    pen.text((_GAP, _GAP), caption, "black", font(15))
    for row, level in enumerate(LEVELS):
        for col, part in enumerate(range(level.start, level.stop)):
            left, upper = _GAP + col * across, top + row * down
            sheet.paste(cards[part], (left, upper))
            children = [str(child) for child in CHILDREN.get(part, ()) if has_visibility]
            span = f"{children[0]} to {children[-1]}" if part == WHOLE and children else ""
            words = f"part {part}\n" + f"from {span or ', '.join(children)}" * bool(children)
            pen.text((left, upper + cards[part].height + 3), words, "black", font(12))
    pen.text((_GAP, bottom), f"The proposer ({proposer_method}):", "black", font(15))
    sheet.paste(proposer, (0, bottom + _LINE))
    return sheet


def _draw_part(layout: PartLayout, part: int, cost: Reals | None) -> Image.Image:
    window = layout.window
    zoom = _LONGEST / max(window.size)
    card = Image.new("RGB", np.rint(np.multiply(window.size, zoom)).astype(int).tolist(), _GROUND)
    pen = ImageDraw.Draw(card)
    for cell in layout.cells[layout.masks[part].ravel()]:
        pen.rectangle((zoom * cell).tolist(), _PART)
    pen.rectangle((zoom * window.body).tolist(), outline="black")
    if cost is not None:
        curvature, slope = cost[::2], cost[1::2]
        centre = geometry.centres(layout.part_boxes[part]) - layout.cell * slope / (2 * curvature)
        extent = 2 * layout.cell * np.sqrt(_MAX_COST / curvature)
        pen.ellipse((zoom * geometry.from_centres(centre, extent)).tolist(), None, _REACH, 2)
        pen.circle((zoom * centre).tolist(), 2, _REACH)
    return card
