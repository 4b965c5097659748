"""Our own network for few pictures: every cell proposes a box, and the best get a second look."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from findling.core import boxes as geometry
from findling.data.dataset import Dataset
from findling.neural.augment import crops
from findling.neural.augment.sample import Variety, View, cell_centres
from findling.neural.models.backbones import load_backbone_and
from findling.neural.models.dino import choose_context
from findling.neural.models.finder.roi_heads import FOLDS, Namer, Tightener
from findling.neural.models.layers import Pyramid, by_cell, cells_of, inside_any, overlaps, zeroed
from findling.neural.settings import ContextSettings
from findling.neural.training.input_scale import choose_scale
from findling.neural.training.recipe import Head, Recipe, usual_steps
from findling.training.context import TrainContext

_WIDTH = 64
_CORE = 0.25  # The radius, in a box's own size, of the cells that stand for it.
_FRINGE = 1.5  # Out to this square of that radius, cells learn its box but not its presence.
_FAINTEST_LOGIT = -4.0
_LOOKS, _NAMED = 16, 6  # Of each view, the boxes that get a second look, and a class.
_EXACT_DEGREES = 8.0


class Proposals(NamedTuple):
    """Each cell's logit and box, (views, cells) and (views, cells, 4), and the maps behind them."""

    presence: Tensor
    boxes: Tensor
    maps: Sequence[Tensor]
    own_map: Tensor


