"""From a window's features to its score: the published head, and the default's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from findling.core import boxes as geometry
from findling.neural.augment.sample import View
from findling.neural.models.backbones import STRIDES
from findling.neural.models.layers import Pyramid, Standard, zeroed
from findling.neural.training.recipe import Head
from findling.neural.udn.deformation import Parts
from findling.neural.udn.detector import OUTPUTS
from findling.neural.udn.layout import WHOLE, Layout
from findling.neural.udn.settings import UdnSettings
from findling.neural.udn.visibility import Reasoning, Summing

_PARTS_FROM, _JOINT_FROM = 0.1, 0.3  # The paper's stages, as shares of the schedule.
_MATCH = 0.5
_MISS, _HIT = 0.35, 0.65  # Between these IoUs, the default's target rises from 0 to 1.
_WIDTH, _PART_CHANNELS, _BOX_CHANNELS, _HIDDEN = 48, 16, 8, 64
_REACH = 0.2  # Of an edge, in the size of the box, for an output of 1.
_BACKGROUND_WEIGHT = 0.3  # In the parts' loss.


class Raw(NamedTuple):
    """For each window. `in_sight` and `kinds` are logits, and `boxes` are in its pixels."""

    logits: Tensor
    scores: Tensor
    moves: Tensor
    in_sight: Tensor
    boxes: Tensor
    kinds: Tensor


class JointHead(Head):
    """Part filters, deformation and visibility, on a map that a subclass provides."""

    outputs = OUTPUTS

    def __init__(self, channels: int, layout: Layout, settings: UdnSettings) -> None:
        super().__init__()
        self._layout, self._body, self.movable = layout, layout.window.body, settings.deformation
        self.parts = Parts(channels, layout)
        self.reasoning = Reasoning() if settings.visibility else Summing()
        self.anchors = nn.Buffer(torch.tensor(layout.part_boxes).float())
        self.body = nn.Buffer(torch.tensor(self._body).float())
        masks = layout.masks.reshape(len(layout.masks), -1)
        self._cells, self._shares = layout.cells, masks / masks.sum(axis=1, keepdims=True)

    def targets(self, view: View) -> Sequence[NDArray[Any]]:
        """The nearest object's IoU, box and class, and how much of each part is covered."""
        covered = self._shares @ geometry.coverage(self._cells, view.ignored).sum(axis=1)
        if not len(view.boxes):
            return np.zeros(1), self._body, np.zeros(1, int), covered
        ious = geometry.iou(self._body[None], view.boxes)[0]
        nearest = ious.argmax(keepdims=True)
        return ious[nearest], view.boxes[nearest[0]], view.kinds[nearest], covered

    def decode(self, raw: Raw) -> tuple[Tensor, ...]:
        parts = self.anchors + self._layout.cell * torch.cat([raw.moves, raw.moves], dim=2)
        costs = self.parts.costs + 0  # A parameter itself cannot be an output.
        return raw.logits, raw.kinds.softmax(1), raw.boxes, parts, raw.in_sight.sigmoid(), costs

    def after_step(self, done: float) -> None:
        self.parts.constrain()
        self.reasoning.constrain()

    def _judge(self, features: Tensor, movable: bool, boxes: Tensor, kinds: Tensor) -> Raw:
        scores, moves = self.parts(features, movable)
        logits, in_sight = self.reasoning(scores)
        return Raw(logits, scores, moves, in_sight, boxes, kinds)


