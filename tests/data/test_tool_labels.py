"""The files of LabelMe, CVAT, Label Studio and imglab."""

import base64
import json

import pytest
from label_files import (
    BOX,
    CVAT_BOX,
    cvat_file,
    labelme_file,
    objects_of,
    pictures,
    splits_of,
    studio_file,
    studio_region,
    write,
)

from findling import FindlingError, read_dataset


@pytest.fixture(autouse=True)
def folder(tmp_path):
    pictures(tmp_path, "a.png")
    return tmp_path


@pytest.mark.parametrize(
    "shapes",
    [
        [{"points": [[50, 20], [10, 60]]}],
        [{"points": [[10, 20], [50, 20], [50, 60], [10, 60]]}],
        [{"shape_type": "circle", "points": [[30, 40], [42, 56]]}],
        [{"shape_type": "oriented_rectangle", "points": [[30, 20], [50, 40], [30, 60], [10, 40]]}],
        [{"shape_type": None, "points": [[10, 20], [50, 30], [20, 60]]}],
        [
            {"shape_type": "polygon", "group_id": 0, "points": [[10, 20], [20, 20], [20, 30]]},
            {"shape_type": "polygon", "group_id": 0, "points": [[40, 50], [50, 50], [50, 60]]},
        ],
    ],
)
def test_labelme_shapes(folder, shapes):
    assert objects_of(read_dataset(labelme_file(folder / "a.json", *shapes))) == [("cat", BOX)]


def test_two_rectangles_of_a_group_stay_two(folder):
    labelme_file(folder / "a.json", {"group_id": 1}, {"group_id": 1, "points": [[0, 0], [9, 9]]})
    assert len(objects_of(read_dataset(folder))) == 2


@pytest.mark.parametrize("kind", ["point", "line"])
def test_labelme_shapes_without_area_are_refused_by_name(folder, kind):
    labelme_file(folder / "a.json", {}, {"label": "nose", "shape_type": kind})
    with pytest.raises(FindlingError, match=f"a.json, shape 2: 'nose' is a {kind}"):
        read_dataset(folder)


def test_labelme_with_an_embedded_picture_and_a_windows_path(folder):
    labels = labelme_file(folder / "json/a.json", imagePath="..\\a.png", imageData="A" * 99_999)
    write(labels, json.dumps(json.loads(labels.read_text()), sort_keys=True))
    assert [sample.path for sample in read_dataset(labels.parent)] == [folder / "a.png"]


def test_labelmes_embedded_picture_stands_in_for_a_missing_one(folder, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / ".cache"))
    content = (folder / "a.png").read_bytes()
    embedded = base64.b64encode(content).decode()
    labels = labelme_file(folder / "sent/b.json", imagePath="../../c.png", imageData=embedded)
    (sample,) = read_dataset(labels)
    assert sample.path.is_relative_to(folder / ".cache")
    assert sample.path.read_bytes() == content
    assert (folder / ".cache/findling/pictures").stat().st_mode & 0o077 == 0
    labelme_file(labels, {"label": "dog"}, imagePath="../../c.png", imageData=embedded)
    assert [edited.path for edited in read_dataset(labels)] == [sample.path]
    monkeypatch.setenv("XDG_CACHE_HOME", str(labels))
    with pytest.raises(FindlingError, match="Set XDG_CACHE_HOME"):
        read_dataset(labels)


@pytest.mark.parametrize(
    "shape",
    [
        '<box label="cat" xtl="10" ytl="20" xbr="50" ybr="60" rotation="90.0"/><tag label="x"/>',
        '<polygon label="cat" points="10.0,20.0;50.0,30.0;20.0,60.0"/>',
        '<ellipse label="cat" cx="30" cy="40" rx="20" ry="20" rotation="30"/>',
        '<mask label="cat" rle="0, 1600" left="10" top="20" width="40" height="40"/>',
    ],
)
def test_cvat_shapes(folder, caplog, shape):
    assert objects_of(read_dataset(cvat_file(folder / "l.xml", shape))) == [("cat", BOX)]
    assert not caplog.text


def test_cvat_points_are_counted_and_its_subsets_are_splits(folder, caplog):
    shapes = f'<box label="cat" {CVAT_BOX}/><points label="nose" points="1,1"/>'
    data = read_dataset(cvat_file(folder / "l.xml", shapes, 'name="a.png" subset="Test"'))
    assert splits_of(data) == [("a", "test")]
    assert "points of nose" in caplog.text


def cvat_video(path):
    boxes = (f'<box frame="{n}" outside="{int(n == 3)}" {CVAT_BOX}/>' for n in (1, 2, 3))
    return write(path, f'<annotations><track label="cat">{"".join(boxes)}</track></annotations>')


@pytest.mark.parametrize(
    ("pattern", "first"), [("frame_{:06d}.PNG", 0), ("{:04d}.png", 1), ("IMG_{}.png", 4032)]
)
def test_cvat_tracks_label_the_files_of_their_frames(folder, pattern, first):
    frames = pictures(folder / "images", *(pattern.format(first + n) for n in range(4)))
    data = read_dataset(cvat_video(folder / "annotations.xml"))
    assert [sample.path for sample in data] == frames[1:3]
    assert objects_of(data) == [("cat", BOX)] * 2


