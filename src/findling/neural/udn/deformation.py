"""Part filters, and the deformation layer that lets each part find its best place."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from findling.neural.udn.layout import PartLayout

_INITIAL_COSTS = (0.05, 0.0, 0.05, 0.0)
_MIN_CURVATURE = 0.01


def best_displacements(
    responses: Tensor, displacements: Tensor, costs: Tensor
) -> tuple[Tensor, Tensor]:
    """Each part's best response less its deformation cost, and the displacement that gives it.

    Args:
        responses: (windows, parts, places).
        moves: (parts, places, 2), across and down from the anchor.
        costs: (parts, 4), the weights of dx^2, dx, dy^2 and dy.
    """
    terms = torch.stack([displacements.square(), displacements], dim=3).flatten(2)
    scores, locations = (responses - (terms * costs[:, None]).sum(dim=2)).max(dim=2)
    firsts = torch.arange(len(displacements), device=displacements.device) * displacements.shape[1]
    return scores, displacements.flatten(0, 1)[firsts + locations]


class DeformableParts(nn.Module):
    """Linear filters of different sizes, each of which may lie anywhere on the map.

    Each is kept as large as the map, at its anchor and zero elsewhere. One circular correlation
    then gives all responses at all moves. Moves that would wrap a part around are barred.
    """

    def __init__(self, channels: int, layout: PartLayout) -> None:
        super().__init__()
        count, rows, cols = layout.masks.shape
        masks = torch.tensor(layout.masks[:, None]).float()
        # This scale lets Adam move the scores of large and small parts at one pace.
        self.scale = nn.Buffer(masks / (channels * masks.sum(dim=(2, 3), keepdim=True)).sqrt())
        self.filters = nn.Parameter(0.1 * torch.randn(count, channels, rows, cols) * masks)
        self.bias = nn.Parameter(torch.zeros(count, 1))
        self.costs = nn.Parameter(torch.tensor([_INITIAL_COSTS] * count))
        first, last = np.split(layout.anchors[:, None], 2, axis=2)
        shifts = np.argwhere(np.ones((rows, cols)))[:, ::-1]
        displacements = (first + shifts) % (cols, rows) - first
        self.displacements = nn.Buffer(torch.tensor(displacements).float())
        self.on_map = nn.Buffer(torch.tensor((last + displacements <= (cols, rows)).all(axis=2)))
        self.at_anchor = nn.Buffer(torch.tensor((displacements == 0).all(axis=2)))

    def forward(self, features: Tensor, movable: bool) -> tuple[Tensor, Tensor]:
        """(windows, parts) scores, and (windows, parts, 2) moves in cells."""
        responses = self._correlate(features, self.filters * self.scale).flatten(2) + self.bias
        allowed = self.on_map if movable else self.at_anchor
        return best_displacements(
            responses.masked_fill(~allowed, -torch.inf), self.displacements, self.costs
        )

    def constrain(self) -> None:
        self.costs[:, ::2].clamp_(min=_MIN_CURVATURE)

    def _correlate(self, features: Tensor, filters: Tensor) -> Tensor:
        if not self.training:  # The Fourier transform is far faster, but cannot be traced.
            return functional.conv2d(features.repeat(1, 1, 2, 2)[..., :-1, :-1], filters)
        spectra = torch.fft.rfft2(features), torch.fft.rfft2(filters).conj()
        responses: Tensor = torch.fft.irfft2(
            torch.einsum("ncyx,pcyx->npyx", *spectra), features.shape[2:]
        )
        return responses