class FinderHead(Head):
    """`size` is the side of a typical object."""

    def __init__(self, channels: Sequence[int], classes: int, stride: int, size: float) -> None:
        super().__init__()
        self._stride, self._size = stride, size
        self.pyramid = Pyramid(channels, _WIDTH, stride)
        self.predict = zeroed(nn.Conv2d(_WIDTH, 5, 1))
        self.tightener = Tightener(channels, _WIDTH)
        self.namer = Namer(channels, classes) if classes > 1 else None

    def forward(self, *maps: Tensor) -> Proposals:
        x = self.pyramid(maps)[0]
        raw = by_cell(self.predict(x), 5)[:, :, 0]
        centres = (cells_of(x)[:, 0] + 0.5) * self._stride
        reach = raw[..., 1:].clamp(max=6).exp() * (self._size / 2)
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=2)
        return Proposals(raw[..., 0] - 3, boxes, maps, x)

    def targets(self, view: View) -> Sequence[NDArray[Any]]:
        points = cell_centres(view.planes.shape[1] // self._stride, self._stride)
        radii = (geometry.sizes(view.boxes) * _CORE).clip(min=0.75 * self._stride)
        away = (((points[:, None] - geometry.centres(view.boxes)) / radii) ** 2).sum(axis=2)
        away = np.pad(away, ((0, 0), (0, 1)), constant_values=np.inf)  # For a view of nothing.
        owners, away = away.argmin(axis=1), away.min(axis=1)
        pull = np.exp(-away) * (away <= _FRINGE)
        pull /= np.bincount(owners, pull)[owners].clip(min=1e-9)
        core = away <= 1
        counted = core | ~((away <= _FRINGE) | inside_any(points, view.ignored))
        # The box of a leaning object is only a guess.
        exactness = np.array([0.05 + np.exp(-((view.lean / _EXACT_DEGREES) ** 2))])
        objects = (view.boxes, view.kinds, view.sources % FOLDS)
        boxes, kinds, folds = (np.insert(each, len(each), 1, axis=0)[owners] for each in objects)
        return boxes, kinds, folds, pull, core, counted, exactness

    def loss(self, raw: Proposals, targets: Sequence[Tensor], seen: int) -> dict[str, Tensor]:
        boxes, _, _, pull, core, counted, exactness = targets
        views, cells = pull.nonzero(as_tuple=True)
        found, true = raw.boxes[views, cells], boxes[views, cells]
        misfit = pull[views, cells] * (1 - overlaps(found, true, generalised=True))
        # The quality focal loss (Li et al., 2020): a cell's presence is the IoU of its box.
        fit = torch.zeros_like(pull).index_put((views, cells), overlaps(found.detach(), true))
        wanted = core * fit
        errors = functional.binary_cross_entropy_with_logits(raw.presence, wanted, reduction="none")
        errors = errors * counted * (raw.presence.sigmoid() - wanted).square()
        misfit = pull.new_zeros(len(pull)).index_add(0, views, misfit) / pull.sum().clamp(min=1)
        return {
            "presence": errors.sum(dim=1) / core.sum().clamp(min=8),
            "box": 1.5 * exactness[:, 0] * misfit,
            **self._second_look_loss(raw, targets, torch.Generator().manual_seed(seen)),
        }

    def _second_look_loss(
        self, raw: Proposals, targets: Sequence[Tensor], random: torch.Generator
    ) -> dict[str, Tensor]:
        boxes, kinds, folds, pull, _, _, exactness = targets
        picked = torch.multinomial(pull.cpu() + 1e-12, _LOOKS, True, generator=random)
        picks = torch.arange(len(pull))[:, None], picked
        shares = pull.sum(dim=1, keepdim=True).clamp(max=4) * (pull[picks] > 0)
        shares = shares / shares.sum().clamp(min=1)
        side = raw.own_map.shape[2] * self._stride
        true = boxes[picks] / side
        rough = _roughened(true, raw.boxes.detach()[picks] / side, random)
        tight, fit = self.tightener(self.tightener.prepare(raw.maps, raw.own_map), rough)
        errors = functional.binary_cross_entropy_with_logits(
            fit, overlaps(rough, true), reduction="none"
        )
        errors = errors + 1 - overlaps(tight, true, generalised=True)
        terms = {"tightening": (shares * exactness * errors).sum(dim=1)}
        if self.namer:
            named, classes, own_folds = (t[:, :_NAMED] for t in (rough, kinds[picks], folds[picks]))
            errors = self.namer.loss(raw.maps, named, classes, own_folds, exactness)
            terms["class"] = 0.5 * (shares[:, :_NAMED] * errors).sum(dim=1)
        return terms

    def decode(self, raw: Proposals) -> tuple[Tensor, ...]:
        grid, cells = raw.own_map.shape[2:], cells_of(raw.own_map)
        peaks = _peaks(raw.presence, cells, grid)
        # A peak's neighbours have a say in its box.
        chances = raw.presence.sigmoid()[..., None]
        votes = torch.cat([raw.boxes, torch.ones_like(chances)], dim=2) * (chances.square() + 1e-12)
        votes = functional.avg_pool2d(votes.transpose(1, 2).reshape(1, 5, *grid), 3, 1, 1)
        votes = votes.flatten(2).transpose(1, 2)[:, peaks]
        extent = (cells[-1] + 1).repeat(1, 2) * self._stride
        prepared = self.tightener.prepare(raw.maps, raw.own_map)
        boxes, fit = self.tightener.settle(prepared, votes[..., :4] / votes[..., 4:] / extent)
        scores = chances[:, peaks] * fit[..., None] ** 1.5
        if self.namer:
            scores = scores * self.namer(raw.maps, boxes)
        return boxes[0] * extent, scores[0]


def _peaks(presence: Tensor, cells: Tensor, grid: Sequence[int]) -> Tensor:
    """The cells that outdo their neighbours and are not too faint. There is at least one."""
    # Tilted a little, or every cell of a blank picture would tie for a peak.
    heights = (presence + 2e-5 * cells.sum(dim=(1, 2))).reshape(1, 1, *grid)
    least = heights.max().clamp(max=_FAINTEST_LOGIT)
    is_peak = heights >= functional.max_pool2d(heights, 3, 1, 1).maximum(least)
    return is_peak.flatten().nonzero()[:, 0]


def _roughened(true: Tensor, proposed: Tensor, random: torch.Generator) -> Tensor:
    """Ever looser boxes. Every fourth is the proposed one, if that is near enough."""
    noise = torch.randn(true.shape, generator=random).clamp(-2, 2)
    noise *= torch.linspace(0.03, 0.22, _LOOKS)[:, None]
    rough = true + noise.to(true.device) * (true[..., 2:] - true[..., :2]).repeat(1, 1, 2)
    real = (overlaps(proposed, true) > 0.3) & (torch.arange(_LOOKS, device=true.device) % 4 == 3)
    return torch.where(real[..., None], proposed, rough)


def recipe(data: Dataset, settings: ContextSettings, ctx: TrainContext) -> Recipe:
    scale = choose_scale(data, settings.zoom, small=32, typical=176, most_pixels=640 * 480)
    load_context = partial(choose_context, data, scale, scale.fitting, settings, ctx, posed=True)
    backbone, context = load_backbone_and(load_context, settings, ctx)
    channels = [*backbone.channels, *([context.channels] if context else [])]
    stride = 8 if scale.extent(2) < 56 and scale.extent(50) < 100 else 16
    return Recipe(
        backbone,
        FinderHead(channels, len(data.classes), stride, scale.extent(50)),
        scale.fitting,
        scale.zooms,
        # Leaning teaches the classes. With only one, it would merely loosen the boxes.
        Variety.for_few(crops.around, scale.spread, tilt=30 if len(data.classes) > 1 else 10),
        scale.view_side,
        steps=usual_steps(len(data), 8000),
        batch=4,
        rate=4e-3,
        reuse=3 if context else 2,
        context=context,
        open_ended=True,
        # A clip's validation is too easy to show how scores fall once its object's looks change.
        detection={"threshold": 0.2 if data.is_pseudo_labelled else 0.3},
    )
