"""Running a stored ONNX graph."""

import os
import threading
from collections.abc import Mapping
from typing import Any, TypeAlias

from findling.core.arrays import Floats
from findling.runtime.threads import free_threads

INPUT = "pixels"

Arrays: TypeAlias = Mapping[str, Floats]
_NONE: Arrays = {}


class Runner:
    """Threads may call it at once. A worker of our pool stays on its own thread.

    Attributes:
        constants: the numbers of initialisers that the graph only names.
        fed: further inputs that never change, which the runtime reads without a copy.
    """

    def __init__(self, graph: bytes, constants: Arrays = _NONE, fed: Arrays = _NONE) -> None:
        self.graph, self.constants, self.fed = graph, constants, fed
        self._sessions: dict[int, Any] = {}
        self._opening = threading.Lock()

    def __call__(self, pixels: Floats) -> list[Floats]:
        threads = free_threads()
        with self._opening:
            if threads not in self._sessions:
                self._sessions[threads] = _open(self.graph, self.constants, threads)
        outputs: list[Floats] = self._sessions[threads].run(None, {INPUT: pixels, **self.fed})
        return outputs

    @property
    def arrays(self) -> Arrays:
        return {**self.constants, **self.fed}

    def portable(self) -> "Runner":
        """The same network in the plain operators that other runtimes are best at."""
        return self


def load_runtime() -> Any:
    """ONNX Runtime, without the reports that it sends to its makers unless it is told not to."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # For builds that ignore the variable.
    return onnxruntime


def _open(graph: bytes, constants: Arrays, threads: int) -> Any:
    onnxruntime = load_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in constants.values()]
    if values:
        options.add_external_initializers(list(constants), values)
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
