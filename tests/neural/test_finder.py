"""The default method: its targets, its RoI heads, and its accuracy on real pictures."""

from dataclasses import replace

import pytest
import torch
import torchvision

import findling
from findling.neural.models.finder.head import FinderHead, FinderTargets
from findling.neural.models.finder.roi_heads import roi_align
from findling.neural.models.ops import box_iou, giou_loss
from findling.neural.training.batches import stack_targets

SIDE, STRIDE, CHANNELS = 128, 16, (4, 6, 8)
BOX = [24, 24, 88, 88]


@pytest.fixture
def head():
    torch.manual_seed(0)
    return FinderHead(CHANNELS, classes=2, stride=STRIDE, object_size=40)


@pytest.fixture
def maps():
    random = torch.Generator().manual_seed(0)
    sides = zip(CHANNELS, (16, 8, 4), strict=True)
    return [torch.randn(1, channels, n, n, generator=random) for channels, n in sides]


def test_it_finds_and_classifies_chess_pieces_in_unseen_pictures(real_data):
    """It reaches an AP50 of about 0.95, and an AP of about 0.68."""
    model = findling.train(real_data / "few-shot/chess/train30.json", "finder", steps=200)
    test = findling.read_dataset(real_data / "few-shot/chess/test.json")
    result = findling.evaluate(model, replace(test, samples=test.samples[:30]))
    assert result.ap50 > 0.85
    assert result.ap > 0.6


def test_roi_align_is_that_of_torchvision(maps):
    boxes = torch.tensor([[0.1, 0.2, 0.6, 0.9], [0.5, 0.3, 0.8, 0.5]])
    theirs = torchvision.ops.roi_align(maps[0], [boxes], 3, 16, sampling_ratio=1, aligned=True)
    torch.testing.assert_close(roi_align(maps[0], boxes[None], 3, 1)[0], theirs.flatten(2).mT)


def test_iou_and_giou_are_those_of_torchvision():
    corners = torch.rand(2, 50, 2, 2, generator=torch.Generator().manual_seed(0))
    a, b = corners.sort(dim=2).values.flatten(2)
    torch.testing.assert_close(box_iou(a[:, None], b), torchvision.ops.box_iou(a, b))
    torch.testing.assert_close(
        giou_loss(a, b), 1 - torchvision.ops.generalized_box_iou(a, b).diag()
    )


def test_the_locations_near_a_centre_are_positive(head, crop):
    targets = FinderTargets(*(each[0] for each in stack_targets(head, [crop(SIDE, [BOX], [1])])))
    assert targets.positive.reshape(8, 8).nonzero().tolist() == [
        [2, 3],
        [3, 2],
        [3, 3],
        [3, 4],
        [4, 3],
    ]
    assert targets.boxes[targets.positive].tolist() == [BOX] * 5
    assert targets.class_ids[targets.positive].tolist() == [1] * 5
    assert targets.box_weights.sum() == pytest.approx(1)


def test_each_output_layer_gets_a_gradient(head, maps, crop):
    terms = head.loss(head(*maps), stack_targets(head, [crop(SIDE, [BOX], [1])]), 0)
    sum(terms.values()).backward()
    biases = [bias for name, bias in head.named_parameters() if name.endswith("predict.bias")]
    assert len(biases) == 5
    assert all(bias.grad is not None and bias.grad.all() for bias in biases)


@torch.no_grad()
def test_the_refiner_moves_the_boxes_and_its_iou_scales_the_scores(head, maps):
    boxes, scores = head.decode(head(*maps))
    head.box_refiner.predict.bias.copy_(torch.tensor([0.5, 0, 0.5, 0, 30]))
    moved, rescored = head.decode(head(*maps))
    # A tenth of the width of 40 in each iteration, of which the third counts half.
    torch.testing.assert_close(moved, boxes + torch.tensor([10, 0, 10, 0]), atol=1e-3, rtol=0)
    torch.testing.assert_close(rescored * 0.5**1.5, scores)
