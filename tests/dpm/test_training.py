from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scenes import scenes
from ticking import ticking_budget

import findling
from findling import FindlingError
from findling.core import modelfile
from findling.core.boxes import iou
from findling.dpm import method
from findling.training import checkpoint as checkpoint_module
from findling.training.context import TrainContext


def weights(model):
    return np.concatenate(
        [array.ravel() for array in model.detector.to_state_dict().arrays.values()]
    )


def counted_right(model, labels):
    """The fraction of pictures in which the stored threshold gives just the true labels."""
    data = findling.read_dataset(labels)
    return np.mean([sorted(model.detect(s.path).labels) == sorted(s.labels) for s in data])


@pytest.fixture(scope="module")
def roofs(tmp_path_factory):
    return scenes(tmp_path_factory.mktemp("roofs"), [["roof"]] * 6)


@pytest.fixture(scope="module")
def unseen_roofs(tmp_path_factory):
    return scenes(tmp_path_factory.mktemp("unseen"), [["roof"], ["roof"] * 2, []] * 3, seed=1)


@pytest.fixture(scope="module")
def model(roofs):
    return findling.train(roofs, "dpm")


def test_it_finds_unseen_objects_with_their_parts(model, unseen_roofs):
    assert findling.evaluate(model, unseen_roofs).ap > 0.7
    assert counted_right(model, unseen_roofs) == 1
    assert model.detect(unseen_roofs.parent / "0.png").parts.shape == (1, 9, 4)


def test_parts_spread_over_the_object_and_move_with_it(model, unseen_roofs):
    [component, *_] = model.detector.grammars[0].components
    assert len({(part.x, part.y) for part in component.children[1:]}) == 8
    boxes = model.detect(unseen_roofs.parent / "1.png", 0).parts[:20]
    layouts = (boxes[:, 1:, :2] - boxes[:, :1, :2]) / (boxes[:, :1, 2:] - boxes[:, :1, :2])
    assert len(np.unique(layouts.round(2), axis=0)) > 4


def test_box_prediction_tightens_the_windows(model, unseen_roofs):
    windows = tuple(replace(own, box_weights=()) for own in model.detector.class_models)
    plain = replace(model, detector=replace(model.detector, class_models=windows))
    samples = [sample for sample in findling.read_dataset(unseen_roofs) if len(sample.boxes)]
    predicted, unchanged = (
        np.mean([iou(s.boxes, own.detect(s.path).boxes).max(axis=1).mean() for s in samples])
        for own in (model, plain)
    )
    assert predicted > unchanged + 0.01


def test_a_saved_model_is_the_same(model, unseen_roofs, tmp_path):
    model.save(tmp_path / "a.findling")
    loaded, picture = findling.load(tmp_path / "a.findling"), unseen_roofs.parent / "1.png"
    assert (loaded.threshold, loaded.settings) == (model.threshold, model.settings)
    np.testing.assert_array_equal(loaded.detect(picture, 0).boxes, model.detect(picture, 0).boxes)


def test_the_seed_alone_decides_the_model(model, roofs, monkeypatch):
    monkeypatch.setenv("FINDLING_THREADS", "3")
    np.testing.assert_array_equal(weights(findling.train(roofs, "dpm")), weights(model))
    assert not np.array_equal(weights(findling.train(roofs, "dpm", seed=1)), weights(model))


def test_resuming_gives_the_same_model(model, roofs, tmp_path, monkeypatch):
    def kill(doing, done, seconds):
        if done > 0.6:
            raise SystemExit

    monkeypatch.setattr(checkpoint_module, "_WORK_BETWEEN_SAVES", 0)
    options = {"checkpoint": tmp_path / "state", "resume": True}
    with pytest.raises(SystemExit):
        findling.train(roofs, "dpm", progress=kill, **options)
    with pytest.raises(FindlingError, match="the settings changed"):
        findling.train(roofs, "dpm", parts=2, **options)
    with pytest.raises(FindlingError, match="the data changed"):
        findling.train(scenes(tmp_path, [["roof"]] * 6, seed=2), "dpm", **options)
    fractions = []
    resumed = findling.train(
        roofs, "dpm", progress=lambda _, done, __: fractions.append(done), **options
    )
    assert min(fractions) > 0.4
    np.testing.assert_array_equal(weights(resumed), weights(model))


