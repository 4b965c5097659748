"""Debian's darknet through ctypes. It exits on errors, so it gets a process of its own."""

import ctypes as c
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

LIBRARY = Path("/usr/lib/darknet/libdarknet.so")
_FLOATS, _NET = c.POINTER(c.c_float), c.c_void_p


class _Image(c.Structure):
    _fields_ = [("w", c.c_int), ("h", c.c_int), ("c", c.c_int), ("data", _FLOATS)]


class _Detection(c.Structure):
    _fields_ = [
        ("box", c.c_float * 4),
        ("classes", c.c_int),  # Only [yolo] sets it.
        ("scores", _FLOATS),
        ("mask", _FLOATS),
        ("objectness", c.c_float),
        ("sort_class", c.c_int),
    ]


_LIST, _INTS = c.POINTER(_Detection), c.POINTER(c.c_int)
_SIGNATURES = {
    "load_network": (_NET, c.c_char_p, c.c_char_p, c.c_int),
    "set_batch_network": (None, _NET, c.c_int),
    "network_width": (c.c_int, _NET),
    "network_height": (c.c_int, _NET),
    "network_predict": (_FLOATS, _NET, _FLOATS),
    "resize_image": (_Image, _Image, c.c_int, c.c_int),
    "letterbox_image": (_Image, _Image, c.c_int, c.c_int),
    "get_network_boxes": (_LIST, _NET, *[c.c_int] * 2, *[c.c_float] * 2, _INTS, c.c_int, _INTS),
    "do_nms_sort": (None, _LIST, c.c_int, c.c_int, c.c_float),
}


class Boxes(NamedTuple):
    corners: np.ndarray
    scores: np.ndarray


class Answer(NamedTuple):
    """All candidates in pixels of the input, and the survivors in those of the picture."""

    candidates: Boxes
    final: Boxes
    seconds: float


def darknet_process():
    """Call `submit(detect, ...)` on it."""
    return ProcessPoolExecutor(1, get_context("spawn"), _open)


def _open():
    global darknet
    os.environ["OMP_NUM_THREADS"] = "1"
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # It lists every layer.
    darknet = c.CDLL(str(LIBRARY))
    for name, (result, *arguments) in _SIGNATURES.items():
        getattr(darknet, name).restype, getattr(darknet, name).argtypes = result, arguments


def detect(cfg, weights, picture, classes, letterbox, threshold, nms_iou):
    net = darknet.load_network(bytes(cfg), bytes(weights), 0)
    darknet.set_batch_network(net, 1)
    size = darknet.network_width(net), darknet.network_height(net)
    height, width, _ = picture.shape

    began = time.perf_counter()
    planes = np.ascontiguousarray(picture.transpose(2, 0, 1)) / np.float32(255)
    image = _Image(width, height, 3, planes.ctypes.data_as(_FLOATS))
    fit = darknet.letterbox_image if letterbox else darknet.resize_image
    darknet.network_predict(net, fit(image, *size).data)
    found, count = _boxes(net, (width, height) if letterbox else size, threshold)
    darknet.do_nms_sort(found, count, classes, nms_iou)
    seconds = time.perf_counter() - began

    final = _read(found, count, classes)
    if not letterbox:
        final.corners[:] *= np.tile(np.divide((width, height), size), 2)
    return Answer(_read(*_boxes(net, size, -np.inf), classes), final, seconds)


def _boxes(net, size, threshold):
    count = c.c_int()
    return darknet.get_network_boxes(net, *size, threshold, 0, None, 0, c.byref(count)), count.value


def _read(found, count, classes):
    centres, sizes = (
        np.array([item.box[:] for item in found[:count]]).reshape(-1, 2, 2).swapaxes(0, 1)
    )
    scores = np.array([item.scores[:classes] for item in found[:count]]).reshape(-1, classes)
    return Boxes(np.hstack([centres - sizes / 2, centres + sizes / 2]), scores)
