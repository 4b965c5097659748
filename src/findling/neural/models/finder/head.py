"""The head of `finder`: dense box proposals, which the RoI heads then refine and classify.

As in FCOS (Tian et al., 2019), each location of an FPN (Lin et al., 2017) regresses its distances
to the four edges of a box, with centre sampling and the GIoU loss (Rezatofighi et al., 2019).
Unlike FCOS, it uses one level and is class-agnostic. In place of centre-ness, objectness learns the
box's IoU by the quality focal loss (Li et al., 2020). Proposals are the local maxima of objectness,
as in CenterNet (Zhou et al., 2019).
"""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, binary_cross_entropy_with_logits, max_pool2d

from findling.core import boxes as geometry
from findling.neural.augment.sample import Crop, cell_centres
from findling.neural.models.finder.roi_heads import FOLDS, BoxRefiner, RoIClassifier, jitter_boxes
from findling.neural.models.head import Head, TargetArrays
from findling.neural.models.layers import FPN, zero_init
from findling.neural.models.ops import EPSILON, box_iou, by_cell, cell_coordinates, giou_loss

Array = TypeVar("Array")

_FPN_CHANNELS = 64
_PRIOR_LOGIT = -3  # Objectness starts at a probability of about 0.05.
_MAX_LOG_DISTANCE = 6

_CENTRE_SAMPLING_RADIUS, _MIN_RADIUS = 0.25, 0.75  # In box sizes, and in strides.
_REGRESSION_RADIUS_SQUARED = 1.5  # In sampling radii. Beyond 1, a location learns only the box.
_ROTATION_SCALE, _MIN_LABEL_WEIGHT = 8.0, 0.05  # The weight of a box fades over so many degrees.
_BOX_LOSS_WEIGHT, _CLASS_LOSS_WEIGHT, _MIN_NORMALISER = 1.5, 0.5, 8
_ROIS, _CLASSIFIED_ROIS, _MAX_CROP_WEIGHT = 16, 6, 4  # For each crop.

_MIN_PROPOSAL_LOGIT = -4.0
_TIE_BREAK = 2e-5  # A slope, without which every location of a blank picture is a maximum.
_IOU_EXPONENT = 1.5  # Of the predicted IoU, in the score.


class FinderOutputs(NamedTuple):
    """The dense predictions, and the feature maps that the RoI heads read."""

    objectness: Tensor  # (batch, locations) logits.
    boxes: Tensor  # (batch, locations, 4) in pixels.
    backbone_maps: Sequence[Tensor]
    fpn_map: Tensor


class FinderTargets(NamedTuple, Generic[Array]):
    """What each location learns. It is matched to the object whose centre is nearest."""

    boxes: Array
    class_ids: Array
    folds: Array  # Of the object's picture, for the classifier's cross-validation.
    box_weights: Array  # A Gaussian around the centre, which sums to 1 for each object.
    positive: Array
    valid: Array  # Whether the objectness loss applies.
    label_weight: Array  # One a crop. It is low after rotation, which makes boxes inexact.