def train_within(budget, labels):
    ctx = TrainContext(budget=budget, report=budget.report)
    return method.train(findling.read_dataset(labels), method.parse_settings({}), ctx).detector


def test_a_budget_that_suffices_changes_nothing(roofs):
    ample, endless = (train_within(ticking_budget(ticks), roofs) for ticks in (9999, None))
    np.testing.assert_array_equal(*(weights(findling.Model("dpm", d)) for d in (ample, endless)))


def test_a_short_budget_gives_roots_alone_or_says_that_it_is_too_short(roofs):
    budget = ticking_budget(150)
    [grammar] = train_within(budget, roofs).grammars
    assert budget.cut_short
    assert budget.elapsed() <= 151  # The last report, of finishing, takes a tick too.
    assert {len(component.children) for component in grammar.components} == {1}
    with pytest.raises(FindlingError, match="too short for any model"):
        train_within(ticking_budget(1), roofs)


def test_the_cache_can_be_bounded_and_the_cascade_left_out(roofs, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint_module, "_WORK_BETWEEN_SAVES", 0)
    exact = findling.train(roofs, "dpm", checkpoint=tmp_path / "state", cache_mb=3, cascade=False)
    assert exact.detector.cascade is None
    arrays = modelfile.read(tmp_path / "state", "checkpoint").arrays
    assert 1e6 < sum(array.nbytes for name, array in arrays.items() if "cells" in name) <= 3e6


def test_a_cascade_that_is_asked_for_loses_nothing(roofs, unseen_roofs):
    pruned = findling.train(roofs, "dpm", parts=2, cascade=True)
    exact = replace(pruned, detector=pruned.detector.with_cascade(False))
    assert pruned.detector.cascade is not None
    picture = unseen_roofs.parent / "1.png"
    assert len(exact.detect(picture)) == 2
    np.testing.assert_allclose(pruned.detect(picture).boxes, exact.detect(picture).boxes, atol=0.01)


def test_mirror_images_can_be_two_classes(tmp_path):
    model = findling.train(scenes(tmp_path / "a", [["left", "right"]] * 8), "dpm")
    assert counted_right(model, scenes(tmp_path / "b", [["left"], ["right"]] * 4, seed=1)) == 1


def test_objects_that_face_both_ways_get_a_mirrored_pair(tmp_path):
    labels = scenes(tmp_path / "a", [["left", "right"]] * 4, rename=lambda *_: "arrow")
    model = findling.train(labels, "dpm", parts=0)
    assert len(model.detector.class_models[0].grammar.components) == 2
    assert findling.evaluate(model, labels).ap50 == 1


def test_unlabelled_objects_are_not_learned_as_background(tmp_path, unseen_roofs):
    labels = scenes(
        tmp_path, [["roof"] * 2] * 8, rename=lambda place, name: None if place else name
    )
    assert counted_right(findling.train(labels, "dpm"), unseen_roofs) == 1


def test_negative_pictures_teach_what_is_not_the_object(tmp_path):
    labels = scenes(tmp_path / "a", [["right"]] * 6)
    decoys = scenes(tmp_path / "b", [["left"]] * 6, seed=1).parent
    decoy = scenes(tmp_path / "c", [["left"]], seed=2).parent / "0.png"
    plain, warned = (findling.train(labels, "dpm", negatives=n, parts=0) for n in (None, decoys))
    assert warned.detect(decoy, 0).scores[0] < min(plain.detect(decoy, 0).scores[0], 0.2)


def test_a_single_box_is_enough(tmp_path, unseen_roofs):
    model = findling.train(scenes(tmp_path, [["roof"]]), "dpm")
    assert findling.evaluate(model, unseen_roofs).ap50 > 0.9


