import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scenes import scene, scenes
from ticking import ticking_budget

import findling
from findling.cli.commands.show import show
from findling.core import modelfile
from findling.core.boxes import iou
from findling.ism import method
from findling.ism.detector import zoomed
from findling.ism.verifier import ImagePyramid
from findling.runtime.budget import Budget
from findling.runtime.progress import Progress
from findling.training.checkpoint import Checkpoint
from findling.training.context import TrainContext
from findling.workflow.training.request import TrainRequest
from findling.workflow.training.run import TrainingInterrupted, train_and_validate

QUICK = {"entries": 200, "verify": False}


def picture_of(names, seed=5, **options):
    picture, boxes = scene(names, np.random.default_rng(seed), **options)
    return np.array(picture), np.array(boxes)


@pytest.fixture(scope="module")
def roofs(tmp_path_factory):
    """With a polygon for each."""
    path = scenes(tmp_path_factory.mktemp("roofs"), [["roof"]] * 8)
    labels = json.loads(path.read_text())
    for mark in labels["annotations"]:
        x, y, width, height = mark["bbox"]
        mark["segmentation"] = [[x, y + height, x + width / 2, y, x + width, y + height]]
    path.write_text(json.dumps(labels))
    return findling.read_dataset(path)


@pytest.fixture(scope="module")
def model(roofs):
    return findling.train(roofs, "ism", entries=200)


def test_masks_follow_the_polygons(model):
    picture, boxes = picture_of(["roof"])
    found = model.detect(picture)
    assert iou(found.boxes, boxes).ravel() == pytest.approx([1], abs=0.25)
    mask, truth = found.mask(0, *picture.shape[1::-1]), (picture == (230, 220, 200)).all(axis=2)
    assert (mask & truth).sum() / (mask | truth).sum() > 0.75
    assert model.verdict.recall.value == 1


def test_the_verifier_tells_the_object_from_another_shape_with_the_same_votes(model):
    [roof], zoom = model.detector.class_models, model.detector.zoom
    picture, boxes = picture_of(["roof", "left"])
    pixels, verifier = zoomed(picture, zoom), roof.verifier
    found = roof.propose(model.detector.codebook.match_picture(pixels), pixels.shape)
    inputs = verifier.inputs(ImagePyramid(pixels), boxes * zoom, found.evidence[[0, 0]])
    on_roof, on_arrow = verifier.margins(inputs)
    assert on_roof > on_arrow + 0.5


def test_the_verifier_decides_the_scores(model):
    [roof], (picture, _) = model.detector.class_models, picture_of(["roof"])
    *weights, bias = roof.verifier.weights
    refusing = replace(roof.verifier, weights=np.float32([*weights, bias - 5]))
    detector = replace(model.detector, class_models=(replace(roof, verifier=refusing),))
    assert len(detector.detect(picture, 0.01)) == 0


def test_the_verifier_refines_a_box_that_is_off(model):
    [roof], (picture, truth) = model.detector.class_models, picture_of(["roof"])
    pyramid, truth = ImagePyramid(zoomed(picture, model.detector.zoom)), truth * model.detector.zoom
    shifted = truth + np.array([7, -7, 7, -7])
    assert iou(shifted, truth) < 0.75 < 0.85 < iou(roof.verifier.refine(pyramid, shifted), truth)


def test_mdl_alone_leaves_one_confident_detection_of_an_object(model):
    [roof], (picture, _) = model.detector.class_models, picture_of(["roof"])
    without_nms = replace(model.detector, class_models=(replace(roof, nms_iou=1.0),))
    assert len(without_nms.detect(picture, 0.4)) == 1


def test_the_threshold_only_filters(model):
    picture, _ = picture_of(["roof", "left", "roof"])
    every = model.detect(picture, 0)
    best = model.detect(picture, every.scores[1])
    assert np.array_equal(best.boxes, every.boxes[:2])
    assert np.array_equal(best.masks, every.masks[:2])


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (120, 160)])
def test_a_picture_without_keypoints_gives_no_detections(model, shape):
    blank = np.full((*shape, 3), 90, np.uint8)
    assert len(model.detect(blank, 0)) == 0
    assert not model.detector.heat(blank).any()


