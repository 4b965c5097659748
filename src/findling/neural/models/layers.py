"""Layers and box arithmetic that the heads share."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from findling.arrays import Flags, Reals
from findling.core import boxes as geometry
from findling.neural.models.backbones import STRIDES
from findling.neural.training.recipe import Acquainted

Layer = TypeVar("Layer", bound=nn.Module)

_TINY = 1e-12


class Mixer(nn.Module):
    """A residual block: a wide look within each channel, then a mix of the channels."""

    def __init__(self, width: int, hidden: int, size: int = 5) -> None:
        super().__init__()
        self.look = nn.Conv2d(width, width, size, padding=size // 2, groups=width)
        self.widen, self.narrow = nn.Conv2d(width, hidden, 1), nn.Conv2d(hidden, width, 1)
        with torch.no_grad():
            self.look.weight[:, 0, size // 2, size // 2] += 0.5

    def forward(self, x: Tensor) -> Tensor:
        mixed: Tensor = self.narrow(self.widen(self.look(x)).relu_())
        return x + mixed


class Taps(nn.ModuleList):
    """Stages one after another. Gives the output of each."""

    def __init__(self, *stages: nn.Module) -> None:
        super().__init__(stages)

    def forward(self, x: Tensor) -> list[Tensor]:
        return [x := stage(x) for stage in self]


class Standard(Acquainted):
    """Brings the channels of one of a backbone's maps to one scale."""

    def __init__(self, channels: int, level: int) -> None:
        super().__init__()
        self.level = level
        self.mean, self.gain = nn.Buffer(torch.zeros(channels)), nn.Buffer(torch.ones(channels))

    def meet(self, maps: Sequence[Tensor]) -> None:
        spread, mean = torch.std_mean(maps[self.level], dim=(0, 2, 3))
        self.mean.copy_(mean)
        self.gain.copy_(1 / (spread + 0.3 * spread.mean() + 1e-4))

    def forward(self, features: Tensor) -> Tensor:
        """Channels last."""
        return (features - self.mean) * self.gain

    def convolve(self, maps: Sequence[Tensor], mix: nn.Conv2d) -> Tensor:
        """A 1 x 1 convolution of the scaled map. Scaling the weights instead is far less work."""
        weight = mix.weight * self.gain[:, None, None]
        assert mix.bias is not None
        bias = mix.bias - (weight[:, :, 0, 0] * self.mean).sum(dim=1)
        return functional.conv2d(maps[self.level], weight, bias)


class Inlet(nn.Module):
    """Takes one of a backbone's maps to a head's width."""

    def __init__(self, channels: Sequence[int], level: int, width: int) -> None:
        super().__init__()
        self.standard = Standard(channels[level], level)
        self.mix = nn.Conv2d(channels[level], width, 1)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        return self.standard.convolve(maps, self.mix)


class Pyramid(nn.Module):
    """A backbone's maps from the stride `finest` up, each informed by the coarser ones.

    A further map, the context, joins at the two coarsest.
    """

    def __init__(self, channels: Sequence[int], width: int, finest: int, depth: int = 2) -> None:
        super().__init__()
        self.context = Inlet(channels, -1, width) if len(channels) > len(STRIDES) else None
        levels = range(STRIDES.index(finest), len(STRIDES))[::-1]
        self.inlets = nn.ModuleList(Inlet(channels, level, width) for level in levels)
        # The finest map has most of the cells, and so gets the least work for each.
        self.stages = nn.ModuleList(
            nn.Sequential(*(Mixer(width, 2 * width) for _ in range(depth)))
            if level
            else Mixer(width, width)
            for level in levels
        )

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        """Finest first."""
        levels: list[Tensor] = []
        context = self.context(maps) if self.context else None
        for inlet, stage in zip(self.inlets, self.stages, strict=True):
            x = inlet(maps)
            if context is not None and len(levels) < 2:
                x = x + functional.interpolate(context, x.shape[2:], mode="bilinear")
            levels.insert(0, stage(x + doubled(levels[0]) if levels else x))
        return levels


def zeroed(layer: Layer) -> Layer:
    for weights in layer.parameters():
        nn.init.zeros_(weights)
    return layer


def doubled(x: Tensor) -> Tensor:
    larger: Tensor = functional.interpolate(x, scale_factor=2, mode="bilinear")
    return larger


def by_cell(x: Tensor, numbers: int) -> Tensor:
    """(views, K x numbers, rows, cols) as (views, rows x cols, K, numbers)."""
    return x.permute(0, 2, 3, 1).reshape(x.shape[0], -1, x.shape[1] // numbers, numbers)


def cells_of(x: Tensor) -> Tensor:
    """(rows x cols, 1, 2): the column and row of each cell of a map."""
    rows, cols = (torch.arange(count, device=x.device).float() for count in x.shape[2:])
    down, across = torch.meshgrid(rows, cols, indexing="ij")
    return torch.stack([across, down], dim=-1).reshape(-1, 1, 2)


def corners(centres: Tensor, sizes: Tensor) -> Tensor:
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def overlaps(first: Tensor, second: Tensor, generalised: bool = False) -> Tensor:
    """The IoU of boxes that broadcast, or their GIoU (Rezatofighi et al., 2019)."""
    a, b = first.unbind(-1), second.unbind(-1)
    width = (a[2].minimum(b[2]) - a[0].maximum(b[0])).relu()
    shared = width * (a[3].minimum(b[3]) - a[1].maximum(b[1])).relu()
    union = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared + _TINY
    if not generalised:
        return shared / union
    hull = (a[2].maximum(b[2]) - a[0].minimum(b[0])) * (a[3].maximum(b[3]) - a[1].minimum(b[1]))
    return shared / union - 1 + union / (hull + _TINY)


def inside_any(points: Reals, boxes: Reals) -> Flags:
    """Which of (N, 2) points lie in one of the boxes."""
    away = np.abs(points[:, None] - geometry.centres(boxes))
    return np.asarray(np.any((away <= geometry.sizes(boxes) / 2).all(axis=2), axis=1))
