"""Writing an ONNX graph with the operators and methods of PyTorch's tensors."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from types import EllipsisType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Shape: TypeAlias = tuple[int, ...]
Operand: TypeAlias = "Value | ArrayLike"

_OPSET = 18  # The first with Mish.
_IR_VERSION = 8
_SUBGRAPH_WEIGHTS = 2**24


class Subgraph(NamedTuple):
    """A run of a graph's nodes as a graph of its own, and the names of the weights it needs."""

    graph: bytes
    weights: frozenset[str]


class Graph:
    """An ONNX graph under construction. It is float32 throughout, with fixed shapes.

    Attributes:
        largest: how many numbers the largest result of an operator has.
    """

    def __init__(self) -> None:
        self.largest = 0
        self._nodes: list[NodeProto] = []
        self._constants: dict[str, TensorProto] = {}
        self._shapes: dict[str, Shape] = {}
        self._outputs: list[str] = []
        self._cuts, self._weights_since_cut = [0], 0

    def input(self, name: str, shape: Shape) -> "Value":
        self._shapes[name] = shape
        return Value(self, name, shape)

    def output(self, name: str, value: "Value") -> None:
        self._nodes.append(helper.make_node("Identity", [value.name], [name]))
        self._shapes[name] = value.shape
        self._outputs.append(name)

    def weights(self, name: str, shape: Shape) -> "Value":
        """A constant whose numbers stay out of the graph, and go to the runtime by name."""
        tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=name)
        self._constants[name] = tensor
        self._weights_since_cut += math.prod(shape)
        return Value(self, name, shape)

    def constant(self, numbers: ArrayLike) -> "Value":
        array = np.asarray(numbers)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        name = f"constant{len(self._constants)}"
        self._constants[name] = numpy_helper.from_array(array, name)
        return Value(self, name, array.shape)

    def node(
        self, operator: str, operands: Sequence[Operand], shapes: Sequence[Shape], **attributes: Any
    ) -> list["Value"]:
        """The results of any ONNX operator, whose `shapes` the caller knows."""
        inputs = [(o if isinstance(o, Value) else self.constant(o)).name for o in operands]
        name = f"{operator.lower()}{len(self._nodes)}"
        outputs = {f"{name}.{index}": shape for index, shape in enumerate(shapes)}
        self._nodes.append(helper.make_node(operator, inputs, list(outputs), name, **attributes))
        self._shapes |= outputs
        self.largest = max(self.largest, *map(math.prod, shapes))
        return [Value(self, *output) for output in outputs.items()]

    def allow_cut(self) -> None:
        """End a subgraph here, if it has enough weights."""
        if self._weights_since_cut >= _SUBGRAPH_WEIGHTS:
            self._cuts.append(len(self._nodes))
            self._weights_since_cut = 0

    def serialise(self) -> bytes:
        return self._subgraph(self._nodes, self._outputs).graph

    def subgraphs(self) -> list[Subgraph]:
        """The subgraphs, to be run in turn. Each outputs what later ones take, or final outputs."""
        subgraphs: list[Subgraph] = []
        wanted = set(self._outputs)
        for start, stop in reversed(list(pairwise([*self._cuts, len(self._nodes)]))):
            nodes = self._nodes[start:stop]
            if outputs := [name for node in nodes for name in node.output if name in wanted]:
                subgraphs.insert(0, self._subgraph(nodes, outputs))
                wanted.update(name for node in nodes for name in node.input)
        return subgraphs

    def _subgraph(self, nodes: Sequence[NodeProto], outputs: Sequence[str]) -> Subgraph:
        made = {name for node in nodes for name in node.output}
        taken = dict.fromkeys(name for node in nodes for name in node.input if name not in made)
        constants = [self._constants[name] for name in taken if name in self._constants]
        inputs = [name for name in taken if name not in self._constants]
        graph = helper.make_graph(
            nodes, "findling", self._described(inputs), self._described(outputs), constants
        )
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        weights = frozenset(tensor.name for tensor in constants if tensor.external_data)
        return Subgraph(model.SerializeToString(), weights)

    def _described(self, names: Sequence[str]) -> list[ValueInfoProto]:
        return [helper.make_tensor_value_info(n, TensorProto.FLOAT, self._shapes[n]) for n in names]


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Its operators and methods add nodes."""

    graph: Graph
    name: str
    shape: Shape

    def apply(
        self, operator: str, *others: Operand, shape: Shape | None = None, **attributes: Any
    ) -> "Value":
        """An operator with one result, which has this value's shape unless `shape` is given."""
        return self.graph.node(operator, [self, *others], [shape or self.shape], **attributes)[0]

    def __add__(self, other: Operand) -> "Value":
        return self._broadcast("Add", other)

    def __sub__(self, other: Operand) -> "Value":
        return self._broadcast("Sub", other)

    def __mul__(self, other: Operand) -> "Value":
        return self._broadcast("Mul", other)

    def __matmul__(self, other: "Value") -> "Value":
        batch = np.broadcast_shapes(self.shape[:-2], other.shape[:-2])
        return self.apply("MatMul", other, shape=(*batch, *self.shape[-2:-1], other.shape[-1]))

    def __getitem__(self, key: tuple[EllipsisType, slice]) -> "Value":
        start, stop, _ = key[1].indices(self.shape[-1])
        return self.narrow(-1, start, stop - start)

    def sigmoid(self) -> "Value":
        return self.apply("Sigmoid")

    def exp(self) -> "Value":
        return self.apply("Exp")

    def softmax(self, axis: int) -> "Value":
        return self.apply("Softmax", axis=axis)

    def reshape(self, *shape: int) -> "Value":
        rest = math.prod(self.shape) // abs(math.prod(shape))
        shape = tuple(rest if side == -1 else side for side in shape)
        return self.apply("Reshape", shape, shape=shape)

    def permute(self, *axes: int) -> "Value":
        return self.apply("Transpose", shape=tuple(self.shape[axis] for axis in axes), perm=axes)

    def narrow(self, axis: int, start: int, length: int) -> "Value":
        if length == self.shape[axis]:
            return self
        shape = self._with(axis, length)
        return self.apply("Slice", [start], [start + length], [axis], shape=shape)

    def pad(self, axis: int, before: int, after: int) -> "Value":
        """The value padded with zeros along one axis."""
        shape = self._with(axis, before + self.shape[axis] + after)
        return self.apply("Pad", [before, after], 0.0, [axis], shape=shape)

    def take(self, axis: int, indices: ArrayLike) -> "Value":
        return self.apply("Gather", indices, shape=self._with(axis, *np.shape(indices)), axis=axis)

    def chunk(self, count: int, axis: int) -> list["Value"]:
        shapes = [self._with(axis, self.shape[axis] // count)] * count
        return self.graph.node("Split", [self], shapes, axis=axis, num_outputs=count)

    def join(self, axis: int, *others: "Value") -> "Value":
        if not others:
            return self
        length = sum(value.shape[axis] for value in (self, *others))
        return self.apply("Concat", *others, shape=self._with(axis, length), axis=axis)

    def _with(self, axis: int, *sides: int) -> Shape:
        axis %= len(self.shape)
        return (*self.shape[:axis], *sides, *self.shape[axis + 1 :])

    def _broadcast(self, operator: str, operand: Operand) -> "Value":
        if not isinstance(operand, Value):
            operand = self.graph.constant(np.asarray(operand, float))
        return self.apply(operator, operand, shape=np.broadcast_shapes(self.shape, operand.shape))
