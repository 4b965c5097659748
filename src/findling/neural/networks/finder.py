"""Findling's own network for few pictures: every cell proposes a box, and the best get a second look."""

import math, os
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
from findling.neural.networks.layers import (
    Pyramid, by_cell, cell_centres, cells_of, inside_any, overlaps,
)
from findling.neural.settings import FinderSettings
from findling.neural.training import regions
from findling.neural.training.backbones import load_backbone
from findling.neural.training.colours import Colours
from findling.neural.training.recipe import Head, Recipe, usual_steps
from findling.neural.training.scale import choose_scale
from findling.neural.training.symmetry import Symmetry
from findling.neural.training.views import Variety, View
from findling.runtime.job import Job

E=lambda k,d: type(d)(os.environ.get(k,d))

class Cells(NamedTuple):
    objectness: Tensor
    boxes: Tensor
    classes: Tensor


class FinderHead(Head):
    def __init__(self, channels, classes, stride, size):
        width = E("W",64)
        super().__init__(); self.pyramid=Pyramid(channels, width, stride)
        self.stride, self.size, self.classes = stride, size, classes
        self.predict = nn.Conv2d(width, 5 + classes, 1)
        with torch.no_grad():
            self.predict.weight.mul_(0.1); self.predict.bias.zero_(); self.predict.bias[0] = -4

    def forward(self, *maps):
        x = self.pyramid(maps)[0]
        raw = by_cell(self.predict(x), 5 + self.classes)[:, :, 0]
        centres = (cells_of(x)[:, 0] + 0.5) * self.stride
        reach = raw[..., 1:5].clamp(max=6).exp() * (self.size / 2)
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], -1)
        return Cells(raw[..., 0], boxes, raw[..., 5:])

    def targets(self, view):
        points = cell_centres(view.planes.shape[1] // self.stride, self.stride)
        n = len(points)
        boxes, kinds, weights = np.zeros((n, 4)), np.zeros(n, np.int64), np.zeros(n)
        closeness = np.zeros(n)
        if len(view.boxes):
            radii = (geometry.sizes(view.boxes) * E("R",0.25)).clip(min=0.75 * self.stride)
            away = (((points[:, None] - geometry.centres(view.boxes)) / radii) ** 2).sum(axis=2)
            owner, away = away.argmin(axis=1), away.min(axis=1)
            closeness = np.exp(-away) * (away <= 1.5)
            weights = closeness / np.bincount(owner, closeness)[owner].clip(min=1e-6)
            boxes, kinds = view.boxes[owner], view.kinds[owner]
            closeness = (away <= 1.0)*1.0
        counted = (weights > 0) | ~inside_any(points, view.ignored)
        return boxes, kinds, weights, closeness, counted

    def loss(self, raw, targets, seen):
        boxes, kinds, weights, core, counted = targets
        views, cells = weights.nonzero(as_tuple=True)
        found, true, weight = raw.boxes[views, cells], boxes[views, cells], weights[views, cells]
        weight = weight / weight.sum().clamp(min=1)
        quality = torch.zeros_like(weights)
        quality[views, cells] = overlaps(found.detach(), true)
        quality = quality * core
        focus = (raw.objectness.sigmoid() - quality).square() * counted * ((core > 0) | (weights == 0))
        objectness = functional.binary_cross_entropy_with_logits(raw.objectness, quality, reduction="none") * focus
        by_view = lambda v: weights.new_zeros(len(weights)).index_add(0, views, v * weight)
        return {
            "objectness": objectness.sum(1) / core.sum().clamp(min=8) * E("OW",2.0),
            "box": by_view(E("BW",2.0) * (1 - overlaps(found, true, True))),
            "class": by_view(E("CW",0.5) * functional.cross_entropy(raw.classes[views, cells], kinds[views, cells], reduction="none", label_smoothing=0.02)),
        }

    def decode(self, raw):
        return raw.boxes[0], (raw.objectness[..., None].sigmoid() * raw.classes.softmax(-1))[0]


def recipe(data: Dataset, settings: FinderSettings, job: Job) -> Recipe:
    scale = choose_scale(data, settings.zoom, 32, 150, 640 * 480, 32)
    backbone = load_backbone(settings.backbone, settings.fine_tune, job)
    stride = 8 if scale.extent(2) < 56 and scale.extent(50) < 100 else 16
    framer = partial(regions.around, zooming=0.15 + scale.spread / 2)
    return Recipe(
        backbone,
        FinderHead(backbone.channels, len(data.classes), stride, scale.extent(50)),
        scale.fitting, scale.zooms,
        Variety(framer,  tilt=E("TILT",15.0), focused=0.75, pastes=E("PASTE",3)),
        scale.view_side, usual_steps(len(data), 6000), E("LR",5e-3), reuse=E("REUSE",5), open_ended=True,
        detection={"threshold": 0.4},
    )
