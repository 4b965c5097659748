"""A second look at a proposed box, through a grid that is stretched over it.

Seen that way, objects of any size and shape line up, so a few examples go much further than they
do for a convolution. It tightens the box and names the class.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from findling.neural.models.layers import Standard, zeroed

FOLDS = 5
_SMOOTHING = 0.1
_LENGTH = 200.0
_DOUBT = 0.05  # Draws the trust in each expert towards the same.


def sample(x: Tensor, boxes: Tensor, points: int, reach: float) -> Tensor:
    """(views, K, points^2, channels) of a map, over `reach` times each of (views, K, 4) boxes.

    The boxes are in shares of the map's width and height.
    """
    steps = [((point + 0.5) / points - 0.5) * reach for point in range(points)]
    offsets = x.new_tensor([(across, down) for down in steps for across in steps])
    low, high = boxes[:, :, None, :2], boxes[:, :, None, 2:]
    spots = low + high - 1 + 2 * offsets * (high - low)
    return functional.grid_sample(x, spots, align_corners=False).permute(0, 2, 3, 1)


class Tightener(nn.Module):
    """Moves each edge, going by the head's own map and by the backbone's finest."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        narrow, hidden = 12, 128
        self.standard = Standard(channels[0], 0)
        self.coarse, self.fine = nn.Conv2d(width, narrow, 1), nn.Conv2d(channels[0], narrow, 1)
        self._points = 6, 10
        self.hidden = nn.Linear(narrow * sum(points**2 for points in self._points), hidden)
        self.predict = zeroed(nn.Linear(hidden, 5))

    def prepare(self, maps: Sequence[Tensor], x: Tensor) -> list[Tensor]:
        return [self.coarse(x), self.standard.convolve(maps, self.fine).relu()]

    def forward(self, prepared: Sequence[Tensor], boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Tighter boxes, and the logit of the IoU that the given ones have with their objects."""
        seen = [
            sample(x, boxes, points, 1.4).flatten(2)
            for x, points in zip(prepared, self._points, strict=True)
        ]
        numbers = self.predict(self.hidden(torch.cat(seen, dim=2)).relu())
        sizes = (boxes[..., 2:] - boxes[..., :2]).repeat(1, 1, 2)
        return boxes + 0.2 * numbers[..., :4] * sizes, numbers[..., 4]

    def settle(self, prepared: Sequence[Tensor], boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes after several looks, and their likely IoUs. The last look is half heeded."""
        for _ in range(2):
            boxes, _ = self.forward(prepared, boxes)
        tighter, fit = self.forward(prepared, boxes)
        return (boxes + tighter) / 2, fit.sigmoid()


class Expert(nn.Module):
    """A linear classifier on one of the backbone's maps, and a copy of it for each fold."""

    def __init__(self, channels: int, level: int, points: int, pooled: bool, classes: int) -> None:
        super().__init__()
        self.standard, self._points, self._pooled = Standard(channels, level), points, pooled
        self._inputs = channels * (1 if pooled else points**2)
        self.predict = zeroed(nn.Linear(self._inputs, classes))
        self.predict_folds = zeroed(nn.Linear(self._inputs, FOLDS * classes))

    def forward(self, maps: Sequence[Tensor], boxes: Tensor, copies: bool = False) -> Tensor:
        """(views, K, classes) logits, after those of the `copies` if they are wanted."""
        seen = self._describe(maps, boxes)
        logits = [self.predict_folds(seen)] if copies else []
        return torch.cat([*logits, self.predict(seen)], dim=2)

    def _describe(self, maps: Sequence[Tensor], boxes: Tensor) -> Tensor:
        seen = sample(maps[self.standard.level], boxes, self._points, 0.8 if self._pooled else 1)
        seen = self.standard(seen.mean(dim=2) if self._pooled else seen).flatten(2)
        # This length lets Adam move the logits of long and short descriptions at one pace.
        return functional.normalize(seen, dim=2) * (_LENGTH / math.sqrt(self._inputs))


class Namer(nn.Module):
    """Experts on pattern, on shape and on meaning. Which to trust depends on the classes.

    All fit the training objects perfectly, so their `trust` is learned from copies that have not
    seen the object's picture.
    """

    def __init__(self, channels: Sequence[int], classes: int) -> None:
        super().__init__()
        last = len(channels) - 1
        views = ((0, 8, False), (1, 4, False), (last, 3, True))
        self.experts = nn.ModuleList(
            Expert(channels[level], level, points, pooled, classes)
            for level, points, pooled in views
        )
        self.trust = nn.Parameter(torch.zeros(len(views)))

    def forward(self, maps: Sequence[Tensor], boxes: Tensor) -> Tensor:
        """The chances of the classes."""
        logits = [expert(maps, boxes) for expert in self.experts]
        return self._agreed(torch.stack(logits, dim=-1)).softmax(dim=2)

    def loss(
        self, maps: Sequence[Tensor], boxes: Tensor, kinds: Tensor, folds: Tensor, typical: Tensor
    ) -> Tensor:
        """Of each box. `typical` weighs views by how much they resemble real pictures."""
        logits = [
            expert(maps, boxes, True).unflatten(2, (FOLDS + 1, -1)) for expert in self.experts
        ]
        stacked = torch.stack(logits, dim=-1)  # (views, K, copies, classes, experts)
        own_fold = functional.one_hot(folds, FOLDS + 1)[..., None]
        wanted = kinds[:, :, None, None].expand_as(stacked[:, :, :, 0])
        errors = functional.cross_entropy(
            stacked.movedim(3, 1), wanted, reduction="none", label_smoothing=_SMOOTHING
        )
        unseen = (stacked.detach() * own_fold[..., None]).sum(dim=2)
        mistrust = functional.cross_entropy(self._agreed(unseen).mT, kinds, reduction="none")
        return (
            (errors * (1 - own_fold)).sum(dim=(2, 3))
            + typical * mistrust
            + _DOUBT * self.trust.square().sum()
        )

    def _agreed(self, logits: Tensor) -> Tensor:
        return (logits * (3 * self.trust).exp() * 0.5).sum(dim=-1)
