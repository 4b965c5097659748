"""Visibility reasoning: from the parts' scores to the window's."""

import torch
from torch import Tensor, nn

from findling.neural.udn.layout import CHILDREN, LEVELS, PARTS

_EXTRA = 7
_MIN_WEIGHT, _MAX_BIAS = 0.01, -0.1


class VisibilityLevel(nn.Module):
    """A hidden unit for each part, fed by its score and its children, and fully connected ones.

    The units of a level are its parts, and then the `_EXTRA` ones.
    """

    def __init__(self, parts: slice, below: slice, extra_below: int) -> None:
        super().__init__()
        count, count_below = parts.stop - parts.start, below.stop - below.start
        family = torch.zeros(count + _EXTRA, count_below + extra_below, dtype=torch.bool)
        for unit in range(count):
            family[unit, [child - below.start for child in CHILDREN[parts.start + unit]]] = True
        allowed = torch.ones_like(family)
        allowed[:count, :count_below] = family[:count, :count_below]
        self.family, self.allowed = nn.Buffer(family), nn.Buffer(allowed.float())
        std = torch.where(torch.arange(len(family)) < count, 0.1, 0.7)[:, None]
        shared = 2 / family.sum(dim=1, keepdim=True).clamp(min=1)
        self.links = nn.Parameter(torch.where(family, shared, std * torch.randn(family.shape)))
        self.gain = nn.Parameter(torch.ones(count))
        self.bias = nn.Parameter(torch.full((len(family),), -1.0))

    def forward(self, below: Tensor, scores: Tensor) -> Tensor:
        """The units' logits."""
        inputs = below @ (self.links * self.allowed).T + self.bias
        parts, extra = inputs.split([len(self.gain), _EXTRA], dim=1)
        return torch.cat([parts + self.gain * scores, extra], dim=1)

    def constrain(self) -> None:
        self.links.copy_(self.links.where(~self.family, self.links.clamp(min=_MIN_WEIGHT)))
        self.gain.clamp_(min=_MIN_WEIGHT)
        self.bias.clamp_(max=_MAX_BIAS)


class VisibilityReasoning(nn.Module):
    """The paper's three levels of hidden units, under one logistic unit."""

    def __init__(self) -> None:
        super().__init__()
        self.second = VisibilityLevel(LEVELS[1], LEVELS[0], 0)
        self.third = VisibilityLevel(LEVELS[2], LEVELS[1], _EXTRA)
        self.votes = nn.Parameter(torch.cat([torch.full((7,), 1.5), 0.1 * torch.randn(_EXTRA)]))
        self.bias = nn.Parameter(torch.tensor(-5.0))

    def units(self, scores: Tensor) -> list[Tensor]:
        """The logits of each level."""
        first = scores[:, LEVELS[0]]
        second = self.second(first.sigmoid(), scores[:, LEVELS[1]])
        return [first, second, self.third(second.sigmoid(), scores[:, LEVELS[2]])]

    def forward(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of each window, and of each of its parts being visible."""
        first, second, third = self.units(scores)
        visibility = torch.cat([first, second[:, :-_EXTRA], third[:, :-_EXTRA]], dim=1)
        return third.sigmoid() @ self.votes + self.bias, visibility

    def constrain(self) -> None:
        self.second.constrain()
        self.third.constrain()
        self.votes[:-_EXTRA].clamp_(min=_MIN_WEIGHT)


class WeightedSum(nn.Module):
    """What is left without the reasoning: a weighted sum, as in a deformable part model."""

    def __init__(self) -> None:
        super().__init__()
        self.votes = nn.Parameter(torch.full((PARTS,), 1 / PARTS))
        self.bias = nn.Parameter(torch.tensor(0.0))

    def forward(self, scores: Tensor) -> tuple[Tensor, Tensor]:
        return scores @ self.votes + self.bias, scores

    def constrain(self) -> None:
        self.votes.clamp_(min=_MIN_WEIGHT)
