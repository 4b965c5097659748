"""Running a stored ONNX graph."""

import threading
from typing import Any

from findling.core.arrays import Floats
from findling.runtime.threads import free_threads

INPUT = "pixels"


class Runner:
    """Threads may call it at once. A worker of our pool stays on its own thread."""

    def __init__(self, graph: bytes) -> None:
        self.graph = graph
        self._sessions: dict[int, Any] = {}
        self._opening = threading.Lock()

    def __call__(self, pixels: Floats) -> list[Floats]:
        threads = free_threads()
        with self._opening:
            if threads not in self._sessions:
                self._sessions[threads] = _open(self.graph, threads)
        outputs: list[Floats] = self._sessions[threads].run(None, {INPUT: pixels})
        return outputs


def _open(graph: bytes, threads: int) -> Any:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
