"""The augmenter, and what is decided from the data before training."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scenes import scenes

import findling
from findling.core import boxes as geometry
from findling.data.dataset import Dataset, Sample
from findling.media.pictures.loading import as_pixels
from findling.neural.augment import crops as regions
from findling.neural.augment.augmenter import Augmenter
from findling.neural.augment.colour import Colours
from findling.neural.augment.sample import Variety
from findling.neural.augment.symmetry import Symmetry, find_symmetry
from findling.neural.training.input_scale import choose_scale

PLAIN = Colours(0, 1, 1, 0)
FRAMERS = [
    partial(regions.around, zooming=0.3),
    partial(regions.around_and_cropped, zooming=0.3),
    partial(regions.moved_edges, jitter=0.2),
    partial(regions.on_canvas, jitter=0.3),
    regions.zoomed_out_and_cropped,
]


def sample(boxes, labels, size=(200, 120), difficult=False):
    flags = np.zeros(len(boxes), bool)
    return Sample(None, *size, np.array(boxes, float), np.array(labels), flags | difficult, flags)


def patches():
    """A red and a green object, and a blue one that is marked difficult."""
    boxes = [[10, 20, 70, 50], [120, 40, 150, 110], [80, 60, 110, 90]]
    picture = np.zeros((120, 200, 3), np.uint8)
    for channel, (x1, y1, x2, y2) in enumerate(boxes):
        picture[y1:y2, x1:x2, channel] = 255
    labelled = sample(boxes, ["red", "green", "red"], difficult=np.array([False, False, True]))
    return Dataset((labelled, labelled), ("red", "green")), lambda index: picture


@pytest.mark.parametrize("framer", FRAMERS)
def test_boxes_stay_on_their_objects(framer):
    variety = Variety(framer, PLAIN, focused=0.5, symmetry=Symmetry(True, 4))
    augmenter = Augmenter(*patches(), np.ones(2), variety)
    random, checked = np.random.default_rng(0), 0
    for _ in range(25):
        view = augmenter.view(160, 1.0, random)
        pure = view.planes - view.planes.mean(axis=0) > 90
        for box, kind in zip(view.boxes, view.kinds, strict=True):
            rows, cols = np.nonzero(pure[kind])
            seen = [cols.min(), rows.min(), cols.max() + 1, rows.max() + 1]
            np.testing.assert_allclose(box, seen, atol=1.5)
            checked += 1
        assert len(view.ignored) or not pure[2].any()
    assert checked > 15


def test_pasted_objects_bring_their_boxes_and_absent_pictures_are_never_shown():
    variety = replace(Variety.for_few(regions.around, 0.1), colours=PLAIN)
    augmenter = Augmenter(*patches(), np.ones(2), variety, absent=[0])
    random = np.random.default_rng(0)
    views = [augmenter.view(256, 1.0, random) for _ in range(30)]
    assert max(len(view.boxes) for view in views) > 3
    assert {layer.picture for view in views for layer in view.layers} == {1}
    for view in views:
        cols, rows = geometry.centres(view.boxes).astype(int).T
        assert (view.planes[view.kinds, rows, cols] > 200).all()


def test_the_crop_sampler_keeps_to_its_limits():
    random, region = np.random.default_rng(0), np.array([0.0, 0, 100, 100])
    box = np.array([[20.0, 20, 80, 80]])
    crops = np.array([regions.sample_crop(region, box, random) for _ in range(200)])
    width, height = geometry.sizes(crops).T
    assert (geometry.coverage(crops, region[None]) > 0.999).all()
    assert (np.sqrt(width * height) >= 30).all()
    assert (np.abs(np.log2(width / height)) <= 1).all()
    assert 0.1 < (crops == region).all(axis=1).mean() < 0.3
    assert (geometry.iou(crops, box) >= 0.7).mean() > 0.1


@pytest.mark.parametrize(
    ("contents", "rename", "expected"),
    [
        ([["roof"]], None, Symmetry(True, 1)),
        ([["left", "right"]], None, Symmetry(False, 1)),
        ([["right"]], None, Symmetry(False, 1)),
        ([["left", "right"]], lambda place, shape: "arrow", Symmetry(True, 2)),
    ],
)
def test_symmetry_comes_from_the_data(tmp_path, contents, rename, expected):
    data = findling.read_dataset(scenes(tmp_path, contents * 8, rename=rename))
    decide = partial(find_symmetry, data, lambda index: as_pixels(data.samples[index].path))
    assert decide(None, None) == expected
    assert decide(not expected.mirror, True) == Symmetry(not expected.mirror, 4)


def test_the_scale_follows_the_objects():
    def fitting(*pictures):
        samples = [sample([[0, 0, side, side]], ["a"], (size, size)) for size, side in pictures]
        return choose_scale(Dataset(tuple(samples), ("a",)), None, 32, 64, 640 * 480).fitting

    assert fitting((1000, 200), (2000, 200)).mode == "zoom"
    assert fitting((1000, 200), (2000, 400)).mode == "area"
    assert fitting((100, 100), (200, 200)).mode == "zoom"  # Crops, to be found in scenes.
    assert fitting((1000, 200)).zoom == pytest.approx(0.32)
    assert fitting((100, 8)).zoom == pytest.approx(4)
    assert fitting((10_000, 20)).zoom > 0.5
