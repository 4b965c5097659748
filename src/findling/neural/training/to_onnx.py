"""From PyTorch's layers to ONNX graphs."""

import io
import warnings
from collections.abc import Mapping, Sequence

import onnx
import torch
from torch import Tensor, nn

_OPSET = 20


def trace(
    layers: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], fixed: bool = False
) -> onnx.ModelProto:
    """The graph of `layers`. Unless `fixed`, it takes any batch size, height and width."""
    free = {name: {0: "count", 2: f"{name}_rows", 3: f"{name}_cols"} for name in inputs}
    file = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # The deprecated TorchScript exporter takes a fraction of a second, where its successor
        # would use up a short budget. Hence dynamo=False, and the cap on PyTorch's version.
        torch.onnx.export(
            layers,
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=None if fixed else free,
            opset_version=_OPSET,
            dynamo=False,
        )
    graph = onnx.load_from_string(file.getvalue())
    del graph.graph.value_info[:]
    for output in graph.graph.output:  # The tracer takes the example's sizes for the rule.
        for axis, size in enumerate(output.type.tensor_type.shape.dim):
            size.dim_param = f"{output.name}_{axis}"
    return graph


def join(first: onnx.ModelProto, second: onnx.ModelProto, prefix: str) -> onnx.ModelProto:
    """Adds `second` to `first`, whose values feed its inputs of the same names."""
    added = onnx.compose.add_prefix(second, prefix, rename_inputs=False, rename_outputs=False)
    first.graph.node.extend(added.graph.node)
    first.graph.initializer.extend(added.graph.initializer)
    del first.graph.output[:]
    first.graph.output.extend(added.graph.output)
    return first
