import json
import os
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scripted import Scripted, install, patch_set

import findling
from findling import FindlingError
from findling.cli.main import app


def run(*arguments):
    app(list(map(str, arguments)), result_action="return_value", exit_on_error=False)


def dim_green(folder, seed):
    """Patches from another camera, in which green has half its brightness."""
    labels = patch_set(folder, 50, seed)
    for path in folder.glob("*.png"):
        with Image.open(path) as picture:
            pixels = np.array(picture)
        Image.fromarray(pixels // np.array([1, 2, 1], np.uint8)).save(path)
    return labels


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibrating")
    with pytest.MonkeyPatch.context() as monkeypatch:
        install(monkeypatch, plain=Scripted())
        monkeypatch.setattr(os, "environ", os.environ.copy())
        seen = patch_set(folder / "seen", 30)
        findling.train(seen, "plain", output=folder / "model")
        yield folder / "model", seen, dim_green(folder / "new", 1), dim_green(folder / "other", 2)


def by_class(model, labels):
    result = findling.evaluate(model, labels)
    table, classes = result.details.match_table, result.details.classes
    return {name: table.of_class(at).at(result.threshold) for at, name in enumerate(classes)}


def test_the_f1_recovers_on_other_pictures_of_a_new_camera(files):
    model, _, new, other = files
    before, after = (findling.evaluate(m, other) for m in (model, findling.calibrate(model, new)))
    assert before.f1 < 0.7 < 0.85 < after.f1
    assert after.ap == pytest.approx(before.ap)


@pytest.mark.parametrize("goal", ["recall=0.8", "precision=0.8", "count"])
def test_each_class_meets_the_goal(files, goal):
    model, _, new, other = files
    for point in by_class(findling.calibrate(model, new, goal), other).values():
        reached = {
            "recall=0.8": point.recall / 0.8,
            "precision=0.8": point.precision / 0.8,
            "count": point.found.sum() / point.objects.sum(),
        }
        assert reached[goal] == pytest.approx(1, abs=0.12)


def test_detection_cuts_each_class_at_its_raw_threshold(files):
    path, _, new, other = files
    model, picture = findling.calibrate(path, new, "recall=0.8"), other.with_name("0.png")
    raw, cuts = (
        findling.load(path).detector.detect(model.read(picture), 0),
        model.summary()["raw_thresholds"],
    )
    assert cuts["green"] == pytest.approx(cuts["red"] / 2, abs=0.03)
    kept = raw[raw.scores >= [cuts[name] for name in raw.labels]]
    assert sorted(model.detect(picture).boxes.tolist()) == sorted(kept.boxes.tolist())


def test_a_class_that_the_labels_do_not_list_finds_what_it_found(files):
    path, _, new, _ = files
    data, model = findling.read_dataset(new), findling.load(path)
    renamed = [replace(s, labels=np.where(s.labels == "red", "blue", s.labels)) for s in data]
    calibrated = findling.calibrate(model, findling.Dataset(tuple(renamed), ("blue", "green")))
    assert calibrated.raw_threshold_of("red") == pytest.approx(model.raw_threshold_of("red"), 1e-3)
    assert list(calibrated.verdict.per_class) == ["green"]


def test_pictures_that_it_was_trained_on_and_a_test_split_are_left_out(files):
    model, *sets = files
    seen, new, other = map(findling.read_dataset, sets)
    test = replace(other, samples=tuple(replace(sample, split="test") for sample in other[:20]))
    assert findling.calibrate(model, seen + new + test).verdict.pictures == 50
    assert findling.calibrate(model, test).verdict.pictures == 20
    with pytest.raises(FindlingError, match="pictures that it has not seen"):
        findling.calibrate(model, seen)


def test_too_few_objects_are_refused(files):
    data = findling.read_dataset(files[2])
    few = replace(data[0], difficult=np.arange(6) > 2)
    with pytest.raises(FindlingError, match=r"3 objects .* Label at least 5"):
        findling.calibrate(files[0], replace(data, samples=(few,)))


def test_no_input_is_replaced(files):
    model, _, new, _ = files
    for output in (model, new, new.with_name("0.png")):
        with pytest.raises(FindlingError, match="is an input"):
            run("calibrate", model, new, "-o", output, "--overwrite")
        with pytest.raises(FindlingError, match="is an input"):
            findling.calibrate(model, new, output=output, overwrite=True)


def test_the_commands(files, tmp_path, capsys):
    model, _, new, _ = files
    run("calibrate", model, new, "--goal", "recall=0.8", "-o", tmp_path / "new")
    run("info", tmp_path / "new", "--json")
    summary = json.loads(capsys.readouterr().out)
    assert (summary["classes"], summary["trained_on"]) == (["red", "green"], 30)
    assert summary["settings"]["own_threshold"] == 0.3
    run("evaluate", tmp_path / "new", new, "--json")
    assert json.loads(capsys.readouterr().out)["recall"] == summary["verdict"]["recall"]["value"]
    run("evaluate", tmp_path / "new", new, "--threshold", 0)
    assert "At a threshold of 0," in capsys.readouterr().out
    run("info", tmp_path / "new")
    text = capsys.readouterr().out
    assert "Classes: red, green" in text
    assert "own_threshold = 0.3" in text
    assert text.endswith(f"{findling.load(tmp_path / 'new').verdict}\n")
