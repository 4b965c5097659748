"""Writing an ONNX graph with the operators and methods of PyTorch's tensors."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

Shape: TypeAlias = tuple[int, ...]
Operand: TypeAlias = "Value | ArrayLike"

_OPSET = 18  # The first with Mish.
_IR_VERSION = 8


class Graph:
    """Float32 throughout, and of fixed shapes.

    Attributes:
        largest: how many numbers the largest result of an operator has.
    """

    def __init__(self) -> None:
        self.largest = 0
        self._nodes: list[NodeProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._constants: list[TensorProto] = []

    def input(self, name: str, shape: Shape) -> "Value":
        self._inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return Value(self, name, shape)

    def weights(self, name: str, shape: Shape) -> "Value":
        """A constant whose numbers stay out of the graph, and go to the `Runner` by name."""
        tensor = TensorProto(name=name, dims=shape, data_type=TensorProto.FLOAT)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value=name)
        self._constants.append(tensor)
        return Value(self, name, shape)

    def constant(self, numbers: ArrayLike) -> "Value":
        array = np.asarray(numbers)
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        name = f"constant{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(array, name))
        return Value(self, name, array.shape)

    def node(
        self, operator: str, operands: Sequence[Operand], shapes: Sequence[Shape], **attributes: Any
    ) -> list["Value"]:
        """The results of any ONNX operator, whose `shapes` the caller knows."""
        inputs = [self.value(operand).name for operand in operands]
        name = f"{operator.lower()}{len(self._nodes)}"
        results = [Value(self, f"{name}.{index}", shape) for index, shape in enumerate(shapes)]
        self.largest = max(self.largest, *map(math.prod, shapes))
        outputs = [result.name for result in results]
        self._nodes.append(helper.make_node(operator, inputs, outputs, name, **attributes))
        return results

    def value(self, operand: Operand) -> "Value":
        return operand if isinstance(operand, Value) else self.constant(operand)

    def serialise(self, outputs: Mapping[str, "Value"]) -> bytes:
        ends = [helper.make_node("Identity", [end.name], [name]) for name, end in outputs.items()]
        described = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, end.shape)
            for name, end in outputs.items()
        ]
        nodes = self._nodes + ends
        graph = helper.make_graph(nodes, "findling", self._inputs, described, self._constants)
        opsets = [helper.make_opsetid("", _OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        serialised: bytes = model.SerializeToString()
        return serialised


@dataclass(frozen=True, eq=False)
class Value:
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
        """With zeros."""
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
        other = (
            operand
            if isinstance(operand, Value)
            else self.graph.constant(np.multiply(operand, 1.0))
        )
        return self.apply(operator, other, shape=np.broadcast_shapes(self.shape, other.shape))
