"""The targets and losses of YOLO v1 and v2, against loops that follow Darknet's description."""

from itertools import product

import numpy as np
import pytest
import torch

from findling.core import boxes as geometry
from findling.neural.models.ops import cell_coordinates
from findling.neural.models.yolo.trunks import reorg
from findling.neural.models.yolo.v1_loss import GridHead, GridOutputs
from findling.neural.models.yolo.v2_loss import RegionHead, RegionOutputs, fit_anchors
from findling.neural.training.batches import stack_targets

SIDE, GRID = 128, 4
BOXES = np.array([[3, 5, 47, 51], [60, 70, 128, 104], [20, 80, 41, 125]], float)
KINDS = [1, 0, 1]
ANCHORS = np.array([[24.0, 48.0], [60.0, 40.0]])
CELLS = cell_coordinates(torch.zeros(1, 1, GRID, GRID))


def iou(centre, size, box):
    return geometry.iou(geometry.from_centres(centre, size)[None], box[None])[0, 0]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_reorg_has_darknets_order():
    mixed = reorg(torch.arange(16).reshape(1, 4, 2, 2)).flatten().tolist()
    assert mixed == [0, 2, 8, 10, 1, 3, 9, 11, 4, 6, 12, 14, 5, 7, 13, 15]


def test_anchors_find_the_shapes_that_there_are():
    shapes = np.array([[10.0, 30.0], [40.0, 20.0], [90.0, 100.0]])
    sizes = np.repeat(shapes, 50, axis=0) * np.random.default_rng(0).uniform(0.9, 1.1, (150, 2))
    np.testing.assert_allclose(fit_anchors(sizes, 3), shapes, rtol=0.03)
    assert np.isfinite(fit_anchors(sizes[:2], 5)).all()


def test_grid_targets_decode_to_their_boxes(crop):
    head = GridHead(SIDE, GRID, predictors=1, classes=2)
    second_in_its_cell = BOXES[0] + 1
    boxes, classes, _ = stack_targets(head, [crop(SIDE, [*BOXES, second_in_its_cell], [*KINDS, 0])])
    raw = GridOutputs(boxes[:, :, None], torch.ones(1, GRID**2, 1, 1), classes[:, :, None])
    found, scores = head.decode(raw)
    rows, class_ids = scores.nonzero(as_tuple=True)
    np.testing.assert_allclose(found[rows], BOXES, atol=1e-3)
    assert class_ids.tolist() == KINDS


@pytest.mark.parametrize("seed", range(3))
def test_the_grid_loss(crop, seed):
    head = GridHead(SIDE, GRID, predictors=2, classes=2)
    raw = head.split(torch.rand(1, GRID**2 * 12, generator=torch.Generator().manual_seed(seed)))
    boxes, confidences, classes = (each[0].double().numpy() for each in raw)
    expected = 0.5 * (confidences**2).sum()
    for box, class_id in zip(BOXES * GRID / SIDE, KINDS, strict=True):
        place = geometry.centres(box).astype(int)
        cell = place[1] * GRID + place[0]
        wanted = np.r_[geometry.centres(box) - place, np.sqrt(geometry.sizes(box) / GRID)]
        ious = [iou(place + guess[:2], guess[2:] ** 2 * GRID, box) for guess in boxes[cell]]
        best = np.argmax(ious if any(ious) else -((boxes[cell] - wanted) ** 2).sum(axis=1))
        expected += 5 * ((boxes[cell, best] - wanted) ** 2).sum()
        expected += (confidences[cell, best, 0] - ious[best]) ** 2
        expected -= 0.5 * confidences[cell, best, 0] ** 2
        expected += ((classes[cell, 0] - np.eye(2)[class_id]) ** 2).sum()
    terms = head.loss(raw, stack_targets(head, [crop(SIDE, BOXES, KINDS)]), 0)
    assert float(sum(terms.values())) == pytest.approx(expected / 2, rel=1e-5)


def test_region_targets_decode_to_their_boxes(crop):
    head = RegionHead(ANCHORS, SIDE // GRID, classes=2, warm_up=0)
    _, slots, wanted, _, class_ids, _ = (
        t[0] for t in stack_targets(head, [crop(SIDE, BOXES, KINDS)])
    )
    numbers = torch.full((GRID**2 * 2, 7), -20.0)
    numbers[slots, :4] = torch.cat([wanted[:, :2].logit(), wanted[:, 2:]], dim=1)
    numbers[slots, 4] = numbers[slots, 5 + class_ids] = 20
    found, scores = head.decode(RegionOutputs(numbers.reshape(1, -1, 2, 7), CELLS))
    rows, class_ids = (scores > 0.5).nonzero(as_tuple=True)
    np.testing.assert_allclose(found[rows], BOXES, atol=1e-3)
    assert class_ids.tolist() == KINDS


@pytest.mark.parametrize(("seed", "seen"), [(0, 0), (1, 100), (2, 100)])
def test_the_region_loss(crop, seed, seen):
    head = RegionHead(ANCHORS, SIDE // GRID, classes=2, warm_up=100)
    raw = 0.4 * torch.randn(1, GRID**2, 2, 7, generator=torch.Generator().manual_seed(seed))
    boxes, anchors, origin = BOXES * GRID / SIDE, ANCHORS * GRID / SIDE, np.zeros(2)
    image_ids = {}
    for box, class_id in zip(boxes, KINDS, strict=True):
        shape = geometry.from_centres(origin, geometry.sizes(box))
        anchor = np.argmax([iou(origin, size, shape) for size in anchors])
        image_ids[*geometry.centres(box).astype(int), anchor] = box, class_id
    expected = 0
    for col, row, anchor in product(range(GRID), range(GRID), range(2)):
        t = raw[0, row * GRID + col, anchor].double().numpy()
        centre, size = sigmoid(t[:2]) + np.array([col, row]), anchors[anchor] * np.exp(t[2:4])
        if (col, row, anchor) in image_ids:
            box, class_id = image_ids[col, row, anchor]
            errors = np.r_[centre - geometry.centres(box), np.log(size / geometry.sizes(box))]
            expected += (2 - geometry.areas(box) / GRID**2) * (errors**2).sum() / 2
            expected += 5 * (sigmoid(t[4]) - iou(centre, size, box)) ** 2 / 2
            expected += np.log(np.exp(t[5:]).sum()) - t[5 + class_id]
            continue
        if max(iou(centre, size, box) for box in boxes) <= 0.6:
            expected += sigmoid(t[4]) ** 2 / 2
        if seen < 100:
            expected += 0.01 * (np.r_[sigmoid(t[:2]) - 0.5, t[2:4]] ** 2).sum() / 2
    terms = head.loss(
        RegionOutputs(raw, CELLS), stack_targets(head, [crop(SIDE, BOXES, KINDS)]), seen
    )
    assert float(sum(terms.values())) == pytest.approx(expected, rel=1e-5)
