"""The second stage of `finder`: box refinement and classification of regions of interest (RoIs).

RoIAlign (He et al., 2017) lines up objects of any size and shape, so that a few examples go much
further than for a convolution. Boxes here are in fractions of the input's width and height.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from findling.neural.models.layers import FeatureNorm, zero_init
from findling.neural.models.ops import box_iou, giou_loss

_JITTER_STDS, _MAX_JITTER = (0.03, 0.22), 2  # In box sizes, and in standard deviations.
_PROPOSAL_EVERY, _MIN_PROPOSAL_IOU = 4, 0.3

_ROI_CHANNELS, _HIDDEN_UNITS = 12, 128
_ROI_SIZES, _ROI_SCALE = (6, 10), 1.4  # On the FPN's map and on the backbone's.
_DELTA_SCALE, _ITERATIONS = 0.2, 3

FOLDS = 5
_POOLED_ROI_SCALE = 0.8
_FEATURE_NORM = 200.0
_LABEL_SMOOTHING = 0.1
_INITIAL_EXPERT_WEIGHT, _EXPERT_WEIGHT_GAIN, _EXPERT_WEIGHT_DECAY = 0.5, 3, 0.05


def roi_align(x: Tensor, boxes: Tensor, size: int, scale: float) -> Tensor:
    """(batch, K, size^2, channels): one bilinear sample a bin, in boxes enlarged by `scale`."""
    steps = [((index + 0.5) / size - 0.5) * scale for index in range(size)]
    offsets = x.new_tensor([(across, down) for down in steps for across in steps])
    low, high = boxes[:, :, None, :2], boxes[:, :, None, 2:]
    points = low + high - 1 + 2 * offsets * (high - low)
    return functional.grid_sample(x, points, align_corners=False).permute(0, 2, 3, 1)


def jitter_boxes(truth: Tensor, proposals: Tensor, random: torch.Generator) -> Tensor:
    """Training RoIs: ever noisier copies of the ground truth, mixed with real proposals."""
    count = truth.shape[1]
    noise = torch.randn(truth.shape, generator=random).clamp(-_MAX_JITTER, _MAX_JITTER)
    noise *= torch.linspace(*_JITTER_STDS, count)[:, None]
    jittered = truth + noise.to(truth.device) * (truth[..., 2:] - truth[..., :2]).repeat(1, 1, 2)
    is_due = torch.arange(1, count + 1, device=truth.device) % _PROPOSAL_EVERY == 0
    is_real = is_due & (box_iou(proposals, truth) > _MIN_PROPOSAL_IOU)
    return torch.where(is_real[..., None], proposals, jittered)


class BoxRefiner(nn.Module):
    """Regresses the edges of an RoI, and predicts its IoU as IoU-Net does (Jiang et al., 2018).

    It iterates one regressor, where Cascade R-CNN (Cai and Vasconcelos, 2018) has several.
    """

    def __init__(self, channels: Sequence[int], level: int, fpn_channels: int) -> None:
        super().__init__()
        self.norm = FeatureNorm(channels[level], level)
        self.coarse = nn.Conv2d(fpn_channels, _ROI_CHANNELS, 1)
        self.fine = nn.Conv2d(channels[level], _ROI_CHANNELS, 1)
        self.hidden = nn.Linear(_ROI_CHANNELS * sum(size**2 for size in _ROI_SIZES), _HIDDEN_UNITS)
        self.predict = zero_init(nn.Linear(_HIDDEN_UNITS, 4 + 1))

    def features(self, backbone_maps: Sequence[Tensor], fpn_map: Tensor) -> list[Tensor]:
        """The two narrow maps that all RoIs are sampled from."""
        return [self.coarse(fpn_map), self.norm.convolve(backbone_maps, self.fine).relu()]

    def forward(self, features: Sequence[Tensor], rois: Tensor) -> tuple[Tensor, Tensor]:
        """The refined boxes, and the logit of the IoU that each RoI has with its object."""
        aligned = [
            roi_align(x, rois, size, _ROI_SCALE).flatten(2)
            for x, size in zip(features, _ROI_SIZES, strict=True)
        ]
        raw = self.predict(self.hidden(torch.cat(aligned, dim=2)).relu())
        sizes = (rois[..., 2:] - rois[..., :2]).repeat(1, 1, 2)
        return rois + _DELTA_SCALE * raw[..., :4] * sizes, raw[..., 4]

    def loss(self, features: Sequence[Tensor], rois: Tensor, truth: Tensor) -> Tensor:
        refined, iou_logits = self.forward(features, rois)
        iou = box_iou(rois, truth)
        iou_loss = functional.binary_cross_entropy_with_logits(iou_logits, iou, reduction="none")
        return iou_loss + giou_loss(refined, truth)

    def refine(self, features: Sequence[Tensor], boxes: Tensor) -> tuple[Tensor, Tensor]:
        """The mean boxes of the last two iterations, and their predicted IoUs."""
        for _ in range(_ITERATIONS):
            previous, (boxes, iou_logits) = boxes, self.forward(features, boxes)
        return (previous + boxes) / 2, iou_logits.sigmoid()


class LinearProbe(nn.Module):
    """A linear classifier of the RoIs on one feature map, with a copy for each fold."""

    def __init__(self, channels: int, level: int, size: int, pooled: bool, classes: int) -> None:
        super().__init__()
        self.norm, self._size, self._pooled = FeatureNorm(channels, level), size, pooled
        self._inputs = channels * (1 if pooled else size**2)
        self.predict = zero_init(nn.Linear(self._inputs, classes))
        self.predict_folds = zero_init(nn.Linear(self._inputs, FOLDS * classes))

    def forward(self, maps: Sequence[Tensor], rois: Tensor, with_folds: bool = False) -> Tensor:
        """(batch, K, classes) logits, which follow those of the folds if these are asked for."""
        scale = _POOLED_ROI_SCALE if self._pooled else 1
        x = roi_align(maps[self.norm.level], rois, self._size, scale)
        x = self.norm(x.mean(dim=2) if self._pooled else x).flatten(2)
        # At this norm, Adam moves the logits of long and short feature vectors equally fast.
        x = functional.normalize(x, dim=2) * (_FEATURE_NORM / math.sqrt(self._inputs))
        fold_logits = [self.predict_folds(x)] if with_folds else []
        return torch.cat([*fold_logits, self.predict(x)], dim=2)


class RoIClassifier(nn.Module):
    """A weighted ensemble of linear probes on fine, middle and deep features.

    Each fits the training objects perfectly. Their weights are therefore learned by stacking
    (Wolpert, 1992), from the copies that were not trained on the object's picture.
    """

    def __init__(self, channels: Sequence[int], fine: int, classes: int) -> None:
        super().__init__()
        probes = (fine, 8, False), (fine + 1, 4, False), (len(channels) - 1, 3, True)
        self.experts = nn.ModuleList(
            LinearProbe(channels[level], level, size, pooled, classes)
            for level, size, pooled in probes
        )
        self.log_weights = nn.Parameter(torch.zeros(len(probes)))

    def forward(self, maps: Sequence[Tensor], rois: Tensor) -> Tensor:
        """(batch, K, classes) logits."""
        logits = [expert(maps, rois) for expert in self.experts]
        return self._combine(torch.stack(logits, dim=-1))

    def loss(
        self, maps: Sequence[Tensor], rois: Tensor, class_ids: Tensor, folds: Tensor, weight: Tensor
    ) -> Tensor:
        """The loss of each RoI. A crop's `weight` applies to the stacking term alone."""
        logits = torch.stack(  # (batch, K, copies, classes, experts)
            [expert(maps, rois, True).unflatten(2, (FOLDS + 1, -1)) for expert in self.experts], -1
        )
        held_out = functional.one_hot(folds, FOLDS + 1)[..., None]
        labels = class_ids[:, :, None, None].expand_as(logits[:, :, :, 0])
        probe_loss = functional.cross_entropy(
            logits.movedim(3, 1), labels, reduction="none", label_smoothing=_LABEL_SMOOTHING
        )
        out_of_fold = self._combine((logits.detach() * held_out[..., None]).sum(dim=2))
        stacking_loss = functional.cross_entropy(out_of_fold.mT, class_ids, reduction="none")
        decay = _EXPERT_WEIGHT_DECAY * self.log_weights.square().sum()
        return (probe_loss * (1 - held_out)).sum(dim=(2, 3)) + weight * stacking_loss + decay

    def _combine(self, logits: Tensor) -> Tensor:
        weights = (_EXPERT_WEIGHT_GAIN * self.log_weights).exp()
        return (logits * weights * _INITIAL_EXPERT_WEIGHT).sum(dim=-1)
