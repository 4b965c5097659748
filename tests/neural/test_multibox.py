"""SSD's boxes, matching, encoding and loss, against torchvision's."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.models.detection._utils import BoxCoder, SSDMatcher
from torchvision.models.detection.anchor_utils import DefaultBoxGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.ssd import SSD
from torchvision.ops import box_iou

from findling.neural.models.ops import to_corners
from findling.neural.models.ssd.multibox import (
    MultiboxHead,
    SsdOutputs,
    default_boxes,
    match_defaults,
)
from findling.neural.models.ssd.network import paper_levels
from findling.neural.training.batches import stack_targets

GRIDS = (38, 19, 10, 5, 3, 1)
MAPS = [torch.zeros(1, 1, side, side) for side in GRIDS]
DEFAULTS = default_boxes(paper_levels(), MAPS)
ANCHORS = to_corners(DEFAULTS[:, :2], DEFAULTS[:, 2:])
BOXES = [[20.5, 31, 121, 163], [150, 100.5, 281, 187], [61, 203, 93.5, 262]]
CODER = BoxCoder((10, 10, 5, 5))


def test_default_boxes_are_those_of_torchvision():
    """Its SSD300 has COCO's sizes and clips them. Ours has VOC's and, like Caffe, does not."""
    generator = DefaultBoxGenerator(
        [[2], [2, 3], [2, 3], [2, 3], [2], [2]],
        scales=[size / 300 for size in (30, 60, 111, 162, 213, 264, 315)],
        steps=[8, 16, 32, 64, 100, 300],
        clip=False,
    )
    theirs = generator(ImageList(torch.zeros(1, 3, 300, 300), [(300, 300)]), MAPS)[0]
    assert len(ANCHORS) == 8732
    torch.testing.assert_close(ANCHORS, theirs, atol=1e-3, rtol=0)


def test_targets_and_loss_are_those_of_torchvision(crop):
    head = MultiboxHead(paper_levels(), GRIDS, classes=3, shared=True)
    crops = [crop(300, BOXES, [2, 0, 1]), crop(300, BOXES[:1], [1])]
    targets = stack_targets(head, crops)
    random = torch.Generator().manual_seed(0)
    offsets, logits = (torch.randn(2, 8732, 4, generator=random) for _ in range(2))
    ours = head.loss(SsdOutputs(offsets[:, :, None], logits, DEFAULTS), targets, 0)

    truths = [
        {"boxes": torch.tensor(v.boxes).float(), "labels": torch.tensor(v.class_ids + 1)}
        for v in crops
    ]
    matches = [SSDMatcher(0.5)(box_iou(truth["boxes"], ANCHORS)) for truth in truths]
    matched = matches[0] >= 0
    assert torch.equal(targets[1][0] > 0, matched)
    encoded = CODER.encode_single(truths[0]["boxes"][matches[0][matched]], ANCHORS[matched])
    torch.testing.assert_close(targets[0][0][matched], encoded, atol=1e-4, rtol=0)
    theirs = SSD.compute_loss(
        SimpleNamespace(box_coder=CODER, neg_to_pos_ratio=3),
        truths,
        {"bbox_regression": offsets, "cls_logits": logits},
        [ANCHORS] * 2,
        matches,
    )
    torch.testing.assert_close(ours["box"].sum(), theirs["bbox_regression"])
    torch.testing.assert_close(ours["class"].sum(), theirs["classification"])


def test_two_truths_that_want_one_box_both_get_one():
    """torchvision loses the first. Caffe's greedy matching, which we follow, does not."""
    quality = np.array([[0.4, 0.3, 0.0], [0.45, 0.1, 0.0]])
    assert match_defaults(quality).tolist() == [1, 0, -1]
    assert 0 not in SSDMatcher(0.5)(torch.tensor(quality))


def test_an_empty_crop_teaches_background(crop):
    """Both torchvision and the paper mine no negatives where there is no positive."""
    head = MultiboxHead(paper_levels(), GRIDS, classes=1, shared=True)
    logits = torch.zeros(1, 8732, 2, requires_grad=True)
    raw = SsdOutputs(torch.zeros(1, 8732, 1, 4), logits, DEFAULTS)
    head.loss(raw, stack_targets(head, [crop(300)]), 0)["class"].sum().backward()
    assert (logits.grad[0, :, 1] > 0).sum() == 12


@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(1, 9))
def test_matching_against_its_obvious_twin(seed, truths, defaults):
    quality = np.random.default_rng(seed).uniform(-0.3, 1, (truths, defaults)).clip(min=0)
    expected = np.where(quality.max(axis=0) >= 0.5, quality.argmax(axis=0), -1)
    left = quality.copy()
    while left.max() > 0:
        truth, default = np.unravel_index(left.argmax(), left.shape)
        expected[default], left[truth], left[:, default] = truth, 0, 0
    assert match_defaults(quality).tolist() == expected.tolist()


@pytest.mark.parametrize("shared", [True, False])
def test_targets_decode_to_their_boxes(crop, shared):
    head = MultiboxHead(paper_levels(), GRIDS, classes=3, shared=shared)
    offsets, labels = stack_targets(head, [crop(300, BOXES, [0, 1, 2])])
    chosen = torch.nn.functional.one_hot(labels, 4).float()
    offsets = offsets[:, :, None] * (1 if shared else chosen[:, :, 1:, None])
    boxes, scores = head.decode(SsdOutputs(offsets, 20 * chosen, DEFAULTS))
    rows, class_ids = (scores > 0.5).nonzero(as_tuple=True)
    assert set(class_ids.tolist()) == {0, 1, 2}
    torch.testing.assert_close(boxes[rows], torch.tensor(BOXES)[class_ids], atol=1e-3, rtol=0)
