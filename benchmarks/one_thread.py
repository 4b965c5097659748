"""Timing a detector on one thread, and the YOLOv5n network that such times are compared with."""

import os
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnxruntime

TIMED_PICTURES = 12


def cpu_milliseconds(work: Callable[[np.ndarray], object], inputs: Sequence[np.ndarray]) -> float:
    """The mean processor time for an input, after one call to warm up."""
    work(inputs[0])
    began = time.process_time()
    for item in inputs:
        work(item)
    return (time.process_time() - began) / len(inputs) * 1000


def one_thread_session(path: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])


def yolov5_folder() -> Path:
    """The folder of the peer's `venv`, its weights and its exported network."""
    return Path(os.environ.get("YOLOV5") or sys.exit("Set YOLOV5, as few_shot.py describes."))


def yolov5n_session() -> onnxruntime.InferenceSession:
    return one_thread_session(yolov5_folder() / "yolov5n-416x320.onnx")


def yolov5n_milliseconds() -> float:
    """The time of the network alone at 416 x 320, with no resizing and no NMS."""
    session = yolov5n_session()
    batch = np.random.default_rng(0).random((1, 3, 320, 416), np.float32)
    return cpu_milliseconds(lambda x: session.run(None, {"images": x}), [batch] * TIMED_PICTURES)