def test_heat_is_where_the_votes_fall(model):
    picture, [box] = picture_of(["roof"])
    [heat] = model.heat(picture)
    hottest = np.argwhere(heat == heat.max()).mean(axis=0) * len(picture) / len(heat)
    assert hottest[::-1] == pytest.approx((box[:2] + box[2:]) / 2, abs=6)


def test_a_saved_model_is_the_same_and_can_be_shown(model, tmp_path):
    model.save(tmp_path / "roof.findling")
    picture, _ = picture_of(["roof", "right"])
    before, after = (
        m.detect(picture, 0) for m in (model, findling.load(tmp_path / "roof.findling"))
    )
    for column in ("boxes", "scores", "masks"):
        assert np.array_equal(getattr(before, column), getattr(after, column))
    show(tmp_path / "roof.findling", output=tmp_path / "roof.png")
    assert np.array(Image.open(tmp_path / "roof.png")).std() > 20


def test_classes_that_mirror_each_other_stay_apart(tmp_path):
    model = findling.train(scenes(tmp_path / "a", [["left", "right"]] * 8), "ism", entries=200)
    unseen = scenes(tmp_path / "b", [["left", "right", "roof"]] * 3, seed=1, rename=no_roofs)
    assert findling.evaluate(model, unseen).ap50 > 0.95


def no_roofs(place, shape):
    return None if shape == "roof" else shape


def test_mirroring_finds_objects_that_face_the_other_way(tmp_path):
    data, (picture, boxes) = scenes(tmp_path, [["right"]] * 8), picture_of(["left"])
    plain, mirrored = (
        findling.train(data, "ism", mirror=mirror, **QUICK).detector.detect(picture, 0)
        for mirror in (False, True)
    )
    assert iou(mirrored.boxes[:1], boxes) > 0.7
    assert mirrored.scores[0] > max(0.5, 1.5 * plain.scores.max(initial=0))


@pytest.mark.parametrize(("shapes", "mirror"), [(["right"] * 2, False), (["left", "right"], True)])
def test_by_default_only_objects_that_face_both_ways_are_mirrored(tmp_path, shapes, mirror):
    data = scenes(tmp_path, [shapes] * 4, rename=lambda *_: "arrow")
    chosen, told = (findling.train(data, "ism", mirror=m, **QUICK) for m in (None, mirror))
    assert np.array_equal(chosen.detector.codebook.centres, told.detector.codebook.centres)


@pytest.mark.parametrize("settings", [{}, {"descriptor": "patch"}])
def test_the_papers_preset(roofs, tmp_path, settings):
    model = findling.train(roofs, "ism", preset="paper", **settings)
    [roof] = model.detector.class_models
    assert (roof.verifier, roof.bandwidth) == (None, (0.08, 0.15))
    codebook = model.detector.codebook
    assert codebook.extractor.descriptor == settings.get("descriptor", "gradients")
    assert (codebook.max_distance == pytest.approx(2 - 2 * 0.7, abs=1e-3)) == bool(settings)
    assert np.add.reduceat(roof.occurrences.weights, roof.occurrences.starts[:-1]) == pytest.approx(
        1, abs=1e-4
    )
    assert findling.evaluate(model, scenes(tmp_path, [["roof"]] * 4, seed=1)).ap50 > 0.9


def test_crops_teach_objects_of_other_sizes(tmp_path):
    path = scenes(tmp_path, [["roof"]] * 8 + [[]] * 3)
    labels = json.loads(path.read_text())
    for mark in labels["annotations"]:
        image, (x, y, width, height) = labels["images"][mark["image_id"]], mark["bbox"]
        file, box = tmp_path / image["file_name"], (x - 2, y - 2, x + width + 2, y + height + 2)
        Image.open(file).crop(box).resize((50, 50)).save(file)
        image["width"], image["height"], mark["bbox"] = 50, 50, [0, 0, 50, 50]
    path.write_text(json.dumps(labels))
    model = findling.train(path, "ism", entries=200)
    for sides in ((44, 56), (100, 110)):
        picture, boxes = picture_of(["roof"], sides=sides)
        assert iou(model.detect(picture, 0).boxes[:1], boxes) > 0.6


