"""No command replaces a file unasked, unless it is Findling's own and of the same kind."""

import shutil
from pathlib import Path

import pytest
import scripted
from commands import files, records
from label_files import BOX, write
from patches import PatchDetector, save_picture

import findling
from findling import FindlingError
from findling.workflow import demo

PERSON = findling.load("person")
TRAIN = "train data --method quick"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scripted.install(monkeypatch, quick=scripted.Scripted())
    scripted.patch_set(Path("data"), 6)
    for name in "ab":
        save_picture(Path(f"in/{name}.png"), (BOX, (200, 0, 0)), ((60, 5, 90, 15), (140, 0, 0)))


def meanwhile(monkeypatch, act):
    """Do something whenever a picture is searched."""

    def detect(self, picture, threshold, detect=PatchDetector.detect):
        act()
        return detect(self, picture, threshold)

    monkeypatch.setattr(PatchDetector, "detect", detect)


@pytest.mark.parametrize(
    ("line", "output"),
    [
        ("detect model in/a.png --draw x.jpg", "x.jpg"),
        ("detect model in --draw other", "other/a.png"),
        ("detect model in --crops other", "other/a.png-001-red.png"),
        ("show in/a.png -o x.png", "x.png"),
        ("check data -o x.png", "x.png"),
        (f"{TRAIN} -o x.findling", "x.findling"),
        ("compare data -o x.findling", "x.findling"),
        ("evaluate model data --report x.html", "x.html"),
        ("demo -o other", "other/found.png"),
    ],
)
def test_only_our_own_output_is_replaced_unasked(run, monkeypatch, line, output):
    monkeypatch.setattr(demo, "train", lambda *_, **__: PERSON)
    write(path := Path(output), "the user's own")
    with pytest.raises(FindlingError, match=f"{output} exists and is not"):
        run(line)
    assert path.read_text() == "the user's own"
    run(f"{line} --overwrite")
    first = path.stat().st_ino
    run(line)
    assert path.stat().st_ino != first


@pytest.mark.parametrize("name", ["x.xml", "x.mat", "x.onnx"])
def test_an_export_replaces_only_an_export(monkeypatch, tmp_path, name):
    monkeypatch.undo()
    darknet = Path(__file__).parents[1] / "stored/darknet-2.findling"
    model, path = darknet if name == "x.onnx" else PERSON, tmp_path / name
    write(path, "<opencv_storage>another program's model</opencv_storage>")
    with pytest.raises(FindlingError, match="is not a model that Findling wrote"):
        findling.export(model, path)
    findling.export(model, path, overwrite=True)
    first = path.read_bytes()
    findling.export(model, path, threshold=0.9)
    assert path.read_bytes() != first


@pytest.mark.parametrize("output", ["data/labels.json", "data/0.png"])
def test_overwrite_does_not_reach_the_training_data(run, output):
    with pytest.raises(FindlingError, match="is an input"):
        run(f"{TRAIN} -o {output} --overwrite")


def test_results_that_appear_during_a_run_stay_even_after_resume(run, monkeypatch):
    meanwhile(monkeypatch, lambda: write(Path("out.csv"), "another run's"))
    with pytest.raises(FindlingError, match=r"Something else wrote out\.csv"):
        run("detect model in -o out.csv")
    assert len(records(Path("out.conflict.csv").read_text())) == 4
    with pytest.raises(FindlingError, match="Add --overwrite"):
        run("detect model in -o out.csv --resume")
    assert Path("out.csv").read_text() == "another run's"


@pytest.mark.parametrize(("form", "suffix"), [("labelme", "json"), ("voc", "xml")])
def test_prelabelling_leaves_labelled_pictures_alone(run, form, suffix):
    write(corrected := Path(f"in/a.{suffix}"), "corrected")
    run(line := f"detect model in -o in --to {form}")
    assert "red" in Path(f"in/b.{suffix}").read_text()
    with pytest.raises(FindlingError, match="Every picture has labels") as refusal:
        run(line)
    assert "--overwrite" not in str(refusal.value)
    assert corrected.read_text() == "corrected"
    run(f"{line} --overwrite")
    assert "red" in corrected.read_text()


def test_labels_made_while_prelabelling_stay(run, monkeypatch):
    meanwhile(monkeypatch, lambda: write(Path("in/a.json"), "by hand"))
    with pytest.raises(FindlingError, match="labelled 1 of the pictures"):
        run("detect model in -o in --to labelme")
    run("detect model in -o in --to labelme --resume")
    assert files("in") == ["a.json", "a.png", "b.json", "b.png"]
    assert Path("in/a.json").read_text() == "by hand"


@pytest.mark.parametrize(
    ("names", "text"),
    [
        ("set/labels/train/classes.txt", "cat\ngreen\nred"),
        ("set/data.yaml", "names: [cat, green, red]"),
    ],
)
def test_yolo_prelabels_take_the_class_numbers_of_the_folder(run, names, text):
    line = "detect model in -o set/labels/train --to yolo"
    write(Path("set/labels/train/a.txt"), "0 0.5 0.5 0.1 0.1\n")
    with pytest.raises(FindlingError, match="what the class numbers"):
        run(line)
    write(Path(names), text)
    with pytest.raises(FindlingError, match="does not list the model's class 'dog'"):
        run(line, ["dog"])
    run(line)
    assert Path("set/labels/train/b.txt").read_text().startswith("2 ")
    assert Path("set/labels/train/classes.txt").read_text().split() == ["cat", "green", "red"]


def test_old_crops_of_a_source_do_not_stay_among_the_new(run):
    run("detect model in --crops crops")
    shutil.copy("crops/a.png-002-red.png", "crops/a.png-002-debris.png")
    run("detect model in/a.png --crops crops --threshold 0.7")
    assert files("crops") == [
        "a.png-001-red.png",
        "a.png-002-debris.png",
        "b.png-001-red.png",
        "b.png-002-red.png",
    ]


def test_drawings_and_crops_among_the_sources_are_not_counted(run):
    save_picture(Path("in/more/c.png"), (BOX, "red"))
    printed = run("detect model in --draw in/more --crops in/crops")
    assert {row["source"] for row in records(printed)} == {"in/a.png", "in/b.png", "in/more/c.png"}
    assert run("detect model in") == printed
    for _ in range(2):
        assert len(records(run("detect model in/crops --draw in/crops/drawn"))) == 5