@pytest.mark.parametrize(
    "value",
    [
        {"x": 50, "rotation": 90},
        {"points": [[10, 25], [50, 30], [20, 75]], "polygonlabels": ["cat"]},
        {"x": 30, "y": 50, "radiusX": 20, "radiusY": 25, "ellipselabels": ["cat"]},
    ],
)
def test_label_studio_shapes(folder, value):
    choice = {"from_name": "mood", "value": {"choices": ["calm"]}}
    labels = studio_file(folder / "l.json", choice, studio_region(**value))
    assert objects_of(read_dataset(labels)) == [("cat", BOX)]


def test_a_label_studio_shape_and_its_class_may_be_two_results(folder):
    shape = studio_region() | {"id": "r1"}
    del shape["value"]["rectanglelabels"]
    named = shape | {"value": shape["value"] | {"labels": ["cat"]}}
    assert objects_of(read_dataset(studio_file(folder / "l.json", shape, named))) == [("cat", BOX)]


@pytest.mark.parametrize(
    "image",
    [
        "/data/upload/3/0f8e2a1c-my%20cat.png",
        "/data/local-files/?d=pets/my%20cat.png",
        "s3://bucket/pets/my%20cat.png?signature=1",
    ],
)
def test_label_studio_addresses(folder, image):
    (picture,) = pictures(folder, "my cat.png")
    assert read_dataset(studio_file(folder / "l.json", image=image)).samples[0].path == picture


def test_label_studio_tasks_that_nobody_finished_are_not_background(folder, caplog):
    pictures(folder, "b.png", "c.png", "d.png")
    done, stale = (
        {"result": [studio_region()], "updated_at": "2"},
        {"result": [], "updated_at": "1"},
    )
    tasks = [
        {"data": {"image": "a.png"}, "annotations": [done, stale]},
        {"data": {"image": "b.png"}, "annotations": [{"result": []}]},
        {"data": {"image": "c.png"}, "annotations": [{"result": [], "was_cancelled": True}]},
        {"data": {"image": "d.png"}, "annotations": [], "predictions": [done]},
    ]
    data = read_dataset(write(folder / "l.json", json.dumps(tasks)))
    assert [(s.path.name, len(s.boxes)) for s in data] == [("a.png", 1), ("b.png", 0)]
    assert "have no labels: 2" in caplog.text


def test_label_studios_json_min(folder):
    region = studio_region()
    task = {"image": "a.png", "annotation_id": 1, "label": [region.pop("value") | region]}
    assert objects_of(read_dataset(write(folder / "l.json", json.dumps([task])))) == [("cat", BOX)]


def test_imglab_marks_and_names(folder):
    pictures(folder, "é.png")
    text = (
        "<?xml version='1.0' encoding='ISO-8859-1'?><dataset><images><image file='é.png'>"
        "<box top='20' left='10' width='40' height='40' ignore='1'><part name='eye' x='1' y='1'/>"
        "</box></image></images></dataset>"
    )
    data = read_dataset(write(folder / "l.xml", text))
    assert (objects_of(data), data.samples[0].difficult.tolist()) == ([("object", BOX)], [True])


def test_dlibs_faces(real_data):
    data = read_dataset(real_data / "label-formats/dlib-faces")
    counts = {
        split: sum(len(s.boxes) for s in data if s.split == split) for split in ("train", "test")
    }
    assert counts == {"train": 18, "test": 25}


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("/data/upload/3/0a1b2c3d-my_cat_2.png", "my cat (2).png"),
        ("/data/upload/0a1b2c3d-b.png", "b.png"),
        ("s3://bucket/b#1.png", "b#1.png"),
    ],
)
def test_names_that_label_studio_has_changed(folder, address, name):
    expected = pictures(folder, name)
    data = read_dataset(studio_file(folder / "labels.json", image=address))
    assert [sample.path for sample in data] == expected


def test_an_attribute_that_was_never_set_in_cvat(folder):
    shape = f'<box label="cat" {CVAT_BOX}><attribute name="crowd">__undefined__</attribute></box>'
    (sample,) = read_dataset(cvat_file(folder / "labels.xml", shape))
    assert sample.crowd.tolist() == [False]


@pytest.mark.parametrize(("numbers", "meant"), [((1, 2, 3), 2), ((1, 2, 9), 1)])
def test_frame_files_that_start_at_one(tmp_path, caplog, numbers, meant):
    pictures(tmp_path / "images", *(f"{number}.png" for number in numbers))
    track = f'<annotations><track label="cat"><box frame="1" {CVAT_BOX}/></track></annotations>'
    (sample,) = read_dataset(write(tmp_path / "labels.xml", track))
    assert sample.path.name == f"{meant}.png"
    assert ("taken for frame 0" in caplog.text) == (meant == 2)
