"""Darknet's layers as graph operations. Each takes and gives maps: (1, channels, rows, cols)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from findling.neural.darknet import winograd
from findling.neural.darknet.cfg import Section
from findling.neural.darknet.onnx_builder import Graph, Shape, Value
from findling.neural.darknet.weights import LayerKind, WeightBlock

MAX_CHANNELS = 10**6
_MAX_KERNEL = 64  # For kernels, strides and padding.
_RESIZE = "Most networks need an input whose sides are multiples of 32."

_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "linear": lambda x: x,
    "leaky": lambda x: x.apply("LeakyRelu", alpha=0.1),
    "logistic": Value.sigmoid,
    "mish": lambda x: x.apply("Mish"),
    "relu": lambda x: x.apply("Relu"),
    "relu6": lambda x: x.apply("Clip", 0.0, 6.0),
    "swish": lambda x: x * x.sigmoid(),
    "tanh": lambda x: x.apply("Tanh"),
}


@dataclass
class LayerStack:
    """The graph and weight blocks of the layers that have been built so far.

    Attributes:
        spare: how many floats Winograd convolutions may still add to the weights in memory.
        outputs: those of each layer. A head has none.
        tiles: the side of the tile of each Winograd convolution, by the name of its weights.
    """

    graph: Graph
    spare: int
    outputs: list[Value | None] = field(default_factory=list)
    blocks: list[WeightBlock] = field(default_factory=list)
    tiles: dict[str, int] = field(default_factory=dict)

    def add_weights(
        self, kind: LayerKind, shape: Shape, biases: int, normalised: bool = False
    ) -> tuple[Value, Value]:
        self.blocks.append(block := WeightBlock(len(self.outputs), kind, shape, biases, normalised))
        weights, bias = block.names
        declare = self.graph.input if block.is_input else self.graph.weights
        return declare(weights, block.shape), declare(bias, (block.biases,))

    def outputs_named(self, section: Section, key: str) -> list[Value]:
        count = len(self.outputs)
        return [self.output(section, index) for index in section.integers(key, -count, count - 1)]

    def output(self, section: Section, index: int) -> Value:
        if (value := self.outputs[index]) is None:
            raise section.error("it reads from a detection layer. Add a [route] to another layer.")
        return value


def convolutional(section: Section, x: Value, stack: LayerStack) -> Value:
    filters = section.integer("filters", 1, MAX_CHANNELS, 1)
    groups = section.integer("groups", 1, MAX_CHANNELS, 1)
    size, stride = _kernel_option(section, "size"), _kernel_option(section, "stride")
    padding = section.integer("padding", 0, _MAX_KERNEL, 0)
    padding = size // 2 if section.flag("pad") else padding
    channels = x.shape[1]
    if channels % groups or filters % groups:
        raise section.error(f"groups={groups} must divide {channels} inputs and {filters} filters.")
    sides = _output_sides(section, x, size, stride, 2 * padding)
    shape = (filters, channels // groups, size, size)
    normalised = section.flag("batch_normalize")
    weights, bias = stack.add_weights("convolutional", shape, filters, normalised)
    ordinary = (size, stride, padding, groups) == (3, 1, 1, 1)
    tile = winograd.best_tile(x.shape, filters) if ordinary else None
    if tile and (floats := winograd.extra_floats(x.shape, filters, tile)) <= stack.spare:
        stack.spare -= floats
        stack.tiles[weights.name] = tile
        names = winograd.matrix_names(weights.name, tile)
        matrices = [x.graph.weights(name, (filters, channels)) for name in names]
        y = winograd.convolve(x, matrices, bias, tile)
    else:
        window = _window(size, stride, padding, padding)
        y = x.apply("Conv", weights, bias, shape=(1, filters, *sides), group=groups, **window)
    return _activate(section, y, "logistic")


def local(section: Section, x: Value, stack: LayerStack) -> Value:
    """A convolution with other weights at each position."""
    filters = section.integer("filters", 1, MAX_CHANNELS, 1)
    size, stride = _kernel_option(section, "size"), _kernel_option(section, "stride")
    padding = section.integer("pad", 0, int(size == 3), 0)  # Darknet misreads any other.
    rows, cols = _output_sides(section, x, size, stride, 2 * padding)
    padded = x.pad(2, padding, padding).pad(3, padding, padding)
    down, across = (stride * np.arange(count)[:, None] + np.arange(size) for count in (rows, cols))
    patches = padded.take(3, across).take(2, down).permute(2, 4, 1, 3, 5, 0)
    shape = (rows * cols, filters, x.shape[1] * size * size)
    weights, bias = stack.add_weights("local", shape, rows * cols * filters)
    products = weights @ patches.reshape(rows * cols, -1, 1)
    y = products.permute(1, 0, 2).reshape(-1) + bias
    return _activate(section, y.reshape(1, filters, rows, cols), "logistic")


def connected(section: Section, x: Value, stack: LayerStack) -> Value:
    count = section.integer("output", 1, MAX_CHANNELS, 1)
    shape, normalised = (count, math.prod(x.shape)), section.flag("batch_normalize")
    weights, bias = stack.add_weights("connected", shape, count, normalised)
    y = (weights @ x.reshape(-1, 1)).reshape(-1) + bias
    return _activate(section, y.reshape(1, count, 1, 1), "logistic")


def maxpool(section: Section, x: Value, stack: LayerStack) -> Value:
    stride = _kernel_option(section, "stride")
    size = _kernel_option(section, "size", stride)
    padding = section.integer("padding", 0, 2 * (size - 1), size - 1)
    shape = (*x.shape[:2], *_output_sides(section, x, size, stride, padding))
    window = _window(size, stride, padding // 2, padding - padding // 2)
    return x.apply("MaxPool", shape=shape, **window)


def reorg(section: Section, x: Value, stack: LayerStack) -> Value:
    """YOLO v2's reorg: like space-to-depth, but Darknet reads the buffer in another shape."""
    stride = _kernel_option(section, "stride")
    _, channels, rows, cols = x.shape
    if channels % stride**2 or rows % stride or cols % stride:
        raise section.error(f"stride={stride} does not divide {_describe(x)}. {_RESIZE}")
    shuffled = x.reshape(-1, rows, stride, cols, stride).permute(2, 4, 0, 1, 3)
    return shuffled.reshape(1, -1, rows // stride, cols // stride)


def upsample(section: Section, x: Value, stack: LayerStack) -> Value:
    stride, scale = _kernel_option(section, "stride", 2), section.number("scale", 1)
    shape = (*x.shape[:2], x.shape[2] * stride, x.shape[3] * stride)
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    y = x.apply("Resize", np.zeros(0), [1.0, 1.0, stride, stride], shape=shape, **nearest)
    return y if scale == 1 else y * scale


def crop(section: Section, x: Value, stack: LayerStack) -> Value:
    for axis, key in ((2, "crop_height"), (3, "crop_width")):
        length = section.integer(key, 1, x.shape[axis], 1)
        x = x.narrow(axis, (x.shape[axis] - length) // 2, length)
    return x if section.flag("noadjust") else x * 2.0 - 1.0


def shortcut(section: Section, x: Value, stack: LayerStack) -> Value:
    """A residual sum. Where the channel counts differ, the channels that both have are added."""
    for other in stack.outputs_named(section, "from"):
        _check_sides(section, x, other)
        missing = x.shape[1] - other.shape[1]
        x += other.pad(1, 0, missing) if missing > 0 else other.narrow(1, 0, x.shape[1])
    return _activate(section, x, "linear")


def route(section: Section, stack: LayerStack) -> Value:
    groups = section.integer("groups", 1, MAX_CHANNELS, 1)
    group = section.integer("group_id", 0, groups - 1, 0)
    slices = []
    for source in (sources := stack.outputs_named(section, "layers")):
        _check_sides(section, sources[0], source)
        width, rest = divmod(source.shape[1], groups)
        if rest:
            raise section.error(f"groups={groups} must divide {source.shape[1]} channels.")
        slices.append(source.narrow(1, group * width, width))
    return slices[0].join(1, *slices[1:])


LAYERS: dict[str, Callable[[Section, Value, LayerStack], Value]] = {
    layer.__name__: layer
    for layer in (connected, convolutional, crop, local, maxpool, reorg, shortcut, upsample)
} | {"dropout": lambda section, x, stack: x}


def _describe(maps: Value) -> str:
    return "{3} x {2} x {1}".format(*maps.shape)


def _kernel_option(section: Section, key: str, default: int = 1) -> int:
    return section.integer(key, 1, _MAX_KERNEL, default)


def _output_sides(section: Section, x: Value, size: int, stride: int, padding: int) -> list[int]:
    """The rows and columns of the output of a sliding window."""
    if min(x.shape[2:]) + padding < size:
        raise section.error(f"size={size} does not fit in {_describe(x)}. Use a larger input.")
    return [(side + padding - size) // stride + 1 for side in x.shape[2:]]


def _window(size: int, stride: int, before: int, after: int) -> dict[str, list[int]]:
    return {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [before] * 2 + [after] * 2}


def _check_sides(section: Section, one: Value, other: Value) -> None:
    if one.shape[2:] != other.shape[2:]:
        raise section.error(f"{_describe(one)} cannot be joined to {_describe(other)}. {_RESIZE}")


def _activate(section: Section, x: Value, default: str) -> Value:
    name = section.string("activation", default)
    if name not in _ACTIVATIONS:
        raise section.unsupported(f"activation={name:.40}", _ACTIVATIONS)
    return _ACTIVATIONS[name](x)
