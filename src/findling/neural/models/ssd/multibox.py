"""SSD's default boxes (Liu et al., 2016): laying out, matching, encoding and the loss."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from findling.arrays import Ints, Reals
from findling.core import boxes as geometry
from findling.metrics.matching import UNMATCHED
from findling.neural.augment.sample import Crop
from findling.neural.models.head import Head, TargetArrays
from findling.neural.models.ops import cell_coordinates, to_corners

_MATCHING_IOU = 0.5
_NEG_POS_RATIO = 3
_EMPTY_CROP_NEGATIVES = 12  # The paper takes none, and so cannot learn from background.
_CENTRE_VARIANCE, _SIZE_VARIANCE = 0.1, 0.2
_IGNORED = -1


class BoxLevel(NamedTuple):
    """The default boxes of one map: the pixels between its cells, and their widths and heights."""

    step: int
    shapes: Sequence[tuple[float, float]]


class SsdOutputs(NamedTuple):
    """(batch, N, 1 or classes, 4), (batch, N, 1 + classes), and (N, 4) centres and sizes."""

    offsets: Tensor
    logits: Tensor
    defaults: Tensor


def default_boxes(levels: Sequence[BoxLevel], maps: Sequence[Tensor]) -> Tensor:
    """(N, 4) centres and sizes, by level, row, column and shape. They are not clipped."""
    boxes = []
    for (step, shapes), x in zip(levels, maps, strict=True):
        centres = functional.pad((cell_coordinates(x) + 0.5) * step, (0, 2))
        boxes.append((centres + x.new_tensor([(0, 0, *shape) for shape in shapes])).reshape(-1, 4))
    return torch.cat(boxes)


def match_defaults(ious: Reals) -> Ints:
    """Each default box's truth, given (truths, defaults) IoUs.

    First each truth takes a box of its own, best pair first. Then each other box goes to the
    truth that it overlaps most, if that is enough.
    """
    if not len(ious):
        return np.full(ious.shape[1], UNMATCHED)
    matches = np.where(ious.max(axis=0) >= _MATCHING_IOU, ious.argmax(axis=0), UNMATCHED)
    free = ious.copy()
    choices, waiting = free.argmax(axis=1), np.arange(len(free))
    while len(waiting):
        truth = waiting[free[waiting, choices[waiting]].argmax()]
        taken = choices[truth]
        if free[truth, taken] <= 0:
            break
        matches[taken], free[:, taken], waiting = truth, 0, waiting[waiting != truth]
        displaced = waiting[choices[waiting] == taken]
        choices[displaced] = free[displaced].argmax(axis=1)
    return matches


def encode(boxes: Reals, defaults: Reals) -> Reals:
    """The regression targets of boxes, relative to their default boxes."""
    shifts = (geometry.centres(boxes) - defaults[:, :2]) / defaults[:, 2:]
    log_sizes = np.log(geometry.sizes(boxes) / defaults[:, 2:])
    return np.hstack([shifts / _CENTRE_VARIANCE, log_sizes / _SIZE_VARIANCE])


class MultiboxHead(Head):
    """The multibox loss. `grids` are the sides of the levels' maps. Class 0 is the background."""

    def __init__(
        self, levels: Sequence[BoxLevel], grids: Sequence[int], classes: int, shared: bool
    ) -> None:
        super().__init__()
        self.levels, self.classes = levels, classes
        self.boxes_a_default = 1 if shared else classes
        self._defaults = default_boxes(levels, [torch.zeros(1, 1, n, n) for n in grids]).numpy()

    def targets(self, crop: Crop) -> TargetArrays:
        centres, sizes = np.hsplit(self._defaults, 2)
        boxes = crop.boxes.astype(np.float32)
        matches = match_defaults(geometry.iou(boxes, geometry.from_centres(centres, sizes)))
        matched = matches != UNMATCHED
        labels = np.where(crop.is_ignored(centres), _IGNORED, 0)
        labels[matched] = 1 + crop.class_ids[matches[matched]]
        offsets = np.zeros_like(self._defaults)
        offsets[matched] = encode(boxes[matches[matched]], self._defaults[matched])
        return offsets, labels

    def loss(self, raw: SsdOutputs, targets: Sequence[Tensor], seen: int) -> dict[str, Tensor]:
        offsets, labels = targets
        positives = (labels > 0).sum(dim=1)
        with torch.no_grad():
            hardness = raw.logits.logsumexp(dim=2) - raw.logits[..., 0]
            hardness = hardness.masked_fill(labels != 0, -1)
            quotas = torch.where(positives > 0, _NEG_POS_RATIO * positives, _EMPTY_CROP_NEGATIVES)
            hardest = hardness.topk(min(int(quotas.max()), hardness.shape[1]), dim=1).indices
            in_quota = torch.arange(hardest.shape[1], device=labels.device) < quotas[:, None]
            mined = torch.zeros_like(labels, dtype=torch.bool).scatter(1, hardest, in_quota)
        crops, rows = ((mined & (labels == 0)) | (labels > 0)).nonzero(as_tuple=True)
        truth = labels[crops, rows]
        predicted = raw.offsets[crops, rows, (truth - 1).clamp(0, self.boxes_a_default - 1)]
        box_loss = functional.smooth_l1_loss(predicted, offsets[crops, rows], reduction="none")
        terms = {
            "box": (truth > 0) * box_loss.sum(dim=1),
            "class": functional.cross_entropy(raw.logits[crops, rows], truth, reduction="none"),
        }
        count = positives.sum().clamp(min=1)
        return {
            name: offsets.new_zeros(len(labels)).index_add(0, crops, term) / count
            for name, term in terms.items()
        }

    def decode(self, raw: SsdOutputs) -> tuple[Tensor, ...]:
        offsets = raw.offsets[0]
        centres, sizes = raw.defaults[:, None, :2], raw.defaults[:, None, 2:]
        boxes = to_corners(
            centres + offsets[..., :2] * _CENTRE_VARIANCE * sizes,
            (offsets[..., 2:] * _SIZE_VARIANCE).exp() * sizes,
        )
        scores = raw.logits[0].softmax(dim=1)[:, 1:]
        if self.boxes_a_default > 1:  # Each box then scores for its own class alone.
            scores = scores[:, None] * scores.new_tensor(np.eye(self.classes).tolist())
        return boxes.reshape(-1, 4), scores.reshape(-1, self.classes)
