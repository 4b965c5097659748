"""A network as one ONNX file, whose metadata says how to use it."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from findling.arrays import Floats, Pixels
from findling.core.outputs import replacing
from findling.errors import FindlingError
from findling.neural.inference.detector import STORED_NMS_KEYS, NetworkDetector
from findling.neural.inference.preprocess import GREY
from findling.neural.inference.session import INPUT, OnnxRunner

METADATA_KEY = "findling"
_FORMAT_VERSION = 1
_TOLERANCE = 2e-3  # Of a score or, for a box, of its largest coordinate.

_INPUT = {"name": INPUT, "layout": "NCHW", "colours": "RGB", "range": [0, 255], "padding": GREY}
_OUTPUTS = {
    "boxes": "(N, 4): x1, y1, x2, y2 in pixels of the input, before suppression",
    "scores": "(N, classes): the raw score of each box for each class",
    "heat": "(classes, rows, cols): from 0 to 1, on a grid over the input",
}


def write_onnx(detector: NetworkDetector, path: Path, notes: Mapping[str, object]) -> None:
    """Write the graph with `notes` in its metadata, once it has reproduced the detector."""
    with replacing(path) as draft:
        draft.write_bytes(_serialise(detector, notes))
        if not _agrees(draft.read_bytes(), detector):
            raise FindlingError(
                f"{path} was not written, since the export gave other results than the model. "
                "Upgrade onnx and onnxruntime, and try again."
            )


def _serialise(detector: NetworkDetector, notes: Mapping[str, object]) -> bytes:
    model = onnx.load_from_string(detector.runner.graph)
    _embed(model.graph, detector.runner.arrays)
    header = detector.header()
    record = {
        "format_version": _FORMAT_VERSION,
        "classes": header.pop("classes"),
        "input": _INPUT,
        "preprocessing": header.pop("fitting"),
        "outputs": {output.name: _OUTPUTS[output.name] for output in model.graph.output},
        "suppression": {name: header.pop(name) for name in STORED_NMS_KEYS.values()},
        "threshold": header.pop("threshold"),
        "decoding": header,
        **notes,
    }
    model.producer_name = "findling"
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(record)})
    serialised: bytes = model.SerializeToString()
    return serialised


def _embed(graph: onnx.GraphProto, arrays: Mapping[str, Floats]) -> None:
    for declared in (graph.input, graph.initializer):
        for index in reversed(range(len(declared))):
            if declared[index].name in arrays:
                del declared[index]
    for name, array in arrays.items():
        tensor = graph.initializer.add(name=name, dims=array.shape)
        tensor.data_type, tensor.raw_data = onnx.TensorProto.FLOAT, array.tobytes()


def _agrees(file: bytes, detector: NetworkDetector) -> bool:
    """Whether a detector that is made from the file alone behaves as `detector` does."""
    entries = onnx.load_from_string(file).metadata_props
    record = json.loads(next(entry.value for entry in entries if entry.key == METADATA_KEY))
    header = {"classes": record["classes"], "fitting": record["preprocessing"]}
    header |= record["suppression"] | record["decoding"] | {"threshold": detector.threshold}
    copy = type(detector).from_header(OnnxRunner(file), header)
    picture = _test_picture()
    actual, expected = (one.runner(one.transform.prepare(picture)) for one in (copy, detector))
    return copy.header() == detector.header() and all(map(_close, actual, expected))


def _close(actual: Floats, expected: Floats) -> bool:
    if actual.shape != expected.shape:
        return False
    scale = np.abs(np.nan_to_num(expected)).max(axis=-1, keepdims=True, initial=1)
    return bool(np.isclose(actual, expected, 0, _TOLERANCE * scale, equal_nan=True).all())


def _test_picture() -> Pixels:
    """Blocks of colour on a wide picture, which would show swapped sides or channels."""
    blocks = np.random.default_rng(0).integers(0, 256, (9, 14, 3), np.uint8)
    return blocks.repeat(23, axis=0).repeat(25, axis=1)
