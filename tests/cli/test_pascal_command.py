import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from commands import files
from scenes import scene

import findling
from findling.cli.main import app
from findling.errors import FindlingError
from findling.workflow.evaluation.voc_devkit import Devkit

# What each picture shows. A shape with a question mark is difficult.
SPLITS = {
    "train": ["roof", "roof right", "roof", "roof", "right", "left", "", "roof?"],
    "val": ["roof", "roof roof?", "right"],
    "test": ["roof", "roof left", "right", "roof roof?"],
}


def annotation(shapes, boxes):
    objects = (
        f"<object><name>{shape.strip('?')}</name><difficult>{int('?' in shape)}</difficult><bndbox>"
        f"<xmin>{x1 + 1}</xmin><ymin>{y1 + 1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
        "</bndbox></object>"
        for shape, (x1, y1, x2, y2) in zip(shapes, np.int64(boxes).tolist(), strict=True)
    )
    return f"<annotation>{''.join(objects)}</annotation>"


@pytest.fixture(scope="module")
def devkit(tmp_path_factory):
    year, random = tmp_path_factory.mktemp("kit") / "VOCdevkit/VOC2007", np.random.default_rng(0)
    for folder in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (year / folder).mkdir(parents=True)
    for split, contents in SPLITS.items():
        ids = [f"{split[:2]}{number}" for number in range(len(contents))]
        (year / f"ImageSets/Main/{split}.txt").write_text("\r\n".join(ids))
        for name, shapes in zip(ids, map(str.split, contents), strict=True):
            picture, boxes = scene([shape.strip("?") for shape in shapes], random)
            picture.save(year / f"JPEGImages/{name}.jpg")
            (year / f"Annotations/{name}.xml").write_text(annotation(shapes, boxes))
    return year.parent


@pytest.fixture(scope="module")
def trained(devkit, tmp_path_factory):
    before, folder = files(devkit), tmp_path_factory.mktemp("out")
    run = findling.pascal(devkit, "roof", folder, parts=0, components=1, cache_mb=0)
    assert files(devkit) == before
    return run


def test_objects_come_from_trainval_and_background_from_train(devkit):
    def names(split):
        return [
            sample.path.stem for sample in Devkit.find(devkit, None).training_set(split, "roof")
        ]

    from_train = [f"tr{number}" for number in range(7)]
    assert names("test") == [*from_train, "va0", "va1"]
    assert names("val") == from_train


def test_a_class_is_trained_by_the_paper_and_tested(trained):
    assert files(trained.results.parent) == ["comp3_det_test_roof.txt", "roof.findling"]
    assert trained.model.settings["preset"] == "paper"
    assert trained.ap > 0.7


def test_result_rows_count_pixels_from_one_and_give_the_ap(devkit, tmp_path):
    truth = Devkit.find(devkit, None).truth("test", "roof")

    class Oracle(findling.Model):
        classes = ("roof",)

        def detect(self, path, threshold):
            """Right but for the first picture, whose object it misses."""
            boxes = truth[path.stem].boxes + 500 * (path.stem == "te0")
            score = 1 - int(path.stem[2:]) / 8
            return findling.Detections(boxes, [score] * len(boxes), ["roof"] * len(boxes))

    result = findling.pascal(devkit, "roof", tmp_path, model=Oracle("oracle", None))
    name, score, *box = result.results.read_text().splitlines()[1].split()
    assert (name, score) == ("te1", "0.875")
    assert (
        f"<xmin>{float(box[0]):g}</xmin><ymin>{float(box[1]):g}</ymin><xmax>{float(box[2]):g}<"
        in ((devkit / "VOC2007/Annotations/te1.xml").read_text())
    )
    assert result.ap == pytest.approx(7 / 11 * 2 / 3)  # Precision 2/3, up to a recall of 2/3.


def test_the_command_tests_a_given_model_and_keeps_old_results(devkit, trained, tmp_path, capsys):
    model = trained.results.with_name("roof.findling")
    line = f"pascal {devkit} roof --model {model} -o {tmp_path}".split()
    app(line, result_action="return_value")
    assert f"AP of roof: {trained.ap:.4f}" in capsys.readouterr().out
    assert (tmp_path / trained.results.name).read_text() == trained.results.read_text()
    with pytest.raises(FindlingError, match="--overwrite"):
        app(line, result_action="return_value")


def test_a_trained_model_is_not_replaced_by_the_run_for_another_split(devkit, trained):
    with pytest.raises(FindlingError, match=r"roof\.findling exists. Test it with --model"):
        findling.pascal(devkit, "roof", trained.results.parent, split="val")


def test_a_cascade_that_the_benchmark_cannot_use_is_reported(devkit, tmp_path, caplog):
    model = findling.load(Path(__file__).parents[1] / "stored/dpm-2.findling", cascade=True)
    cascade = replace(model.detector.cascade, lowest=0.0)
    detector = replace(model.detector, peaks_only=False, cascade=cascade)
    findling.pascal(devkit, "roof", tmp_path, model=replace(model, detector=detector))
    assert "too low for the cascade" in caplog.text


def test_an_unlabelled_test_split_gives_results_alone(devkit, trained, tmp_path):
    shutil.copytree(
        devkit / "VOC2007", tmp_path / "VOC2012", ignore=shutil.ignore_patterns("*.xml")
    )
    result = findling.pascal(tmp_path, "roof", tmp_path / "out", model=trained.model)
    assert result.ap is None
    assert result.results.read_text() == trained.results.read_text()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("rof", {}, "Did you mean 'roof'"),
        ("left", {}, "finds roof, and not left"),
        ("roof", {"year": 2010}, "one of: 2007"),
        ("roof", {"split": "train"}, "Unknown split"),
        ("roof", {"parts": 2}, "parts is for training"),
    ],
)
def test_mistakes_are_named(devkit, trained, tmp_path, name, options, message):
    with pytest.raises(FindlingError, match=message):
        findling.pascal(devkit, name, tmp_path, model=trained.model, **options)


def test_another_folder_is_no_devkit(tmp_path):
    with pytest.raises(FindlingError, match="is no VOCdevkit"):
        findling.pascal(tmp_path, "roof", tmp_path)
