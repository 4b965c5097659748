"""Running a stored ONNX graph."""

import os
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from findling.arrays import Floats
from findling.runtime.parallel.threads import free_threads

INPUT = "pixels"

Arrays: TypeAlias = Mapping[str, Floats]
Forward: TypeAlias = Callable[[Floats], list[Floats]]
_NONE: Arrays = {}


class OnnxRunner:
    """A thread-safe ONNX graph. In a worker of our pool, it uses only that thread.

    Attributes:
        graph: in the plain operators that any runtime has.
        arrays: the weights that the graph only names. Most graphs hold their own.
    """

    arrays = _NONE

    def __init__(self, graph: bytes) -> None:
        self.graph = graph
        self._by_threads: dict[int, Forward] = {}
        self._opening = threading.Lock()

    def __call__(self, pixels: Floats) -> list[Floats]:
        threads = free_threads()
        with self._opening:
            if threads not in self._by_threads:
                self._by_threads[threads] = self._open(threads)
        return self._by_threads[threads](pixels)

    def _open(self, threads: int) -> Forward:
        session = open_session(self.graph, threads)
        return lambda pixels: session.run(None, {INPUT: pixels})


def load_runtime() -> Any:
    """ONNX Runtime, without the reports that it sends to its makers unless it is told not to."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # For builds that ignore the variable.
    return onnxruntime


def open_session(graph: bytes, threads: int, weights: Arrays = _NONE) -> Any:
    """An inference session. It copies the `weights`, so they need not be kept."""
    onnxruntime = load_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.enable_mem_pattern = False  # It would hold a second set of maps, and saves no time.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
    if values:
        options.add_external_initializers(list(weights), values)
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
