"""A picture of a network: the filters of its first layer, under its input and its classes."""

import math
import textwrap
from collections.abc import Sequence

import numpy as np
import onnx
from PIL import Image, ImageDraw

from findling.arrays import Floats
from findling.drawing.canvas import font
from findling.neural.inference.preprocess import ResizeTransform
from findling.neural.inference.session import OnnxRunner

_ACROSS = 8
_SWATCH = 84
_GAP = 12
_MAX_FILTERS = 64
_LINE_CHARACTERS = 92
_MAX_LINES = 12


def draw_network(runner: OnnxRunner, resize: ResizeTransform, names: Sequence[str]) -> Image.Image:
    filters = _first_filters(runner)
    shown = filters[:_MAX_FILTERS]
    classes = f"Classes ({len(names)}): {', '.join(names)}"
    lines = [
        f"Input: {_describe(resize)}",
        *textwrap.wrap(classes, _LINE_CHARACTERS, max_lines=_MAX_LINES, placeholder=" ..."),
        f"Filters of the first layer: {len(shown)} of {len(filters)}, each at its own contrast",
    ]
    caption, letters, pitch = "\n".join(lines), font(15), _SWATCH + _GAP
    *_, right, bottom = ImageDraw.Draw(Image.new("L", (0, 0))).textbbox((0, 0), caption, letters)
    width, top = max(_ACROSS * pitch, int(right) + _GAP) + _GAP, int(bottom) + 2 * _GAP
    sheet = Image.new("RGB", (width, top + math.ceil(len(shown) / _ACROSS) * pitch), "white")
    ImageDraw.Draw(sheet).text((_GAP, _GAP), caption, "black", letters)
    for index, weights in enumerate(shown):
        row, col = divmod(index, _ACROSS)
        sheet.paste(_swatch(weights), (_GAP + col * pitch, top + row * pitch))
    return sheet


def _first_filters(runner: OnnxRunner) -> Floats:
    """(filters, channels, rows, cols), of the first convolution whose weights are stored."""
    graph = onnx.load_from_string(runner.graph).graph
    stored = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Conv" and (name := node.input[1]) in stored:
            if name in runner.arrays:
                return runner.arrays[name]
            return onnx.numpy_helper.to_array(stored[name]).astype(np.float32)
    return np.zeros((0, 3, 1, 1), np.float32)


def _swatch(weights: Floats) -> Image.Image:
    """The colours that excite the filter. Grey is a weight of zero."""
    colours = weights if len(weights) == 3 else np.stack([weights.mean(axis=0)] * 3)
    levels = 127.5 * (1 + colours / max(np.abs(colours).max(), 1e-30))
    picture = Image.fromarray(levels.round().astype(np.uint8).transpose(1, 2, 0))
    return picture.resize((_SWATCH, _SWATCH), Image.Resampling.NEAREST)


def _describe(resize: ResizeTransform) -> str:
    size = "{} x {}".format(*resize.size)
    return {
        "stretch": f"stretched to {size}",
        "letterbox": f"letterboxed to {size}",
        "zoom": f"the picture at {resize.zoom:.3g} times its size",
        "area": f"scaled to about the area of {size}",
    }[resize.mode]
