import base64
import json
from pathlib import Path
from unittest.mock import Mock
from xml.etree import ElementTree

import numpy as np
import pytest
from commands import files, rows
from label_files import BOX, coco_file, labelme_file, objects_of, one_cat, pictures, voc_file, write
from patches import save_picture
from pycocotools.coco import COCO

from findling import FindlingError, read_dataset
from findling.data.masks.rle import count_runs

OUTPUTS = {
    "coco": "out/labels.json",
    "voc": "out",
    "yolo": "out",
    "labelme": "out",
    "cvat": "out/labels.xml",
    "labelstudio": "out/labels.json",
    "dlib": "out/labels.xml",
    "csv": "out/labels.csv",
}
AWKWARD = '=1+1 <b> & "é", ../x'
TRIANGLE = [10, 20, 50, 20, 10, 60]
PAINTED = np.pad(np.tri(10, dtype=bool), [(60, 10), (80, 10)])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Three splits that share a name, with marks, masks and a picture with nothing in it."""
    monkeypatch.chdir(tmp_path)
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": AWKWARD}]
    runs = {"size": [80, 100], "counts": count_runs(PAINTED.T)}
    marks = {
        "train": [{}, {"bbox": [0, 0, 9, 9], "ignore": 1, "category_id": 2}, {"image_id": 2}],
        "valid": [{"segmentation": [TRIANGLE]}],
        "test": [
            {"segmentation": [TRIANGLE, [40, 50, 50, 50, 50, 60]]},
            {"bbox": [0, 0, 70, 70], "segmentation": [TRIANGLE]},
            {"bbox": [80, 60, 10, 10], "segmentation": runs, "iscrowd": 1},
        ],
    }
    for split, own in marks.items():
        names = ["a.png", "día 2/#b.jpg", "empty.png"] if split == "train" else ["a.png"]
        pictures(Path("in", split), *names)
        coco_file(Path("in", split, "labels.json"), names, own, categories)


def contents(data, *columns):
    return {
        (sample.split, sample.path.name): [getattr(sample, name).tolist() for name in columns]
        for sample in data
    }


@pytest.mark.parametrize("to", OUTPUTS)
@pytest.mark.parametrize("copied", [False, True])
def test_every_format_gives_the_same_labels_back(run, caplog, to, copied):
    run(f"convert in {OUTPUTS[to]} --to {to}" + " --copy-pictures" * copied)
    before, after = read_dataset("in"), read_dataset("out", images=None if copied else "in")
    assert all(s.path.is_relative_to(Path.cwd() / ("out" if copied else "in")) for s in after)
    assert copied or {(s.path, s.split) for s in after} == {(s.path, s.split) for s in before}
    if to == "yolo":
        assert sorted(objects_of(after)) == sorted(o for o in objects_of(before) if o[1][0] != 80)
        assert "box their objects, or write coco): 1" in caplog.text
        assert "Difficult objects written as plain ones: 1" in caplog.text
    else:
        columns = "labels", "difficult", "crowd"
        assert contents(after, *columns) == contents(before, *columns)
        assert sorted(objects_of(after)) == sorted(objects_of(before))
    assert contents(after).keys() == contents(before).keys()


@pytest.mark.parametrize(
    ("to", "lost"),
    [("coco", 0), ("labelme", 0), ("cvat", 0), ("labelstudio", 3), ("yolo", 2), ("voc", 4)],
)
def test_masks_survive_or_are_counted(run, caplog, to, lost):
    def masks(data):
        found = (s.mask(at) for s in data for at in range(len(s.masks)))
        return [mask.tobytes() for mask in found if mask is not None]

    run(f"convert in {OUTPUTS[to]} --to {to}")
    before, after = masks(read_dataset("in")), masks(read_dataset("out", images="in"))
    assert set(after) <= set(before)
    assert len(after) == 4 - lost - (to == "yolo")
    assert (f"cannot hold them: {lost}" in caplog.text) == bool(lost)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_pycocotools_reads_the_boxes_and_masks(run):
    run("convert in out.json --split test")
    coco = COCO("out.json")
    assert coco.anns[1]["bbox"] == [10, 20, 40, 40]
    assert np.array_equal(coco.annToMask(coco.anns[3]), PAINTED)
    assert coco.annToMask(coco.anns[2]).sum() == pytest.approx(coco.anns[2]["area"], rel=0.06)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("to", "method", "places"),
    [
        ("coco", "from_coco", ["images", "labels.json"]),
        ("voc", "from_pascal_voc", ["JPEGImages", "Annotations"]),
        ("yolo", "from_yolo", ["images", "labels", "data.yaml"]),
        ("labelme", "from_labelme", [".", "."]),
    ],
)
def test_supervision_reads_what_is_written(run, to, method, places):
    supervision = pytest.importorskip("supervision")
    one_cat(Path("cat"), "coco")
    run(f"convert cat {OUTPUTS[to]} --to {to} --copy-pictures")
    data = getattr(supervision.DetectionDataset, method)(*(f"out/{at}" for at in places))
    (found,) = data.annotations.values()
    assert (data.classes, found.xyxy.round(3).tolist()) == (["cat"], [BOX])


def test_a_formula_stays_text_in_a_table(run):
    run("convert in out.csv")
    assert f"'{AWKWARD}" in [row[3] for row in rows(Path("out.csv").read_text())]


@pytest.mark.parametrize("to", ["voc", "yolo", "labelme"])
def test_a_name_cannot_lead_out_of_the_output_folder(run, to):
    pictures(Path("far"), "a.png", "deep/down/b.png")
    coco_file(Path("far/deep/down/labels.json"), ["../../a.png", "b.png"])
    before = files(".")
    run(f"convert far/deep/down/labels.json out/inner --to {to} --copy-pictures")
    assert [name for name in files(".") if not name.startswith("out/inner/")] == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("in/test/labels.json in/test/labels.json --overwrite", "is an input"),
        ("in in/test/labels.json --overwrite", "is an input"),
        ("voc voc --to voc --overwrite", "is an input"),
        ("in old.json", "Add --overwrite"),
        ("in out.xml", "add --to"),
        ("in out.json --to dlib", "Change one"),
        ("in out.xml --to voc", "Name a folder"),
    ],
)
def test_nothing_is_lost(run, line, cause):
    write(Path("old.json"), "old")
    pictures(Path("voc/JPEGImages"), "a.png")
    voc_file(Path("voc/Annotations/a.xml"))
    before = {name: Path(name).read_bytes() for name in files(".")}
    with pytest.raises(FindlingError, match=cause):
        run(f"convert {line}")
    assert {name: Path(name).read_bytes() for name in files(".")} == before


def test_older_labels_in_the_output_folder_are_not_mixed_in(run):
    write(Path("out/labels/train/old.txt"), "")
    with pytest.raises(FindlingError, match=r"other label files.*old\.txt"):
        run("convert in out --to yolo --overwrite")
    assert len(files("out")) == 1


def test_labels_may_be_added_beside_their_own_pictures(run):
    pictures(Path("own"), "a.png", "b.png")
    write(Path("own/b.json"), '{"shapes": [], "imagePath": "b.png"}')
    run(f"convert {coco_file(Path('own/labels.json'))} own --to labelme")
    assert Path("own/a.json").is_file()


def clip_labels(crowds):
    pictures(Path("clip"), "a.png", "b.png")
    marks = [{}, {"image_id": 2}, *({"image_id": key, "iscrowd": 1} for key in crowds)]
    path = coco_file(Path("clip/labels.json"), ["a.png", "b.png"], marks)
    write(path, path.read_text().replace('"file_name"', '"model_labelled": "tracker", "file_name"'))


def test_frames_with_look_alikes_stay_out_of_yolo(run):
    clip_labels(crowds=[2])
    run("convert clip out --to yolo")
    assert [sample.path.name for sample in read_dataset("out")] == ["a.png"]
    assert not Path("out/images/b.png").exists()


def test_a_clip_with_look_alikes_throughout_is_not_written_as_yolo(run):
    clip_labels(crowds=[1, 2])
    with pytest.raises(FindlingError, match="Every frame has look-alikes"):
        run("convert clip out --to yolo")


@pytest.fixture
def found(run):
    save_picture(Path("new/sub/a b.png"), (BOX, (255, 0, 0)))
    return lambda to: run(f"detect model new -o {OUTPUTS[to]} --to {to}")


@pytest.mark.parametrize("to", OUTPUTS)
def test_what_was_found_reads_back_as_labels(found, to):
    found(to)
    assert objects_of(read_dataset("out", images="new")) == [("red", BOX)]


def test_found_objects_have_what_labelme_needs(found):
    found("labelme")
    document = json.loads(Path("out/sub/a b.json").read_text())
    assert Path("out/sub", document["imagePath"]).samefile("new/sub/a b.png")
    assert [document[f"image{key}"] for key in ("Data", "Width", "Height")] == [None, 100, 80]
    (shape,) = document["shapes"]
    assert (shape["shape_type"], shape["points"]) == ("rectangle", [BOX[:2], BOX[2:]])


def test_found_objects_have_what_cvat_needs(found):
    found("cvat")
    (image,) = ElementTree.parse("out/labels.xml").findall("image")
    assert (image.get("id"), image.get("name")) == ("0", "sub/a b.png")
    assert image[0].attrib.keys() >= {"label", "occluded", "xtl", "ytl", "xbr", "ybr"}


def test_found_objects_are_predictions_for_label_studio(found):
    found("labelstudio")
    (task,) = json.loads(Path("out/labels.json").read_text())
    assert task["data"]["image"] == "/data/local-files/?d=new/sub/a%20b.png"
    (region,) = task["predictions"][0]["result"]
    assert (region["from_name"], region["to_name"], region["score"]) == ("label", "image", 1)
    assert [region["value"][key] for key in ("x", "y", "width", "height")] == [10, 25, 40, 50]


def test_pictures_that_exist_only_in_the_cache_are_copied(run, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path(".cache").absolute()))
    for name in "xy":
        content = save_picture(Path(f"{name}.png")).read_bytes() + name.encode()
        labelme_file(Path(f"sent/{name}.json"), imageData=base64.b64encode(content).decode())
    run("convert sent out/labels.csv")
    copies = [Path("out/images", name).absolute() for name in ("x.png", "y.png")]
    assert [sample.path for sample in read_dataset("out/labels.csv")] == copies


def test_a_user_with_no_home_can_convert(run, monkeypatch):
    monkeypatch.setattr(
        "findling.data.reading.extracted_images.user_cache_path", Mock(side_effect=RuntimeError)
    )
    one_cat(Path("cats"), "voc")
    run("convert cats labels.csv")
    assert len(read_dataset("labels.csv")) == 1


def test_converting_into_the_input_folder_warns_of_rivals(run, caplog):
    one_cat(Path("mixed"), "voc")
    run("convert mixed mixed --to labelme")
    assert "mixed now holds two sets of labels" in caplog.text


@pytest.mark.parametrize("source", ["voc", "csv"])
def test_a_table_written_among_the_labels_is_no_rival(run, caplog, source):
    one_cat(Path("mixed"), source)
    run("convert mixed mixed/table.csv")
    run("convert mixed mixed/table.csv --overwrite")
    assert "two sets" not in caplog.text
    with pytest.raises(FindlingError, match="is an input"):
        run("convert mixed/table.csv mixed/table.csv --overwrite")


def test_coco_to_coco_keeps_the_ids_or_says_why_not(run, caplog):
    categories = [{"id": 7, "name": "cat"}, {"id": 0, "name": "dog"}]
    labels = coco_file(one_cat(Path("cat"), "coco"), ["a.png"], [{"category_id": 7}], categories)
    write(labels, labels.read_text().replace('id": 1', 'id": 42'))
    run("convert cat kept.json")
    kept = json.loads(Path("kept.json").read_text())
    assert (kept["categories"], kept["images"][0]["id"]) == (categories, 42)
    assert [kept["annotations"][0][key] for key in ("image_id", "category_id")] == [42, 7]
    assert "renumbered" not in caplog.text
    run("convert in merged.json")
    assert "pictures were renumbered" in caplog.text


@pytest.mark.parametrize("to", [to for to in OUTPUTS if to != "yolo"])
def test_a_picture_where_nothing_was_found_is_not_background(found, caplog, to):
    pictures(Path("new"), "sub/missed.png")
    found(to)
    assert [sample.path.name for sample in read_dataset("out", images="new")] == ["a b.png"]
    assert "missed" in caplog.text


def test_cvats_ids_follow_the_lexicographic_order(run):
    names = ["B.png", "a2.png", "a10.png"]
    pictures(Path("three"), *names)
    coco_file(Path("three/labels.json"), names)
    run("convert three out.xml --to cvat")
    ids = {
        image.get("name"): image.get("id") for image in ElementTree.parse("out.xml").iter("image")
    }
    assert ids == {"B.png": "0", "a10.png": "1", "a2.png": "2"}


def test_voc_has_what_detectron2_reads(run):
    run("convert in out --to voc --split test")
    objects = ElementTree.parse("out/Annotations/a.xml").findall("object")
    fields = [[one.findtext(tag) for tag in ("pose", "truncated", "difficult")] for one in objects]
    assert fields == [["Unspecified", *flags] for flags in ("00", "10", "01")]
