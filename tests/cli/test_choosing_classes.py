"""`--classes` and `--rename`, in labels, in detections and in every command."""

import json
import pickle

import numpy as np
import pytest
from commands import records
from label_files import BOX, objects_of, pictures, write
from patches import patch_model, save_picture
from scripted import Scripted, install, patch_set

import findling
from findling import FindlingError, load
from findling.core.classes import ClassSelection

KNOWN = "cat", "dog", "fox, red"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("classes", "rename", "expected"),
    [
        ("dog, cat", None, {"cat": "cat", "dog": "dog"}),
        (["fox, red"], None, {"fox, red": "fox, red"}),
        ("cat,dog", "*=pet", {"cat": "pet", "dog": "pet"}),
        ("pet", ["cat,dog=pet"], {"cat": "pet", "dog": "pet"}),
        (None, {"*": "other", "cat": "dog"}, {"cat": "dog", "dog": "other", "fox, red": "other"}),
    ],
)
def test_the_new_names(classes, rename, expected):
    assert ClassSelection.of(classes, rename).new_names(KNOWN) == expected


@pytest.mark.parametrize(
    ("classes", "rename", "sign"),
    [
        ("cats", None, "Did you mean 'cat'"),
        (None, "cow=cat", "Unknown class 'cow'"),
        (None, "cat", "OLD=NEW"),
        (None, ["cat=a", "cat=b"], "both a and b"),
        ([1], None, "class names as text"),
    ],
)
def test_mistakes(classes, rename, sign):
    with pytest.raises(FindlingError, match=sign):
        ClassSelection.of(classes, rename).new_names(KNOWN)


def test_masks_follow_their_boxes_and_a_region_to_ignore_is_kept_once(tmp_path):
    pictures(tmp_path, "a.png", "b.png")
    rows = (
        "fox 0.1 0.1 0.1 0.1",
        "cat .1 .25 .5 .25 .5 .75",
        "dog .8 .8 .1 .1",
        "ignore .8 .2 .1 .1",
    )
    write(tmp_path / "a.txt", "\n".join(rows))
    write(tmp_path / "b.txt", rows[0])
    first, second = data = findling.read_dataset(".", classes="cat,dog", rename={"*": "pet"})
    assert (data.classes, objects_of(data)[0], len(second.boxes)) == (("pet",), ("pet", BOX), 0)
    assert first.crowd.tolist() == [False, False, True]
    assert [mask is not None for mask in first.masks] == [True, False, False]


def test_detect_counts_an_object_of_two_merged_classes_once(run, tmp_path):
    save_picture(tmp_path / "a.png", (BOX, (255, 200, 0)), ([60, 5, 80, 15], (0, 220, 0)))

    def found(options):
        return [
            (row["label"], float(row["x1"])) for row in records(run(f"detect m a.png {options}"))
        ]

    assert found("--classes green") == [("green", 60), ("green", 10)]
    assert found("--rename *=patch") == [("patch", 10), ("patch", 60)]


def test_a_models_selection_is_stored_and_narrows_its_heat(tmp_path, monkeypatch):
    install(monkeypatch, patches=Scripted())
    model = patch_model().select_classes(rename={"green": "leaf"}).select_classes("leaf")
    model.save("model")
    for copy in (load("model"), pickle.loads(pickle.dumps(model))):
        assert copy.class_names == {"green": "leaf"}
    model.detector.heat = lambda pixels: np.array([[[0.25]], [[0.5]]])
    assert model.heat(np.zeros((8, 8), np.uint8)).tolist() == [[[0.5]]]
    with pytest.raises(FindlingError, match="Give the original"):
        findling.export(model, "model.onnx")


def test_the_commands_that_read_labels(run, tmp_path, monkeypatch):
    install(monkeypatch, patches=Scripted())
    labels = patch_set(tmp_path / "set", 12)
    run(f"convert {labels} set/leaves.csv --rename green=leaf --classes leaf")
    assert [*json.loads(run(f"check {labels} --json --classes red"))["classes"]] == ["red"]
    for data, options, name in [
        (labels, "*=patch", "patch"),
        ("set/leaves.csv", "green=leaf", "leaf"),
    ]:
        result = json.loads(run(f"evaluate m {data} --json --rename {options}"))
        assert ([*result["per_class"]], result["recall"] > 0.5) == ([name], True)
    for command in ("train", "compare"):
        run(f"{command} {labels} --method patches --classes red --rename red=rust -o {command}")
        assert [*load(command).classes] == ["rust"]
    with pytest.raises(FindlingError, match="Unknown class 'green'"):
        findling.calibrate(patch_model("red"), labels, classes="green")


@pytest.mark.parametrize("source", ["--model m", "--detections found.csv"])
def test_track(run, tmp_path, source):
    for frame in range(8):
        save_picture(tmp_path / f"clip/{frame}.png", (BOX, "red"), ([60, 5, 80, 25], "lime"))
    run("detect m clip -o found.csv")
    rows = records(run(f"track clip --fps 10 {source} --classes green --rename green=leaf"))
    assert {row["label"] for row in rows} == {"leaf"}
