"""The default method: its targets, its RoI heads, and its accuracy on real pictures."""

import re
from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision

import findling
from findling.neural.models.finder.head import FinderHead, FinderTargets
from findling.neural.models.finder.roi_heads import roi_align
from findling.neural.models.ops import box_iou, giou_loss
from findling.neural.training.batches import stack_targets

SIDE, CHANNELS = 128, (3, 4, 6, 8)
BOX = [28, 28, 76, 76]


@pytest.fixture
def head():
    torch.manual_seed(0)
    return FinderHead(CHANNELS, classes=2, has_context=False, finest=8)


@pytest.fixture
def maps():
    random = torch.Generator().manual_seed(0)
    sides = zip(CHANNELS, (32, 16, 8, 4), strict=True)
    return [torch.randn(1, channels, n, n, generator=random) for channels, n in sides]


def targets_of(head, crop):
    return FinderTargets(*(each[0] for each in stack_targets(head, [crop])))


def test_it_finds_and_classifies_chess_pieces_in_unseen_pictures(real_data):
    """It reaches an AP50 of about 0.95, and an AP of about 0.68."""
    model = findling.train(real_data / "few-shot/chess/train30.json", "finder", steps=100)
    test = findling.read_dataset(real_data / "few-shot/chess/test.json")
    result = findling.evaluate(model, replace(test, samples=test.samples[:30]))
    assert result.ap50 > 0.85
    assert result.ap > 0.6


def test_roi_align_is_that_of_torchvision(maps):
    boxes = torch.tensor([[0.1, 0.2, 0.6, 0.9], [0.5, 0.3, 0.8, 0.5]])
    theirs = torchvision.ops.roi_align(maps[1], [boxes], 3, 16, sampling_ratio=1, aligned=True)
    torch.testing.assert_close(roi_align(maps[1], boxes[None], 3, 1)[0], theirs.flatten(2).mT)


def test_iou_and_giou_are_those_of_torchvision():
    corners = torch.rand(2, 50, 2, 2, generator=torch.Generator().manual_seed(0))
    a, b = corners.sort(dim=2).values.flatten(2)
    torch.testing.assert_close(box_iou(a[:, None], b), torchvision.ops.box_iou(a, b))
    torch.testing.assert_close(
        giou_loss(a, b), 1 - torchvision.ops.generalized_box_iou(a, b).diag()
    )


def test_the_locations_near_a_centre_are_positive(head, crop):
    targets = targets_of(head, crop(SIDE, [BOX], [1]))
    fine, middle, coarse = targets.positive.split([16**2, 8**2, 4**2])
    assert fine.reshape(16, 16).nonzero().tolist() == [[y, x] for y in (5, 6, 7) for x in (5, 6, 7)]
    assert middle.reshape(8, 8).nonzero().tolist() == [[3, 3]]
    assert not coarse.any()
    assert targets.boxes[targets.positive].tolist() == [BOX] * 10
    assert targets.class_ids[targets.positive].tolist() == [1] * 10
    assert targets.box_weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("finest", [4, 8])
def test_an_object_of_any_size_is_learned_by_one_level_or_by_two_neighbours(crop, finest):
    head, random = FinderHead(CHANNELS, 1, False, finest), np.random.default_rng(0)
    cells, levels = [(384 // stride) ** 2 for stride in head.strides], []
    for size in np.geomspace(3, 300, 40):
        corner = random.uniform(0, 384 - size, 2)
        positive = targets_of(head, crop(384, [[*corner, *(corner + size)]])).positive
        levels.append([n for n, level in enumerate(positive.split(cells)) if level.any()])
    assert all(own in ([own[0]], [own[0], own[0] + 1]) for own in levels)
    assert levels == sorted(levels)
    assert (levels[0], levels[-1]) == ([0], [len(cells) - 1])


@torch.no_grad()
def test_the_proposals_are_the_voted_boxes_that_no_similar_neighbour_beats(head, maps):
    for layer in head.predict.values():
        layer.weight.normal_(std=0.1)
        layer.bias[0] = 1
    raw = head(*maps)
    cells, expected, maxima = [16**2, 8**2, 4**2], [], 0
    for logits, boxes in zip(
        raw.objectness[0].split(cells), raw.boxes[0].split(cells), strict=True
    ):
        side = round(len(logits) ** 0.5)
        for y, x in np.ndindex(side, side):
            own, around = y * side + x, np.array(list(np.ndindex(3, 3))) - 1
            near = (around + np.array([y, x])).clip(0, side - 1) @ [side, 1]
            same = [n for n in near if logits[own] < -2 or box_iou(boxes[own], boxes[n]) > 0.6]
            maxima += logits[own] == logits[near].max() >= -3
            if logits[own] == logits[same].max() >= -3:
                weights = logits[same].sigmoid().square()[:, None]
                expected.append((boxes[same] * weights).sum(dim=0) / weights.sum())
    assert len(expected) > maxima > 10
    torch.testing.assert_close(head.decode(raw)[0], torch.stack(expected), atol=1e-3, rtol=0)


def test_each_output_layer_gets_a_gradient(head, maps, crop):
    terms = head.loss(
        head(*maps), stack_targets(head, [crop(SIDE, [BOX, [9, 9, 99, 99]], [1, 0])]), 0
    )
    sum(terms.values()).backward()
    named = head.named_parameters()
    biases = [bias for name, bias in named if re.search(r"predict(_classes)?[.\d]+bias", name)]
    assert len(biases) == 8
    assert all(bias.grad is not None and bias.grad.all() for bias in biases)


@torch.no_grad()
def test_the_refiner_moves_the_boxes_and_its_iou_scales_the_scores(head, maps):
    boxes, scores = head.decode(head(*maps))
    head.box_refiner.predict.bias.copy_(torch.tensor([0.5, 0, 0.5, 0, 30]))
    moved, rescored = head.decode(head(*maps))
    # A tenth of the width in each iteration, of which the third counts half.
    shifts = (boxes[:, 2:3] - boxes[:, :1]) * torch.tensor([0.25, 0, 0.25, 0])
    torch.testing.assert_close(moved, boxes + shifts, atol=1e-3, rtol=0)
    torch.testing.assert_close(rescored * 0.5**1.5, scores)


@torch.no_grad()
def test_the_error_is_the_objectness_loss_over_the_probability_of_the_class(head, maps, crop):
    targets = stack_targets(head, [crop(SIDE, [BOX], [1])])
    objectness = head.loss(head(*maps), targets, 0)["objectness"].item()
    assert head.error(head(*maps), targets) == pytest.approx(2 * objectness)
    head.roi_classifier.experts[0].predict.bias[1] = 100
    assert head.error(head(*maps), targets) == pytest.approx(objectness)
