"""SSD's default boxes (Liu et al., 2016): laying out, matching, encoding and the loss."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from findling.arrays import Ints, Reals
from findling.core import boxes as geometry
from findling.metrics.matching import UNMATCHED
from findling.neural.augment.sample import View
from findling.neural.models.layers import cells_of, corners, inside_any
from findling.neural.training.recipe import Head

_MATCHING_IOU = 0.5
_NEGATIVES_A_POSITIVE = 3
_NEGATIVES_OF_AN_EMPTY_VIEW = 12  # The paper takes none, and so cannot learn from background.
_CENTRE_UNIT, _SIZE_UNIT = 0.1, 0.2
_IGNORED = -1


class Level(NamedTuple):
    """The default boxes of one map: the pixels between its cells, and their widths and heights."""

    step: int
    shapes: Sequence[tuple[float, float]]


class Multibox(NamedTuple):
    """(views, N, 1 or classes, 4), (views, N, 1 + classes), and (N, 4) centres and sizes."""

    offsets: Tensor
    logits: Tensor
    defaults: Tensor


def default_boxes(levels: Sequence[Level], maps: Sequence[Tensor]) -> Tensor:
    """(N, 4) centres and sizes, by level, row, column and shape. They are not clipped."""
    boxes = []
    for (step, shapes), x in zip(levels, maps, strict=True):
        centres = functional.pad((cells_of(x) + 0.5) * step, (0, 2))
        boxes.append((centres + x.new_tensor([(0, 0, *shape) for shape in shapes])).reshape(-1, 4))
    return torch.cat(boxes)


def match_defaults(quality: Reals) -> Ints:
    """Each default box's truth, given (truths, defaults) IoUs.

    First each truth takes a box of its own, best pair first. Then each other box goes to the
    truth that it overlaps most, if that is enough.
    """
    if not len(quality):
        return np.full(quality.shape[1], UNMATCHED)
    matches = np.where(quality.max(axis=0) >= _MATCHING_IOU, quality.argmax(axis=0), UNMATCHED)
    free = quality.copy()
    choices, waiting = free.argmax(axis=1), np.arange(len(free))
    while len(waiting):
        truth = waiting[free[waiting, choices[waiting]].argmax()]
        taken = choices[truth]
        if free[truth, taken] <= 0:
            break
        matches[taken], free[:, taken], waiting = truth, 0, waiting[waiting != truth]
        outbid = waiting[choices[waiting] == taken]
        choices[outbid] = free[outbid].argmax(axis=1)
    return matches


def encode(boxes: Reals, defaults: Reals) -> Reals:
    shifts = (geometry.centres(boxes) - defaults[:, :2]) / defaults[:, 2:]
    return np.hstack(
        [shifts / _CENTRE_UNIT, np.log(geometry.sizes(boxes) / defaults[:, 2:]) / _SIZE_UNIT]
    )


class MultiboxHead(Head):
    """`grids` are the sides of the levels' maps in a view. Class 0 is the background."""

    def __init__(
        self, levels: Sequence[Level], grids: Sequence[int], classes: int, shared: bool
    ) -> None:
        super().__init__()
        self.levels, self.classes = levels, classes
        self.boxes_a_default = 1 if shared else classes
        self._defaults = default_boxes(levels, [torch.zeros(1, 1, n, n) for n in grids]).numpy()

    def targets(self, view: View) -> Sequence[NDArray[Any]]:
        centres, sizes = np.hsplit(self._defaults, 2)
        boxes = view.boxes.astype(np.float32)
        matches = match_defaults(geometry.iou(boxes, geometry.from_centres(centres, sizes)))
        matched = matches != UNMATCHED
        labels = np.where(inside_any(centres, view.ignored), _IGNORED, 0)
        labels[matched] = 1 + view.kinds[matches[matched]]
        offsets = np.zeros_like(self._defaults)
        offsets[matched] = encode(boxes[matches[matched]], self._defaults[matched])
        return offsets, labels

    def loss(self, raw: Multibox, targets: Sequence[Tensor], seen: int) -> dict[str, Tensor]:
        offsets, labels = targets
        positives = (labels > 0).sum(dim=1)
        with torch.no_grad():
            surprise = raw.logits.logsumexp(dim=2) - raw.logits[..., 0]
            surprise = surprise.masked_fill(labels != 0, -1)
            quotas = torch.where(
                positives > 0, _NEGATIVES_A_POSITIVE * positives, _NEGATIVES_OF_AN_EMPTY_VIEW
            )
            hardest = surprise.topk(min(int(quotas.max()), surprise.shape[1]), dim=1).indices
            due = torch.arange(hardest.shape[1], device=labels.device) < quotas[:, None]
            mined = torch.zeros_like(labels, dtype=torch.bool).scatter(1, hardest, due)
        views, rows = ((mined & (labels == 0)) | (labels > 0)).nonzero(as_tuple=True)
        wanted = labels[views, rows]
        placed = raw.offsets[views, rows, (wanted - 1).clamp(0, self.boxes_a_default - 1)]
        misfit = functional.smooth_l1_loss(placed, offsets[views, rows], reduction="none")
        terms = {
            "box": (wanted > 0) * misfit.sum(dim=1),
            "class": functional.cross_entropy(raw.logits[views, rows], wanted, reduction="none"),
        }
        count = positives.sum().clamp(min=1)
        return {
            name: offsets.new_zeros(len(labels)).index_add(0, views, term) / count
            for name, term in terms.items()
        }

    def decode(self, raw: Multibox) -> tuple[Tensor, ...]:
        offsets = raw.offsets[0]
        centres, sizes = raw.defaults[:, None, :2], raw.defaults[:, None, 2:]
        boxes = corners(
            centres + offsets[..., :2] * _CENTRE_UNIT * sizes,
            (offsets[..., 2:] * _SIZE_UNIT).exp() * sizes,
        )
        scores = raw.logits[0].softmax(dim=1)[:, 1:]
        if self.boxes_a_default > 1:  # Each box then scores for its own class alone.
            scores = scores[:, None] * scores.new_tensor(np.eye(self.classes).tolist())
        return boxes.reshape(-1, 4), scores.reshape(-1, self.classes)