class PublishedHead(JointHead):
    """It trains in stages: the whole window's filter; all parts, at their anchors; and everything.

    With several classes, a linear classifier on the same features names the object.
    """

    def __init__(self, channels: int, classes: int, layout: Layout, settings: UdnSettings) -> None:
        super().__init__(channels, layout, settings)
        self.standard = Standard(channels, 0)
        self.predict = zeroed(nn.Linear(channels * layout.masks[0].size, classes))
        self.done = nn.Buffer(torch.tensor(0.0))

    def forward(self, features: Tensor) -> Raw:
        features = self.standard(features.permute(0, 2, 3, 1))
        boxes = self.body + torch.zeros_like(features[:, 0, 0, :1])
        kinds = self.predict(features.flatten(1) * features[0].numel() ** -0.5)
        movable = self.movable and (not self.training or bool(self.done >= _JOINT_FROM))
        return self._judge(features.permute(0, 3, 1, 2), movable, boxes, kinds)

    def loss(self, raw: Raw, targets: Sequence[Tensor], seen: int) -> dict[str, Tensor]:
        ious, _, kinds, _ = targets
        is_object = (ious >= _MATCH).float()
        logits = raw.logits[:, None]
        if self.done < _JOINT_FROM:
            logits = raw.scores if self.done >= _PARTS_FROM else raw.scores[:, WHOLE, None]
        named = cross_entropy(raw.kinds, kinds[:, 0], reduction="none")
        return _means(score=_log_loss(logits, is_object), name=named * is_object[:, 0])

    def after_step(self, done: float) -> None:
        super().after_step(done)
        self.done.fill_(done)


class DefaultHead(JointHead):
    """It reads a backbone's maps, also places the box, and is told which parts were covered."""

    def __init__(
        self, channels: Sequence[int], classes: int, layout: Layout, settings: UdnSettings
    ) -> None:
        super().__init__(_PART_CHANNELS, layout, settings)
        self.pyramid = Pyramid(channels, _WIDTH, STRIDES[0], depth=1)
        self.for_parts = nn.Conv2d(_WIDTH, _PART_CHANNELS, 1)
        self.for_box = nn.Conv2d(_WIDTH, _BOX_CHANNELS, 1)
        self.hidden = nn.Linear(_BOX_CHANNELS * layout.masks[0].size, _HIDDEN)
        self.predict_box = zeroed(nn.Linear(_HIDDEN, 4))
        self.predict_kind = zeroed(nn.Linear(_HIDDEN + _WIDTH, classes))
        self.sides = nn.Buffer((self.body[2:] - self.body[:2]).repeat(2))

    def forward(self, *maps: Tensor) -> Raw:
        x = self.pyramid(maps)[0]
        hidden = self.hidden(self.for_box(x).flatten(1)).relu()
        boxes = self.body + _REACH * self.sides * self.predict_box(hidden)
        kinds = self.predict_kind(torch.cat([hidden, x.mean(dim=(2, 3))], dim=1))
        return self._judge(self.for_parts(x), self.movable, boxes, kinds)

    def loss(self, raw: Raw, targets: Sequence[Tensor], seen: int) -> dict[str, Tensor]:
        ious, boxes, kinds, covered = targets
        fit, near = ((ious - _MISS) / (_HIT - _MISS)).clamp(0, 1), (ious[:, 0] >= _MISS).float()
        in_sight = (ious >= _MATCH).float()
        if isinstance(self.reasoning, Reasoning):
            in_sight = in_sight * (1.5 - 2 * covered).clamp(0, 1)
        clear = (ious[:, 0] >= _MATCH) + _BACKGROUND_WEIGHT * (1 - near)
        return _means(
            score=_log_loss(raw.logits[:, None], fit),
            parts=clear * _log_loss(raw.in_sight, in_sight),
            box=near * ((raw.boxes - boxes) / self.sides).abs().sum(dim=1),
            name=near * cross_entropy(raw.kinds, kinds[:, 0], reduction="none"),
        )


def _log_loss(logits: Tensor, chances: Tensor) -> Tensor:
    """Of each window: the mean over its logits."""
    wanted = chances.expand_as(logits)
    return binary_cross_entropy_with_logits(logits, wanted, reduction="none").mean(dim=1)


def _means(**terms: Tensor) -> dict[str, Tensor]:
    return {name: term / len(term) for name, term in terms.items()}