def test_threads_change_nothing(roofs, model, monkeypatch):
    monkeypatch.setenv("FINDLING_THREADS", "3")
    again = findling.train(roofs, "ism", entries=200).detector.to_state_dict()
    for name, array in model.detector.to_state_dict().arrays.items():
        assert np.array_equal(array, again.arrays[name])


def test_an_interrupted_run_gives_a_model_and_resumes(roofs, tmp_path):
    progress, fractions = Progress(lambda _, done, __: done > 0.5 and progress.interrupt()), []
    request, checkpoint = TrainRequest.parse("ism", QUICK), Checkpoint(tmp_path / "state")
    with pytest.raises(TrainingInterrupted) as stop:
        train_and_validate(roofs, request, Budget(None, progress), checkpoint)
    assert stop.value.model.verdict.recall.value == 1
    resumed = findling.train(
        roofs,
        "ism",
        checkpoint=tmp_path / "state",
        resume=True,
        progress=lambda doing, done, seconds: fractions.append(done),
        **QUICK,
    )
    assert min(fractions) > 0.4
    whole, (picture, _) = findling.train(roofs, "ism", **QUICK), picture_of(["roof"])
    assert np.array_equal(resumed.detect(picture, 0).scores, whole.detect(picture, 0).scores)


def test_resuming_in_a_hurry_keeps_the_model_of_the_checkpoint(roofs, tmp_path):
    request, path, hurried = TrainRequest.parse("ism", QUICK), tmp_path / "state", ticking_budget(6)
    train_and_validate(roofs, request, ticking_budget(1000), Checkpoint(path))
    model, _ = train_and_validate(roofs, request, hurried, Checkpoint(path, resume=True))
    assert hurried.cut_short
    stored = modelfile.read(path, "checkpoint")
    assert np.array_equal(model.detector.codebook.centres, stored.arrays["centres"])


@pytest.mark.parametrize("ticks", [1, 12, 25, 60])
def test_any_budget_gives_a_model_or_says_that_it_is_too_short(roofs, ticks):
    budget, settings = ticking_budget(ticks), method.parse_settings({"entries": 100})
    ctx = TrainContext(budget=budget, report=budget.report)
    if ticks == 1:
        with pytest.raises(findling.FindlingError, match="too short"):
            method.train(roofs, settings, ctx)
    else:
        assert len(method.train(roofs, settings, ctx).detector.detect(picture_of(["roof"])[0], 0))
        assert budget.cut_short
        assert budget.elapsed() <= ticks


def test_objects_without_keypoints_are_refused_with_advice(tmp_path):
    path = scenes(tmp_path, [["roof"]] * 4)
    for file in tmp_path.glob("*.png"):
        Image.new("RGB", Image.open(file).size, "grey").save(file)
    with pytest.raises(findling.FindlingError, match=r"roof have too few keypoints.*--method dpm"):
        findling.train(path, "ism")


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_one_class_without_keypoints_is_only_warned_of(tmp_path, caplog, preset):
    data = findling.read_dataset(scenes(tmp_path, [["roof"]] * 4 + [["left"]] * 2))
    for sample in data.samples[4:]:
        Image.new("RGB", (sample.width, sample.height), "grey").save(sample.path)
    model = findling.train(data, "ism", entries=100, preset=preset)
    assert "left have too few keypoints" in caplog.text
    assert set(model.detect(picture_of(["roof"])[0], 0).labels) == {"roof"}
    assert model.detector.visualise().height > 100


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"smallest": 500}, "Lower the setting smallest"), ({"similarity": 1 - 1e-9}, "seen twice")],
)
def test_settings_that_leave_nothing_to_find(roofs, settings, message):
    with pytest.raises(findling.FindlingError, match=message):
        findling.train(roofs, "ism", mirror=False, **settings)


def test_one_picture_is_enough(tmp_path):
    model = findling.train(scenes(tmp_path, [["roof"] * 3]), "ism", entries=100)
    picture, boxes = picture_of(["roof"])
    assert iou(model.detect(picture, 0).boxes[:1], boxes) > 0.6
