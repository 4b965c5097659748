"""The neck of `finder`, which turns a backbone's maps into a feature pyramid.

An FPN (Lin et al., 2017) only passes features from coarse to fine. Here they first go from fine to
coarse, as in a U-Net, so the neck can learn features of its own where the backbone's do not suit
the pictures. Its convolutions are dense, since a CPU trains those faster than depthwise ones.
"""

import math
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.functional import interpolate

from findling.neural.models.layers import LateralConv

WIDTHS = {4: 32, 8: 64, 16: 64, 32: 64}  # By stride.
_BLOCKS_UP, _BLOCKS_DOWN = {4: 1, 8: 1, 16: 0, 32: 0}, {4: 1, 8: 1, 16: 3, 32: 2}
_RESIDUAL_GAIN, _SHORTCUT_GAIN = 0.4, 0.7  # Without normalisation layers, sums must start small.
_CONTEXT_GAIN, _CONTEXT_STRIDES = 0.3, (16, 32)


class ResidualConv(nn.Module):
    """Adds to a map a 3 x 3 convolution of its ReLU."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv = _initialised(nn.Conv2d(width, width, 3, padding=1), _RESIDUAL_GAIN)

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.conv(x.relu())
        return x + change


class Neck(nn.Module):
    """Takes maps at strides from 4 up, and then perhaps DINOv2's. Gives maps from `finest` to 32.

    Its modules are named by stride, so that necks with different levels can share their weights.
    """

    def __init__(self, channels: Sequence[int], has_context: bool, finest: int) -> None:
        super().__init__()
        strides = list(WIDTHS)
        self.strides = strides[strides.index(finest) :]
        given = strides[: len(channels) - has_context]
        self.laterals = nn.ModuleDict(
            {str(s): LateralConv(channels, level, WIDTHS[s]) for level, s in enumerate(given)}
        )
        self.dino = LateralConv(channels, -1, WIDTHS[16]) if has_context else None
        if self.dino:
            self.dino.conv.weight.data *= _CONTEXT_GAIN
        self.pools = nn.ModuleDict(
            {
                str(s): _initialised(nn.Conv2d(WIDTHS[s // 2], WIDTHS[s], 2, 2), _SHORTCUT_GAIN)
                for s in strides[1:]
            }
        )
        self.bottom_up = nn.ModuleDict({str(s): _blocks(s, _BLOCKS_UP[s]) for s in strides})
        self.top_down = nn.ModuleDict({str(s): _blocks(s, _BLOCKS_DOWN[s]) for s in self.strides})
        if finest == 4:
            self.narrow = _initialised(nn.Conv2d(WIDTHS[8], WIDTHS[4], 1), _SHORTCUT_GAIN)

    def forward(self, maps: Sequence[Tensor]) -> dict[int, Tensor]:
        """The levels by stride, finest first."""
        dino = self.dino(maps) if self.dino else None
        levels: dict[int, Tensor] = {}
        for stride in WIDTHS:
            name = str(stride)
            parts = [self.laterals[name](maps)] if name in self.laterals else []
            if levels:
                parts.append(self.pools[name](levels[stride // 2].relu()))
            if dino is not None and stride in _CONTEXT_STRIDES:
                parts.append(interpolate(dino, parts[0].shape[2:], mode="bilinear"))
            levels[stride] = self.bottom_up[name](sum(parts[1:], parts[0]))
        for stride in reversed(self.strides):
            x, coarser = levels[stride], levels.get(2 * stride)
            if coarser is not None:
                coarser = self.narrow(coarser.relu()) if stride == 4 else coarser
                x = x + interpolate(coarser, scale_factor=2, mode="bilinear")
            levels[stride] = self.top_down[str(stride)](x)
        return {stride: levels[stride] for stride in self.strides}


def _blocks(stride: int, count: int) -> nn.Module:
    return nn.Sequential(*(ResidualConv(WIDTHS[stride]) for _ in range(count)))


def _initialised(conv: nn.Conv2d, gain: float) -> nn.Conv2d:
    """He's initialisation, times a gain."""
    assert conv.bias is not None
    nn.init.normal_(conv.weight, std=gain * math.sqrt(2 / conv.weight[0].numel()))
    nn.init.zeros_(conv.bias)
    return conv
