"""YOLO v1's grid (Redmon et al., 2016): each cell answers for the object centred in it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from findling.core import boxes as geometry
from findling.neural.augment.sample import View, cell_centres
from findling.neural.inference.yolo_decode import decode_grid
from findling.neural.models.layers import corners, inside_any, overlaps
from findling.neural.training.recipe import Head

_PLACE_WEIGHT, _EMPTY_WEIGHT = 5.0, 0.5


class Guesses(NamedTuple):
    """(views, cells, predictors, 4), (views, cells, predictors, 1), (views, cells, 1, classes)."""

    boxes: Tensor
    confidences: Tensor
    classes: Tensor


class GridHead(Head):
    """A box is its centre within the cell, and the roots of its shares of the input's sides."""

    def __init__(self, side: int, grid: int, predictors: int, classes: int) -> None:
        super().__init__()
        self.side, self.grid, self.predictors, self.classes = side, grid, predictors, classes
        self.numbers = classes + 5 * predictors
        self.cells = nn.Buffer(torch.tensor(cell_centres(grid, 1) - 0.5).float()[:, None])

    def split(self, flat: Tensor) -> Guesses:
        """Darknet's layout: all class scores, then all confidences, then all boxes."""
        cells = self.grid**2
        sizes = [cells * self.classes, cells * self.predictors, cells * self.predictors * 4]
        classes, confidences, boxes = flat.split(sizes, dim=1)
        return Guesses(
            boxes.reshape(-1, cells, self.predictors, 4),
            confidences.reshape(-1, cells, self.predictors, 1),
            classes.reshape(-1, cells, 1, self.classes),
        )

    def targets(self, view: View) -> Sequence[NDArray[Any]]:
        centres = geometry.centres(view.boxes) * self.grid / self.side
        places = centres.astype(int).clip(max=self.grid - 1)
        cells, first = np.unique(places @ (1, self.grid), return_index=True)
        boxes, classes = np.zeros((self.grid**2, 4)), np.zeros((self.grid**2, self.classes))
        roots = np.sqrt(geometry.sizes(view.boxes) / self.side)
        boxes[cells] = np.hstack([centres - places, roots])[first]
        classes[cells, view.kinds[first]] = 1
        counted = ~inside_any(cell_centres(self.grid, self.side / self.grid), view.ignored)
        return boxes, classes, counted

    def loss(self, raw: Guesses, targets: Sequence[Tensor], seen: int) -> dict[str, Tensor]:
        boxes, classes, counted = targets
        occupied = classes.sum(dim=2)
        errors = (raw.boxes - boxes[:, :, None]).square().sum(dim=3)
        with torch.no_grad():
            truth = raw._replace(boxes=boxes[:, :, None])
            fits = overlaps(self._place(raw)[0], self._place(truth)[0])
            best = torch.where(fits.amax(dim=2) > 0, fits.argmax(dim=2), errors.argmin(dim=2))
            responsible = torch.zeros_like(fits).scatter(2, best[..., None], occupied[..., None])
        confidences = raw.confidences[..., 0]
        empty = (1 - responsible) * counted[..., None]
        terms = {
            "box": _PLACE_WEIGHT * responsible * errors,
            "object": responsible * (confidences - fits).square(),
            "no-object": _EMPTY_WEIGHT * empty * confidences.square(),
            "class": occupied[..., None] * (raw.classes[:, :, 0] - classes).square(),
        }
        return {name: term.sum(dim=(1, 2)) / (2 * len(term)) for name, term in terms.items()}

    def decode(self, raw: Guesses) -> tuple[Tensor, ...]:
        boxes, scores = self._place(raw._replace(classes=raw.classes.relu()))
        return boxes.reshape(-1, 4), scores.reshape(-1, self.classes)

    def _place(self, raw: Guesses) -> tuple[Tensor, Tensor]:
        centres, sizes, scores = decode_grid(*raw, self.cells, self.grid)
        return corners(centres, sizes) * (self.side / self.grid), scores
