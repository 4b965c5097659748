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
from findling.neural.augment import crops as samplers
from findling.neural.augment.augmenter import Augmenter
from findling.neural.augment.colour import ColourJitter
from findling.neural.augment.sample import AugmentationConfig
from findling.neural.augment.symmetry import Symmetry, find_symmetry
from findling.neural.training.input_scale import choose_scale

PLAIN = ColourJitter(0, 1, 1, 0)
CROP_SAMPLERS = [
    partial(samplers.around, scale_jitter=0.3),
    partial(samplers.around_and_cropped, scale_jitter=0.3),
    partial(samplers.moved_edges, jitter=0.2),
    partial(samplers.on_canvas, jitter=0.3),
    samplers.zoomed_out_and_cropped,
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


@pytest.mark.parametrize("crop_sampler", CROP_SAMPLERS)
def test_boxes_stay_on_their_objects(crop_sampler):
    augmentation = AugmentationConfig(
        crop_sampler, PLAIN, object_fraction=0.5, symmetry=Symmetry(True, 4)
    )
    augmenter = Augmenter(*patches(), augmentation, np.ones(2), np.ones(2))
    random, checked = np.random.default_rng(0), 0
    for _ in range(25):
        crop = augmenter.draw(160, 1.0, random)
        pure = crop.planes - crop.planes.mean(axis=0) > 90
        for box, class_id in zip(crop.boxes, crop.class_ids, strict=True):
            rows, cols = np.nonzero(pure[class_id])
            seen = [cols.min(), rows.min(), cols.max() + 1, rows.max() + 1]
            np.testing.assert_allclose(box, seen, atol=1.5)
            checked += 1
        assert len(crop.ignored) or not pure[2].any()
    assert checked > 15


def test_pasted_objects_bring_their_boxes_and_pictures_of_no_weight_are_never_drawn():
    augmentation = replace(
        AugmentationConfig.few_shot(samplers.around, 0.1, 10), colour_jitter=PLAIN
    )
    augmenter = Augmenter(*patches(), augmentation, np.ones(2), np.array([0.0, 1.0]))
    random = np.random.default_rng(0)
    drawn = [augmenter.draw(256, 1.0, random) for _ in range(30)]
    assert max(len(crop.boxes) for crop in drawn) > 3
    assert {layer.image_id for crop in drawn for layer in crop.sources} == {1}
    for crop in drawn:
        cols, rows = geometry.centres(crop.boxes).astype(int).T
        assert (crop.planes[crop.class_ids, rows, cols] > 200).all()


def sides_and_colours(**changes):
    """For crops of the whole picture: whether red is left of green, the rotation, and the red."""
    config = AugmentationConfig(lambda *_: np.array([0.0, 0, 200, 120]), PLAIN)
    augmenter = Augmenter(*patches(), replace(config, **changes), np.ones(2), np.ones(2))
    random = np.random.default_rng(0)
    crops = [augmenter.draw(96, 1.0, random) for _ in range(40)]
    rows = [(c.boxes[0, 0] < c.boxes[1, 0], c.rotation, c.planes[0].max()) for c in crops]
    return np.array(rows).T


def test_crops_are_mirrored_rotated_and_recoloured_just_when_asked():
    unmirrored, rotations, reds = sides_and_colours(symmetry=Symmetry(mirror=False))
    assert unmirrored.all()
    assert not rotations.any()
    assert reds == pytest.approx(255)
    unmirrored, rotations, reds = sides_and_colours(max_rotation=10, colour_jitter=ColourJitter())
    assert 0.3 < unmirrored.mean() < 0.7
    assert 5 < np.abs(rotations).max() <= 10
    assert reds.std() > 10


def test_the_crop_sampler_keeps_to_its_limits():
    random, region = np.random.default_rng(0), np.array([0.0, 0, 100, 100])
    box = np.array([[20.0, 20, 80, 80]])
    crops = np.array([samplers.sample_crop(region, box, random) for _ in range(200)])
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
    def transform(*pictures):
        samples = [sample([[0, 0, side, side]], ["a"], (size, size)) for size, side in pictures]
        return choose_scale(Dataset(tuple(samples), ("a",)), None, 32, 64, 640 * 480).transform

    assert transform((1000, 200), (2000, 200)).mode == "zoom"
    assert transform((1000, 200), (2000, 400)).mode == "area"
    assert transform((100, 100), (200, 200)).mode == "zoom"  # Crops, to be found in scenes.
    assert transform((1000, 200)).zoom == pytest.approx(0.32)
    assert transform((100, 8)).zoom == pytest.approx(4)
    assert transform((10_000, 20)).zoom > 0.5
