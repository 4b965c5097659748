"""YOLO v1's targets and loss (Redmon et al., 2016). A cell predicts the object centred in it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from findling.core import boxes as geometry
from findling.neural.augment.sample import Crop, cell_centres
from findling.neural.inference.yolo_decode import decode_grid
from findling.neural.models.head import Head, TargetArrays
from findling.neural.models.ops import box_iou, to_corners

_LAMBDA_COORD, _LAMBDA_NOOBJ = 5.0, 0.5


class GridOutputs(NamedTuple):
    """(batch, cells, predictors, 4), (batch, cells, predictors, 1), (batch, cells, 1, classes)."""

    boxes: Tensor
    confidences: Tensor
    classes: Tensor


class GridHead(Head):
    """A grid whose boxes are a centre within the cell, and square roots of relative sizes."""

    def __init__(self, side: int, grid: int, predictors: int, classes: int) -> None:
        super().__init__()
        self.side, self.grid, self.predictors, self.classes = side, grid, predictors, classes
        self.numbers = classes + 5 * predictors
        self.cells = nn.Buffer(torch.tensor(cell_centres(grid, 1) - 0.5).float()[:, None])

    def split(self, flat: Tensor) -> GridOutputs:
        """The outputs, from Darknet's layout: class scores, then confidences, then boxes."""
        cells = self.grid**2
        sizes = [cells * self.classes, cells * self.predictors, cells * self.predictors * 4]
        classes, confidences, boxes = flat.split(sizes, dim=1)
        return GridOutputs(
            boxes.reshape(-1, cells, self.predictors, 4),
            confidences.reshape(-1, cells, self.predictors, 1),
            classes.reshape(-1, cells, 1, self.classes),
        )

    def targets(self, crop: Crop) -> TargetArrays:
        centres = geometry.centres(crop.boxes) * self.grid / self.side
        indices = centres.astype(int).clip(max=self.grid - 1)
        cells, first = np.unique(indices @ (1, self.grid), return_index=True)
        boxes, classes = np.zeros((self.grid**2, 4)), np.zeros((self.grid**2, self.classes))
        roots = np.sqrt(geometry.sizes(crop.boxes) / self.side)
        boxes[cells] = np.hstack([centres - indices, roots])[first]
        classes[cells, crop.class_ids[first]] = 1
        return boxes, classes, crop.valid_cells(self.grid)

    def loss(self, raw: GridOutputs, targets: Sequence[Tensor], seen: int) -> dict[str, Tensor]:
        boxes, classes, valid = targets
        occupied = classes.sum(dim=2)
        errors = (raw.boxes - boxes[:, :, None]).square().sum(dim=3)
        with torch.no_grad():
            truth = raw._replace(boxes=boxes[:, :, None])
            ious = box_iou(self._to_boxes(raw)[0], self._to_boxes(truth)[0])
            best = torch.where(ious.amax(dim=2) > 0, ious.argmax(dim=2), errors.argmin(dim=2))
            responsible = torch.zeros_like(ious).scatter(2, best[..., None], occupied[..., None])
        confidences = raw.confidences[..., 0]
        no_object = (1 - responsible) * valid[..., None]
        terms = {
            "box": _LAMBDA_COORD * responsible * errors,
            "object": responsible * (confidences - ious).square(),
            "no-object": _LAMBDA_NOOBJ * no_object * confidences.square(),
            "class": occupied[..., None] * (raw.classes[:, :, 0] - classes).square(),
        }
        return {name: term.sum(dim=(1, 2)) / (2 * len(term)) for name, term in terms.items()}

    def decode(self, raw: GridOutputs) -> tuple[Tensor, ...]:
        boxes, scores = self._to_boxes(raw._replace(classes=raw.classes.relu()))
        return boxes.reshape(-1, 4), scores.reshape(-1, self.classes)

    def _to_boxes(self, raw: GridOutputs) -> tuple[Tensor, Tensor]:
        centres, sizes, scores = decode_grid(*raw, self.cells, self.grid)
        return to_corners(centres, sizes) * (self.side / self.grid), scores
