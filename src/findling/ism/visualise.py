"""A picture of a model: each class's mean mask, and its weightiest parts beside where they lie."""

from collections.abc import Collection, Mapping

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from findling.arrays import Doubles, Floats
from findling.drawing.canvas import colour_of, font
from findling.ism.codebook import Codebook
from findling.ism.voting import Occurrences

_TILE, _GAP, _CAPTION = 64, 10, 26
_ACROSS, _MAX_ROWS, _ROWS_IN_ALL = 8, 6, 12
_BACKGROUND, _TEXT, _FRAME = (255, 255, 255), (0, 0, 0), (170, 170, 170)
_FILL = 0.85  # Of a tile, by the longer side of the object's box.
_DOT = 4.0  # The radius for an entry's weightiest place.


def draw_model(
    codebook: Codebook, classes: Mapping[str, Occurrences], verified: Collection[str]
) -> Image.Image:
    """A card for each of the `classes`. Those that are `verified` have a verifier."""
    rows = min(max(_ROWS_IN_ALL // len(classes), 1), _MAX_ROWS)
    across, down = 2 * _TILE + _GAP, _TILE + _GAP
    card = _CAPTION + rows * down
    size = _GAP + down + _ACROSS * across, _GAP + card * len(classes)
    sheet = Image.new("RGB", size, _BACKGROUND)
    for index, (name, table) in enumerate(classes.items()):
        top = _GAP + index * card
        entries = np.repeat(np.arange(len(codebook)), np.diff(table.starts))
        # An entry that always lies in one place tells more than one that lies anywhere.
        importance = np.bincount(entries, table.weights**2 if name in verified else None)
        used = np.count_nonzero(importance)
        title = f"{name}: {used} of {len(codebook)} parts, in {len(entries)} places"
        ImageDraw.Draw(sheet).text((_GAP, top), title, _TEXT, font(16))
        if not used:
            continue
        stretch = float(np.exp2(np.median(table.offsets[:, 3]) / 2))
        sides = np.array([stretch, 1 / stretch]) * _FILL * _TILE / max(stretch, 1 / stretch)
        mask = Image.fromarray(255 - table.masks.mean(axis=0, dtype=np.float32).astype(np.uint8))
        mask = ImageOps.expand(mask.resize(np.ceil(sides).astype(int).tolist()), 1, 170)
        sheet.paste(mask, (_GAP, top + _CAPTION))
        shown = np.argsort(-importance, kind="stable")[: min(used, rows * _ACROSS)]
        for place, entry in enumerate(shown):
            row, col = divmod(place, _ACROSS)
            corner = _GAP + down + col * across, top + _CAPTION + row * down
            sheet.paste(_part(codebook, table, entry, sides, colour_of(index)), corner)
    return sheet


def _part(
    codebook: Codebook, table: Occurrences, entry: int, sides: Doubles, colour: tuple[int, int, int]
) -> Image.Image:
    """An entry's mean patch, and a dot in a box of these `sides` for each place where it lies."""
    tile = Image.new("RGB", (2 * _TILE, _TILE), (245, 245, 245))
    patch = ImageOps.autocontrast(Image.fromarray(codebook.patches[entry]))
    tile.paste(patch.resize((_TILE, _TILE), Image.Resampling.BICUBIC))
    pen, middle = ImageDraw.Draw(tile), np.array([1.5, 0.5]) * _TILE
    pen.rectangle([*(middle - sides / 2), *(middle + sides / 2)], outline=_FRAME)
    rows = slice(*table.starts[entry : entry + 2])
    offsets, weights = table.offsets[rows], table.weights[rows]
    boxes: Floats = np.exp2(offsets[:, 2:3] + offsets[:, 3:] * [0.5, -0.5])
    for spot, weight in zip(middle - offsets[:, :2] / boxes * sides, weights, strict=True):
        pen.circle(spot.tolist(), max(_DOT * np.sqrt(weight / weights.max()), 1), colour)
    return tile
