"""Grids and box arithmetic, on tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

EPSILON = 1e-12


def by_cell(x: Tensor, numbers: int) -> Tensor:
    """(batch, K x numbers, rows, cols) as (batch, rows x cols, K, numbers)."""
    return x.permute(0, 2, 3, 1).reshape(x.shape[0], -1, x.shape[1] // numbers, numbers)


def cell_coordinates(x: Tensor) -> Tensor:
    """(rows x cols, 1, 2): the column and row of each cell of a map."""
    rows, cols = (torch.arange(count, device=x.device).float() for count in x.shape[2:])
    down, across = torch.meshgrid(rows, cols, indexing="ij")
    return torch.stack([across, down], dim=-1).reshape(-1, 1, 2)


def to_corners(centres: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def box_iou(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of boxes that broadcast."""
    return torch.div(*_intersection_and_union(first.unbind(-1), second.unbind(-1)))


def giou_loss(first: Tensor, second: Tensor) -> Tensor:
    """One minus the generalised IoU (Rezatofighi et al., 2019) of boxes that broadcast."""
    a, b = first.unbind(-1), second.unbind(-1)
    intersection, union = _intersection_and_union(a, b)
    hull = (a[2].maximum(b[2]) - a[0].minimum(b[0])) * (a[3].maximum(b[3]) - a[1].minimum(b[1]))
    return 1 - (intersection / union - 1 + union / (hull + EPSILON))


def _intersection_and_union(a: Sequence[Tensor], b: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    width = (a[2].minimum(b[2]) - a[0].maximum(b[0])).relu()
    both = width * (a[3].minimum(b[3]) - a[1].maximum(b[1])).relu()
    return both, (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - both + EPSILON
