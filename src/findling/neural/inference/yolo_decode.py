"""Decoding the raw outputs of YOLO networks.

The same lines run on PyTorch's tensors in training, and on the values of a graph that is being
written for a Darknet file. `cells` holds each cell's column and row, and broadcasts against the
first two of a predictor's numbers. Centres and sizes come back in cells.
"""

from typing import Any, TypeAlias

Tensor: TypeAlias = Any


def decode_grid(
    boxes: Tensor, confidences: Tensor, classes: Tensor, cells: Tensor, side: int
) -> tuple[Tensor, Tensor, Tensor]:
    """YOLO v1: centres, sizes and scores of (cell, B, 4), (cell, B, 1) and (cell, 1, C)."""
    roots = boxes[..., 2:4]
    return boxes[..., 0:2] + cells, roots * roots * side, confidences * classes


def decode_regions(
    raw: Tensor, cells: Tensor, anchors: Tensor, exclusive: bool = True
) -> tuple[Tensor, Tensor, Tensor]:
    """YOLO v2: centres, sizes and scores of (..., anchor, 5 + C). In v3, classes may co-occur."""
    classes = raw[..., 5:].softmax(-1) if exclusive else raw[..., 5:].sigmoid()
    centres, sizes = raw[..., 0:2].sigmoid() + cells, raw[..., 2:4].exp() * anchors
    return centres, sizes, raw[..., 4:5].sigmoid() * classes
