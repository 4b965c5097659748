import json
from types import SimpleNamespace

import numpy as np
import pytest
from label_files import BOX, coco_file
from patches import patch_model, save_picture
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from findling import Detections, FindlingError, Model, evaluate
from findling.media.pictures.loading import fingerprint


@pytest.fixture
def labels(tmp_path):
    """One cat, which is red, and a brighter red patch that is not one."""
    save_picture(tmp_path / "a.png", (BOX, (40, 0, 0)), ((70, 0, 90, 10), (90, 0, 0)))
    return coco_file(tmp_path / "labels.json")


@pytest.mark.parametrize("metric", ["coco", "voc", "VOC07"])
def test_detections_below_the_models_threshold_count(labels, metric):
    result = evaluate(patch_model("cat", "dog"), labels, metric)
    assert (result.ap50, result.ap, result.per_class["cat"].objects) == (0.5, 0.5, 1)
    assert metric[:3].upper() in result.protocol


def test_another_threshold_changes_the_metrics_at_it_and_no_ap(labels):
    own, low = (evaluate(patch_model("cat"), labels, threshold=one) for one in (None, 0.1))
    assert (own.threshold, own.recall, own.count_bias) == (0.5, 0, -1)
    assert (low.threshold, low.precision, low.recall, low.count_bias) == (0.1, 0.5, 1, 1)
    assert low.ap == own.ap
    with pytest.raises(FindlingError, match="threshold"):
        evaluate(patch_model("cat"), labels, threshold=30)


def test_one_class_on_each_side_matches_whatever_its_name(labels):
    assert evaluate(patch_model("thing"), labels).per_class["cat"].ap50 == 0.5


def test_no_class_in_common(labels):
    with pytest.raises(FindlingError, match="finds red, green, but the data has boxes of cat"):
        evaluate(patch_model(), labels)
    coco_file(labels, categories=[{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}])
    with pytest.raises(FindlingError, match="match by name"):
        evaluate(patch_model("dog"), labels)


def test_a_class_that_the_model_lacks_scores_nothing(labels):
    categories = [{"id": key, "name": name} for key, name in enumerate(["dog", "cat", "unused"])]
    coco_file(labels, annotations=[{}, {"category_id": 0}], categories=categories)
    result = evaluate(patch_model("cat"), labels)
    assert (result.ap50, result.unknown_classes) == (0.25, ("dog",))


def test_pictures_that_were_trained_on_are_pointed_out(labels, caplog):
    assert evaluate(patch_model("cat", trained_on={"another"}), labels).trained_on == 0
    model = patch_model("cat", trained_on={fingerprint(labels.with_name("a.png"))})
    assert evaluate(model, labels).trained_on == 1
    assert "trained on 1 of these 1 pictures" in caplog.text


@pytest.mark.parametrize("count", [100, 150])
def test_the_cap_is_lifted_for_more_than_100_objects(tmp_path, count):
    corners = [(6 * (k % 15), 6 * (k // 15)) for k in range(count)]
    save_picture(tmp_path / "a.png", *(((x, y, x + 4, y + 4), "red") for x, y in corners))
    marks = [{"bbox": [x, y, 4, 4]} for x, y in corners]
    result = evaluate(patch_model("cat"), coco_file(tmp_path / "l.json", annotations=marks))
    assert (result.ap, result.cap_lifted) == (1, count > 100)


def test_no_boxes_and_no_such_metric(labels):
    with pytest.raises(FindlingError, match="Did you mean 'voc07'"):
        evaluate(patch_model("cat"), labels, "voc2007")
    with pytest.raises(FindlingError, match="no boxes"):
        evaluate(patch_model("cat"), coco_file(labels, annotations=[]))


def test_real_labels_score_as_in_pycocotools(monkeypatch, real_data):
    path = real_data / "few-shot/aquarium/test.json"
    truth, rng = COCO(path), np.random.default_rng(0)
    found, records = {}, []
    for image in json.loads(path.read_text())["images"]:
        marks = truth.imgToAnns[image["id"]] * 3
        extents = np.reshape([mark["bbox"] for mark in marks], (-1, 4))
        extents = np.round(
            extents + rng.normal(0, 0.07, extents.shape) * np.tile(extents[:, 2:], 2)
        )
        scores = rng.random(len(marks)).astype(np.float32)
        names = [truth.cats[mark["category_id"]]["name"] for mark in marks]
        boxes = np.hstack([extents[:, :2], extents[:, :2] + extents[:, 2:]])
        found[path.parent / image["file_name"]] = Detections(boxes, scores, names)
        for mark, box, score in zip(marks, extents.tolist(), scores.tolist(), strict=True):
            records.append(mark | {"bbox": box, "score": score})
    run = COCOeval(truth, truth.loadRes(records), "bbox")
    run.evaluate()
    run.accumulate()
    run.summarize()
    classes = [category["name"] for category in truth.cats.values()]
    model = Model("replay", SimpleNamespace(classes=classes, threshold=0.5))
    monkeypatch.setattr(
        "findling.workflow.evaluation.evaluate.detect_each",
        lambda model, paths, **options: map(found.get, paths),
    )
    result = evaluate(model, path)
    assert 0.1 < result.ap < 0.9
    assert [result.ap, result.ap50] == pytest.approx(run.stats[:2], abs=1e-6)