@pytest.mark.parametrize(
    "shape", [{"sides": (7, 9)}, {"sides": (14, 18), "stretch": 12}, {"sides": (150, 200)}]
)
def test_any_size_and_shape_is_learned(tmp_path, shape):
    model = findling.train(scenes(tmp_path / "a", [["roof"]] * 4, **shape), "dpm")
    [sample] = findling.read_dataset(scenes(tmp_path / "b", [["roof"]], seed=1, **shape))
    assert iou(model.detect(sample.path, 0).boxes[:1], sample.boxes) > 0.5


def test_large_pictures_are_learned_in_crops(roofs, unseen_roofs, monkeypatch):
    monkeypatch.setattr("findling.dpm.training.images._MAX_PIXELS", 15000)
    assert findling.evaluate(findling.train(roofs, "dpm", parts=0), unseen_roofs).ap50 == 1


def test_crops_teach_objects_in_scenes(roofs, unseen_roofs, tmp_path, caplog):
    crops = []
    for sample in findling.read_dataset(roofs):
        crop = Image.open(sample.path).crop(sample.boxes[0].round().tolist())
        crop.save(path := tmp_path / sample.path.name)
        box = np.array([[0.0, 0, *crop.size]])
        crops.append(replace(sample, path=path, width=crop.width, height=crop.height, boxes=box))
    data = findling.Dataset(tuple(crops), ("roof",))
    findling.train(data, "dpm", parts=0)
    assert "fill the pictures" in caplog.text
    model = findling.train(data, "dpm", negatives=scenes(tmp_path / "none", [[]] * 6).parent)
    assert findling.evaluate(model, unseen_roofs).ap50 > 0.7


def test_boxes_that_are_too_small_are_reported(roofs, caplog):
    findling.train(roofs, "dpm", parts=0, smallest=100)
    assert "6 of the 6 boxes of roof are under" in caplog.text


def test_a_picture_that_breaks_midway_is_left_out(tmp_path, unseen_roofs, caplog):
    labels, broken = scenes(tmp_path, [["roof"]] * 6), tmp_path / "3.png"
    broken.write_bytes(broken.read_bytes()[:2000])
    assert counted_right(findling.train(labels, "dpm", parts=0), unseen_roofs) == 1
    assert caplog.text.count("3.png") == 1


def test_the_paper_preset(tmp_path, unseen_roofs):
    labels = scenes(tmp_path, [["roof"]] * 6 + [[]] * 3, sides=(60, 75))
    model = findling.train(labels, "dpm", preset="paper", components=1, c=0.02)
    [class_model] = model.detector.class_models
    assert (len(class_model.grammar.components), model.detector.pyramid.interval) == (2, 10)
    assert model.detector.cascade is None
    assert [weights.shape[:2] for weights in class_model.grammar.filters[1:9]] == [(6, 6)] * 8
    assert (
        findling.evaluate(model, scenes(tmp_path / "b", [["roof"]] * 6, 1, sides=(60, 75))).ap50
        > 0.95
    )


def test_blood_cells(real_data):
    folder = real_data / "few-shot/blood"
    data = findling.read_dataset(folder / "train.json")
    model = findling.train(findling.Dataset(data.samples[:10], data.classes), "dpm", parts=0)
    assert findling.evaluate(model, findling.Dataset(data.samples[10:25], data.classes)).ap50 > 0.45


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": -1}, "above 0"),
        ({"part": 3}, "Did you mean 'parts'"),
        ({"parts": "many"}, "Setting parts=many"),
        ({"method": "dmp"}, "Did you mean 'dpm'"),
        ({"resume": True}, "name the file"),
    ],
)
def test_refusals(roofs, options, message):
    with pytest.raises(FindlingError, match=message):
        findling.train(roofs, **{"method": "dpm"} | options)


def test_labels_without_boxes_are_refused(tmp_path):
    with pytest.raises(FindlingError, match="box"):
        findling.train(scenes(tmp_path, [[], []]), "dpm")
