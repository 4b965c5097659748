"""Building the ONNX graph of a cfg file, which names its weights but holds none."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from findling.neural.darknet.cfg import Section
from findling.neural.darknet.heads import HEADS, HeadOutput, check_box_count
from findling.neural.darknet.layers import LAYERS, LayerStack, route
from findling.neural.darknet.onnx_builder import Graph, Value
from findling.neural.darknet.settings import MAX_SIDE
from findling.neural.darknet.weights import WeightBlock
from findling.neural.inference.session import INPUT

_MAX_WEIGHTS = 500_000_000  # An ONNX file ends at 2 GiB.
_MAX_LAYER_FLOATS = 2**28
_MAX_TOTAL_FLOATS = 2**31
_SPARE_FLOATS = 2**28
_LUMA = (0.299, 0.587, 0.114)


@dataclass(frozen=True)
class DarknetNetwork:
    """A cfg's graph at one input size, and the layout of its weights file."""

    sections: Sequence[Section]
    size: tuple[int, int]
    graph: Graph
    blocks: Sequence[WeightBlock]
    tiles: Mapping[str, int]
    class_count: int


def input_size(net: Section) -> tuple[int, int]:
    return net.integer("width", 1, MAX_SIDE), net.integer("height", 1, MAX_SIDE)


def build(
    sections: Sequence[Section], size: tuple[int, int], winograd: bool = False
) -> DarknetNetwork:
    net, *layers = sections
    stack = LayerStack(Graph(), spare=_SPARE_FLOATS if winograd else 0)
    pixels = _pixels(net, stack.graph, size)
    heads: list[HeadOutput] = []
    for section in layers:
        output = None
        if section.kind == "route":
            output = route(section, stack)
        elif section.kind in LAYERS or section.kind in HEADS:
            x = stack.output(section, -1) if stack.outputs else pixels
            if section.kind in LAYERS:
                output = LAYERS[section.kind](section, x, stack)
            else:
                heads.append(HEADS[section.kind](section, x, size))
                _check_heads(section, heads)
        else:
            raise section.unsupported("this layer", [*LAYERS, *HEADS, "route"])
        section.refuse_other_options()
        stack.outputs.append(output)
        _check_memory(section, stack)
        stack.graph.allow_cut()
    if not heads:
        raise net.error("the network has no [yolo], [region] or [detection] layer to give boxes.")
    boxes, scores = (first.join(0, *others) for first, *others in zip(*heads, strict=True))
    stack.graph.output("boxes", boxes)
    stack.graph.output("scores", scores)
    return DarknetNetwork(sections, size, stack.graph, stack.blocks, stack.tiles, scores.shape[1])


def _pixels(net: Section, graph: Graph, size: tuple[int, int]) -> Value:
    """What Darknet gives the first layer: RGB or grey, from 0 to 1."""
    pixels = graph.input(INPUT, (1, 3, *size[::-1]))
    channels = net.number("channels")
    if channels == 3:
        return pixels * (1 / 255)
    if channels != 1:
        raise net.unsupported(f"channels={channels:g}", ["1", "3"])
    grey = graph.constant(np.divide([_LUMA], 255)) @ pixels.reshape(3, -1)
    return grey.reshape(1, 1, *size[::-1])


def _check_heads(section: Section, heads: Sequence[HeadOutput]) -> None:
    first, last = heads[0].scores.shape[1], heads[-1].scores.shape[1]
    if first != last:
        raise section.error(f"it has classes={last}, and an earlier head {first}. Make them agree.")
    check_box_count(section, sum(head.boxes.shape[0] for head in heads))


def _check_memory(section: Section, stack: LayerStack) -> None:
    if sum(block.floats for block in stack.blocks) > _MAX_WEIGHTS:
        raise section.error(f"the network is over the limit of {_MAX_WEIGHTS:,} weights.")
    maps = sum(math.prod(output.shape) for output in stack.outputs if output)
    if stack.graph.largest > _MAX_LAYER_FLOATS or maps > _MAX_TOTAL_FLOATS:
        raise section.error(
            "the outputs are over the limit of 1 GiB a layer or 8 GiB in all. Use a smaller input."
        )
