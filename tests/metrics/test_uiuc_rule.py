"""Against the rules of the set's two evaluators, applied to one window at a time."""

import re

import numpy as np
import pytest
from label_files import coco_file
from patches import patch_model, save_picture

from findling import Detections, FindlingError, evaluate, read_dataset
from findling.cli.commands import evaluate as command
from findling.data.selection import for_training
from findling.metrics.match_table import MatchTable
from findling.metrics.uiuc import WindowRule


def acceptable(found, true):
    (i, j, w), (k, m, v) = found, true
    down, across = i + int(0.2 * w) - k - int(0.2 * v), j + w // 2 - m - v // 2
    return (down / (0.1 * v)) ** 2 + (across / (0.25 * v)) ** 2 + ((w - v) / (0.25 * v)) ** 2 <= 1


def slow_verdicts(windows, cars):
    free = list(cars)
    for window in windows:
        if car := next((car for car in free if acceptable(window, car)), None):
            free.remove(car)
        yield car is not None


@pytest.mark.parametrize(("split", "suffix"), [("test", ""), ("test-scale", "_Scale")])
def test_windows_are_judged_as_the_evaluators_judge_them(real_data, split, suffix):
    data = read_dataset(real_data / "uiuc-cars", split=split)
    lines = (real_data / f"uiuc-cars/trueLocations{suffix}.txt").read_text().strip().splitlines()
    rule, random, verdicts = WindowRule.of(data), np.random.default_rng(0), []
    assert rule.single_scale == (split == "test")
    for sample, line in zip(data, lines, strict=True):
        cars = [(*map(int, car.split(",")), 100)[:3] for car in re.findall(r"\((.*?)\)", line)]
        windows = np.repeat(cars, 3, axis=0)
        spread = windows[:, 2:] * [0.06, 0.15, 0.15 * bool(suffix)]
        windows += np.rint(random.normal(0, spread)).astype(int)
        whole = windows[:, [1, 0, 1, 0]] + windows[:, 2:] * [0, 0, 1, 0.4]
        boxes = whole.clip(0, [sample.width, sample.height] * 2)
        one_cut = (boxes != whole).sum(axis=1) <= 1  # Cut twice, a window has lost its size.
        windows, boxes = windows[one_cut], boxes[one_cut]
        found = Detections(boxes, np.linspace(1, 0, len(boxes)), ["car"] * len(boxes))
        verdicts += (expected := list(slow_verdicts(windows.tolist(), cars)))
        assert rule.match_table(found, sample, ["car"]).true_positive.tolist() == expected
    assert 0.2 < np.mean(verdicts) < 0.4


def test_the_test_sets_are_chosen_by_name_and_never_trained_on(real_data):
    scaled = read_dataset(real_data / "uiuc-cars", split="test-scale")
    assert (len(scaled), sum(len(sample.boxes) for sample in scaled)) == (108, 139)
    with pytest.raises(FindlingError, match="never trained on"):
        for_training(scaled)
    with pytest.raises(FindlingError, match="'test-scale'"):
        read_dataset(real_data / "uiuc-cars", split="test_scale")


@pytest.mark.parametrize(
    ("scores", "right", "expected"),
    [
        ([9, 8, 7, 6, 5], [1, 0, 1, 1, 1], 3 / 4),
        ([9, 8, 7, 5, 5], [1, 1, 1, 1, 0], 3.5 / 4),
        ([9, 8], [1, 0], 1 / 4),
        ([], [], 0),
    ],
)
def test_the_equal_error_point_of_four_objects(scores, right, expected):
    zeros = np.zeros(len(scores), int)
    match_table = MatchTable(
        np.float32(scores) / 10, np.array(right, bool), zeros, zeros, np.array([[4]])
    )
    assert match_table.equal_error() == expected


def test_a_box_of_another_size_finds_a_car_by_the_rule_but_not_by_iou(
    tmp_path, monkeypatch, capsys
):
    save_picture(tmp_path / "a.png", ((30, 30, 70, 50), (200, 0, 0)))
    labels = coco_file(tmp_path / "labels.json", annotations=[{"bbox": [0, 20, 100, 40]}])
    result = evaluate(patch_model("cat"), labels, "uiuc")
    assert (result.equal_error, result.ap50, result.miss_rate) == (1, 0, None)
    monkeypatch.setattr(command, "load_model", lambda *_: patch_model("cat"))
    command.evaluate(tmp_path / "m", labels, metric="uiuc")
    assert "by the set's own rule: 100.0%" in capsys.readouterr().out
    with pytest.raises(FindlingError, match="not shaped 100 by 40"):
        evaluate(patch_model("cat"), coco_file(labels), "uiuc")