class FinderHead(Head):
    """An FCOS-style head with RoI heads. Distances are regressed relative to `object_size`."""

    def __init__(
        self, channels: Sequence[int], classes: int, stride: int, object_size: float
    ) -> None:
        super().__init__()
        self._stride, self._object_size = stride, object_size
        self.fpn = FPN(channels, _FPN_CHANNELS, stride)
        self.predict = zero_init(nn.Conv2d(_FPN_CHANNELS, 1 + 4, 1))
        self.box_refiner = BoxRefiner(channels, _FPN_CHANNELS)
        self.roi_classifier = RoIClassifier(channels, classes) if classes > 1 else None

    def forward(self, *maps: Tensor) -> FinderOutputs:
        x = self.fpn(maps)[0]
        raw = by_cell(self.predict(x), 1 + 4)[:, :, 0]
        centres = (cell_coordinates(x)[:, 0] + 0.5) * self._stride
        distances = raw[..., 1:].clamp(max=_MAX_LOG_DISTANCE).exp() * (self._object_size / 2)
        boxes = torch.cat([centres - distances[..., :2], centres + distances[..., 2:]], dim=2)
        return FinderOutputs(raw[..., 0] + _PRIOR_LOGIT, boxes, maps, x)

    def targets(self, crop: Crop) -> TargetArrays:
        points = cell_centres(crop.side // self._stride, self._stride)
        radii = geometry.sizes(crop.boxes) * _CENTRE_SAMPLING_RADIUS
        radii = radii.clip(min=_MIN_RADIUS * self._stride)
        squared = (((points[:, None] - geometry.centres(crop.boxes)) / radii) ** 2).sum(axis=2)
        # A dummy object at infinity, so that a crop without objects has one to match.
        squared = np.pad(squared, ((0, 0), (0, 1)), constant_values=np.inf)
        matched, squared = squared.argmin(axis=1), squared.min(axis=1)
        positive, regressed = squared <= 1, squared <= _REGRESSION_RADIUS_SQUARED
        box_weights = np.exp(-squared) * regressed
        box_weights /= np.bincount(matched, box_weights)[matched].clip(min=1e-9)
        valid = positive | ~(regressed | crop.is_ignored(points))
        weight = np.array([_MIN_LABEL_WEIGHT + np.exp(-((crop.rotation / _ROTATION_SCALE) ** 2))])
        boxes, class_ids, folds = (
            np.insert(column, len(column), 1, axis=0)[matched]
            for column in (crop.boxes, crop.class_ids, crop.image_ids % FOLDS)
        )
        return FinderTargets(boxes, class_ids, folds, box_weights, positive, valid, weight)

    def loss(self, raw: FinderOutputs, targets: Sequence[Tensor], seen: int) -> dict[str, Tensor]:
        named, random = FinderTargets(*targets), torch.Generator().manual_seed(seen)
        return self._dense_loss(raw, named) | self._roi_loss(raw, named, random)

    def _dense_loss(self, raw: FinderOutputs, targets: FinderTargets[Tensor]) -> dict[str, Tensor]:
        weights = targets.box_weights
        regressed = weights.nonzero(as_tuple=True)
        predicted, truth = raw.boxes[regressed], targets.boxes[regressed]
        box_loss = weights[regressed] * giou_loss(predicted, truth)
        iou = torch.zeros_like(weights).index_put(regressed, box_iou(predicted.detach(), truth))
        quality = targets.positive * iou
        entropy = binary_cross_entropy_with_logits(raw.objectness, quality, reduction="none")
        focal_loss = entropy * targets.valid * (raw.objectness.sigmoid() - quality).square()
        box_loss = weights.new_zeros(len(weights)).index_add(0, regressed[0], box_loss)
        return {
            "objectness": focal_loss.sum(dim=1) / targets.positive.sum().clamp(min=_MIN_NORMALISER),
            "box": _BOX_LOSS_WEIGHT
            * targets.label_weight[:, 0]
            * (box_loss / weights.sum().clamp(min=1)),
        }

    def _roi_loss(
        self, raw: FinderOutputs, targets: FinderTargets[Tensor], random: torch.Generator
    ) -> dict[str, Tensor]:
        maps, box_weights, label_weight = (
            raw.backbone_maps,
            targets.box_weights,
            targets.label_weight,
        )
        locations = torch.multinomial(box_weights.cpu() + EPSILON, _ROIS, True, generator=random)
        sampled = torch.arange(len(locations))[:, None], locations
        crop_weights = box_weights.sum(dim=1, keepdim=True).clamp(max=_MAX_CROP_WEIGHT)
        weights = crop_weights * (box_weights[sampled] > 0)
        weights = weights / weights.sum().clamp(min=1)
        side = raw.fpn_map.shape[2] * self._stride
        truth = targets.boxes[sampled] / side
        rois = jitter_boxes(truth, raw.boxes.detach()[sampled] / side, random)
        features = self.box_refiner.features(maps, raw.fpn_map)
        losses = self.box_refiner.loss(features, rois, truth)
        terms = {"refinement": (weights * label_weight * losses).sum(dim=1)}
        if self.roi_classifier:
            columns = rois, targets.class_ids[sampled], targets.folds[sampled], weights
            rois, class_ids, folds, weights = (each[:, :_CLASSIFIED_ROIS] for each in columns)
            losses = self.roi_classifier.loss(maps, rois, class_ids, folds, label_weight)
            terms["class"] = _CLASS_LOSS_WEIGHT * (weights * losses).sum(dim=1)
        return terms

    def decode(self, raw: FinderOutputs) -> tuple[Tensor, ...]:
        grid, cells = raw.fpn_map.shape[2:], cell_coordinates(raw.fpn_map)
        peaks = _local_maxima(raw.objectness, cells, grid)
        # Box voting: a proposal is the mean of 3 x 3 boxes, weighted by squared objectness.
        objectness = raw.objectness.sigmoid()[..., None]
        votes = torch.cat([raw.boxes, torch.ones_like(objectness)], dim=2)
        votes = (votes * (objectness.square() + EPSILON)).transpose(1, 2).reshape(1, 4 + 1, *grid)
        votes = avg_pool2d(votes, 3, 1, 1).flatten(2).transpose(1, 2)[:, peaks]
        extent = (cells[-1] + 1).repeat(1, 2) * self._stride
        features = self.box_refiner.features(raw.backbone_maps, raw.fpn_map)
        boxes, iou = self.box_refiner.refine(features, votes[..., :4] / votes[..., 4:] / extent)
        scores = objectness[:, peaks] * iou[..., None] ** _IOU_EXPONENT
        if self.roi_classifier:
            scores = scores * self.roi_classifier(raw.backbone_maps, boxes)
        return boxes[0] * extent, scores[0]


def _local_maxima(objectness: Tensor, cells: Tensor, grid: Sequence[int]) -> Tensor:
    """The indices of the 3 x 3 maxima that reach the minimum logit, or else of the highest."""
    logits = (objectness + _TIE_BREAK * cells.sum(dim=(1, 2))).reshape(1, 1, *grid)
    threshold = logits.max().clamp(max=_MIN_PROPOSAL_LOGIT)
    return (logits >= max_pool2d(logits, 3, 1, 1).maximum(threshold)).flatten().nonzero()[:, 0]
