from pathlib import Path

import numpy as np
import pytest
import yaml
from label_files import BOX, YOLO_ROW, coco_file, objects_of, pictures, splits_of, write
from patches import save_picture
from PIL import Image

from findling import FindlingError, read_dataset
from findling.data.formats import yolo
from findling.data.formats.yolo_geometry import long_row_meaning
from findling.data.reading.diagnostics import Diagnostics
from findling.data.reading.records import Annotation
from findling.data.writing.records import ImageAnnotations
from findling.media.sources import Source


def side_by_side(folder, rows, names="cat\ndog\n"):
    pictures(folder, "a.png")
    write(folder / "a.txt", rows)
    write(folder / "classes.txt", names)
    return folder


def labels_of(folder, keys, names):
    data = read_dataset(side_by_side(folder, "".join(f"{k} {YOLO_ROW}\n" for k in keys), names))
    return [label for label, _ in objects_of(data)]


@pytest.mark.parametrize(
    "rows",
    [
        f"1 {YOLO_ROW}",
        f"\ufeff\r\n# checked\r\n 1  {YOLO_ROW} \r\n\r\n",
        "1\t0.3\t0.5\t0.4\t0.5",
        "1,0.3,0.5,0.4,0.5",
        "1, 0.3, 0.5, 0.4, 0.5",
        "1 0,3 0,5 0,4 0,5",
        "1;0,3;0,5;0,4;0,5",
        "1.0 3e-1 .5 0.4 0.5",
        f"1 {YOLO_ROW} 0.93",
        f"dog {YOLO_ROW}",
        f"class x y w h\n1 {YOLO_ROW}",
        "Width,Height,X_center,Y_center,Class\n0.4,0.5,0.3,0.5,1",
        "1 0.1 0.25 0.5 0.3 0.2 0.75",
    ],
)
def test_spellings_of_a_row(tmp_path, rows):
    assert objects_of(read_dataset(side_by_side(tmp_path, rows))) == [("dog", BOX)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 30 40 40 40", "40 is not a fraction"),
        ("0 0.3 0.5 0.4", "4 values"),
        (f"0.5 {YOLO_ROW}", "the class is 0.5"),
        ("0 0.3 0.5 0.4 nan", "'nan' is not a number"),
    ],
)
def test_a_bad_row_is_named(tmp_path, row, cause):
    with pytest.raises(FindlingError, match=f"a.txt, line 3: {cause}"):
        read_dataset(side_by_side(tmp_path, f"0 {YOLO_ROW}\n\n{row}"))


@pytest.mark.parametrize(
    ("keys", "names", "labels", "message"),
    [
        ([0, 1], "\ufeff\r\n cat \r\nbig dog\r\n\r\n", ["cat", "big dog"], ""),
        ([0, 1], "cat\n\ndog", ["cat", "dog"], ""),
        ([0, 2], "cat\n\ndog", ["cat", "dog"], ""),
        ([1, 2], "washer\nnut", ["nut", "2"], "end one short"),
        ([1, 2], "\ncat\ndog", ["cat", "dog"], ""),
        ([0, 5], "cat\ndog", ["cat", "5"], "no name"),
    ],
)
def test_class_numbers_become_names(tmp_path, caplog, keys, names, labels, message):
    assert labels_of(tmp_path, keys, names) == labels
    assert message in caplog.text


def test_blank_lines_that_could_shift_the_names_are_refused(tmp_path):
    with pytest.raises(FindlingError, match="blank lines"):
        labels_of(tmp_path, [0, 2], "cat\n\ndog\n\nelk")


def test_each_folder_keeps_its_own_class_list(tmp_path):
    side_by_side(tmp_path / "monday", f"0 {YOLO_ROW}", "cat\ndog")
    side_by_side(tmp_path / "tuesday", f"0 {YOLO_ROW}", "dog\ncat")
    assert objects_of(read_dataset(tmp_path)) == [("cat", BOX), ("dog", BOX)]


def two_splits(folder, pattern):
    for split, name in (("train", "a"), ("valid", "b")):
        pictures(folder, pattern.format("images", split) + f"/{name}.png")
        write(folder / pattern.format("labels", split) / f"{name}.txt", f"1 {YOLO_ROW}")


@pytest.mark.parametrize(
    ("pattern", "places"),
    [
        ("{0}/{1}", "train: images/train\nval: [images/valid]\ntest:"),
        ("{0}/{1}", "path: /content/pets\ntrain: images/train\nval: images/valid"),
        ("{1}/{0}", "train: ../train/images\nval: ../valid/images\ntest: ../test/images"),
        ("{1}/{0}", "train: C:\\pets\\train\\images\nval: /home/me/valid/images/"),
        ("{1}/{0}", "nc: 2"),
        ("data/{1}/{0}", "path: /Users/me/data\ntrain: train/images\nval: valid/images"),
        ("a/b/{0}/{1}", "path: D:\\a\\b\ntrain: images/train\nval: images/valid"),
        ("{0}/{1}", "train: Images/Train\nval: IMAGES/valid\nroot: .\nroboflow: {a: b}"),
        ("{1}_{0}", "train: train_images\nval: valid_images"),
        ("{1}", "train: train\nval: valid"),
    ],
)
@pytest.mark.parametrize("names", ["[cat, no]", "\n  1: no\n  0: cat"])
def test_layouts_of_data_yaml(tmp_path, pattern, places, names):
    two_splits(tmp_path, pattern)
    config = write(tmp_path / "data.yaml", f"{places}\nnames: {names}\n")
    for path in (config, tmp_path):
        data = read_dataset(path)
        assert splits_of(data) == [("a", "train"), ("b", "val")]
        assert objects_of(data) == [("no", BOX)] * 2


def test_one_splits_folder_takes_its_names_from_above(tmp_path):
    two_splits(tmp_path, "{1}/{0}")
    write(tmp_path / "data.yaml", "train: train/images\nnames: [cat, dog]")
    for path in ("valid", "valid/labels"):
        assert objects_of(read_dataset(tmp_path / path)) == [("dog", BOX)]


def test_an_empty_file_is_background_and_no_file_is_left_out(tmp_path, caplog):
    two_splits(tmp_path, "{0}/{1}")
    pictures(tmp_path / "images/train", "empty.png", "unlabelled.png")
    write(tmp_path / "labels/train/empty.txt", "")
    for _ in ("without a configuration", "with one"):
        caplog.clear()
        assert [name for name, _ in splits_of(read_dataset(tmp_path))] == ["a", "b", "empty"]
        assert "have no labels: 1" in caplog.text
        write(tmp_path / "data.yaml", "train: images/train\nval: images/valid\nnames: [a, b]")


def test_darknets_lists_of_pictures(tmp_path):
    for split, name in (("train", "a"), ("test", "b c")):
        pictures(tmp_path / "obj", f"{name}.png")
        write(tmp_path / f"obj/{name}.txt", f"0 {YOLO_ROW}")
        write(tmp_path / f"{split}.txt", f"data/obj/{name}.png\n")
    write(tmp_path / "obj.names", "cat")
    for _ in ("without a configuration", "with one"):
        data = read_dataset(tmp_path)
        assert (splits_of(data), data.classes) == ([("a", "train"), ("b c", "test")], ("cat",))
        write(tmp_path / "data.yml", "train: train.txt\ntest: test.txt\nnames: obj.names")


def test_keypoints_are_not_taken_for_a_polygon(tmp_path):
    side_by_side(tmp_path, f"0 {YOLO_ROW} 0.9 0.9")
    write(tmp_path / "data.yaml", "train: .\nkpt_shape: [1, 2]\nnames: [cat]")
    assert objects_of(read_dataset(tmp_path)) == [("cat", BOX)]


def test_a_blank_name_in_the_configuration_shifts_no_other(tmp_path):
    side_by_side(tmp_path, f"1 {YOLO_ROW}\n2 {YOLO_ROW}")
    write(tmp_path / "data.yaml", "train: .\rnames:\r  0: cat\r  1:\r  2: elk\r")
    assert objects_of(read_dataset(tmp_path)) == [("1", BOX), ("elk", BOX)]


def test_labels_that_the_configuration_misses_are_found_with_their_pictures(tmp_path):
    pictures(tmp_path / "images", "my a.png")
    write(tmp_path / "labels/3fa85f6a__photos%2Fmy%20a.txt", f"0 {YOLO_ROW}")
    write(tmp_path / "data.yaml", "train: images\nnames: [cat]")
    with pytest.raises(FindlingError, match="has a label file of its name"):
        read_dataset(tmp_path)
    assert objects_of(read_dataset(tmp_path, images=tmp_path / "images")) == [("cat", BOX)]


def test_yaml_tags_do_nothing(tmp_path):
    side_by_side(tmp_path, f"0 {YOLO_ROW}")
    write(tmp_path / "data.yaml", "names: !!python/object/apply:str.upper [cat]")
    assert read_dataset(tmp_path).classes == ("cat",)


def test_keypoints_are_known_when_only_the_labels_folder_is_named(tmp_path):
    side_by_side(tmp_path / "train", f"0 {YOLO_ROW} 0.9 0.9")
    (tmp_path / "train/classes.txt").rename(tmp_path / "classes.txt")
    write(tmp_path / "data.yaml", "train: train\nkpt_shape: [1, 2]\nnames: [cat, dog]")
    assert objects_of(read_dataset(tmp_path / "train")) == [("cat", BOX)]


def test_lists_tell_namesakes_apart_by_their_folders(tmp_path):
    for day, split in (("monday", "train"), ("tuesday", "val"), ("friday", None)):
        side_by_side(tmp_path / day, f"0 {YOLO_ROW}")
        if split:
            write(tmp_path / f"{split}.txt", f"C:\\data\\{day}\\a.png")
    found = [(sample.path.parent.name, sample.split) for sample in read_dataset(tmp_path)]
    assert found == [("monday", "train"), ("tuesday", "val")]


@pytest.mark.parametrize(
    "keypoints",
    [
        "0.15 0.3 0.45 0.3 0.45 0.7 0.15 0.7",
        "0.15 0.3 0 0",
        "0.15 0.3 2 0 0 0",
        "0.15 0.3 1 0.45 0.7 1",
        "0.15 0.3 2.000000",
        "0.15 0.3 0.93 0.45 0.7 0.81",
        "0.15 0.3 0.93",
        "0.15 0.3 0.93 0.45 0.7 0.81 0.3 0.4 0.6 0.88",
    ],
)
@pytest.mark.parametrize("config", ["", "train: .\nnames: [cat, dog]"])
def test_keypoints_are_known_by_their_numbers(tmp_path, caplog, keypoints, config):
    side_by_side(tmp_path, f"0 {YOLO_ROW} {keypoints}")
    write(tmp_path / "data.yaml", config)
    assert objects_of(read_dataset(tmp_path)) == [("cat", BOX)]
    assert "read as a box and its keypoints" in caplog.text


@pytest.mark.parametrize(("task", "box"), [("pose", BOX), ("segment", [20, 24, 40, 40])])
def test_the_configuration_settles_a_doubtful_row(tmp_path, caplog, task, box):
    side_by_side(tmp_path, f"0 {YOLO_ROW} 0.2 0.3")
    read_dataset(tmp_path)
    assert "task: pose" in caplog.text
    caplog.clear()
    write(tmp_path / "data.yaml", f"task: {task}\nnames: [cat, dog]")
    assert (objects_of(read_dataset(tmp_path)), caplog.text) == ([("cat", box)], "")


@pytest.mark.parametrize("points", [3, 4, 5, 8, 17])
@pytest.mark.parametrize("count", [5, 50])
def test_random_polygons_and_keypoints_are_told_apart(points, count):
    dice = np.random.default_rng(points)
    for _ in range(20):
        sizes = dice.uniform(0.05, 0.3, (count, 1, 2))
        centres = dice.uniform(sizes / 2, 1 - sizes / 2)
        angles = np.sort(dice.uniform(0, 2 * np.pi, (count, points)))
        angles += dice.uniform(0, 2 * np.pi, (count, 1))
        ring = centres + np.stack([np.cos(angles), np.sin(angles)], axis=2) * sizes / 2
        assert long_row_meaning(ring.reshape(count, -1)) != "keypoints"
        inside = centres + dice.uniform(-0.5, 0.5, (count, points - 2, 2)) * sizes
        pose = np.concatenate([centres, sizes, inside], axis=1)
        assert long_row_meaning(pose.reshape(count, -1)) == "keypoints"


def test_a_rotated_rectangle_is_no_box_with_keypoints(tmp_path, caplog):
    side_by_side(tmp_path, "0 0.3 0.25 0.5 0.5 0.3 0.75 0.1 0.5")
    assert (objects_of(read_dataset(tmp_path)), caplog.text) == ([("cat", BOX)], "")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (f"0 {YOLO_ROW} -0.4", "an angle"),
        (f"0 {YOLO_ROW} 35", "an angle"),
        (f"0 7 {YOLO_ROW}", "a track's number"),
        (f"0 {YOLO_ROW} 0.87 1", "a track's number"),
        (f"0 {YOLO_ROW} 0.87 1\n0 {YOLO_ROW} 0.6 2", "a track's number"),
        (f"0 0.9 {YOLO_ROW}\n0 0.95 {YOLO_ROW}", "a score before the box"),
        ("0 0.1 0.2 0.5 0.75\n0 0.6 0.1 0.9 0.3", "two corners"),
        ("0 0.1 0.2 0.4 0.5\n0 0.6 0.05 0.3 0.2", "the top left corner and the size"),
    ],
)
def test_numbers_that_mean_something_else_are_refused(tmp_path, rows, cause):
    with pytest.raises(FindlingError, match=cause):
        read_dataset(side_by_side(tmp_path, rows))


@pytest.mark.parametrize("label_file", ["a.png.txt", "A.TXT"])
@pytest.mark.parametrize("config", ["", "train: images\n", "train: train.txt\n"])
def test_other_names_of_a_label_file(tmp_path, label_file, config):
    pictures(tmp_path, "images/a.png")
    write(tmp_path / "labels" / label_file, f"0 {YOLO_ROW}")
    write(tmp_path / "train.txt", "images/a.png")
    write(tmp_path / "data.yaml", f"{config}names: [cat]")
    data = read_dataset(tmp_path)
    assert (objects_of(data), splits_of(data)) == ([("cat", BOX)], [("a", "train")])


@pytest.mark.parametrize("config", ["", "train: .\n"])
def test_one_label_file_is_not_given_to_two_pictures(tmp_path, config):
    pictures(side_by_side(tmp_path, f"0 {YOLO_ROW}"), "a.jpg")
    write(tmp_path / "data.yaml", f"{config}names: [cat, dog]")
    with pytest.raises(FindlingError, match=r"could be .*a\.jpg or .*a\.png"):
        read_dataset(tmp_path)
    (tmp_path / "a.txt").rename(tmp_path / "a.png.txt")
    assert [sample.path.name for sample in read_dataset(tmp_path)] == ["a.png"]


def test_subsets_under_any_key_are_read_and_the_rest_is_counted(tmp_path, caplog):
    for subset, name in {"Train": "a", "default": "b", "test_night": "c", "forgotten": "d"}.items():
        pictures(tmp_path, f"images/{subset}/{name}.png")
        write(tmp_path / f"labels/{subset}/{name}.txt", f"0 {YOLO_ROW}")
        write(tmp_path / f"{subset}.txt", f"data/images/{subset}/{name}.png")
    write(tmp_path / "labels/Train/lost.txt", f"0 {YOLO_ROW}")
    keys = "Train: Train.txt\ndefault: default.txt\ntest_night: images/test_night"
    write(tmp_path / "data.yaml", f"{keys}\nnames: [cat]\npath: .")
    assert splits_of(read_dataset(tmp_path)) == [("a", "train"), ("b", None), ("c", "test")]
    assert "no picture of theirs: 2" in caplog.text


@pytest.mark.parametrize("name", ["3fa85f6c-my_cat", "3fa85f6c__my%20cat", "12345678-my_cat"])
def test_label_studios_prefix_is_seen_through(tmp_path, name):
    pictures(tmp_path, "photos/my cat.png", "photos/b.png")
    for stem in (name, "20240131-b"):
        write(tmp_path / f"export/labels/{stem}.txt", f"0 {YOLO_ROW}")
    (sample,) = read_dataset(tmp_path / "export", images=tmp_path / "photos")
    assert sample.path.name == "my cat.png"


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_an_exif_turn_is_pointed_out(tmp_path, caplog, orientation):
    (exif := Image.Exif())[274] = orientation
    save_picture(side_by_side(tmp_path, f"0 {YOLO_ROW}") / "a.png", exif=exif)
    read_dataset(tmp_path)
    assert ("EXIF" in caplog.text) == (orientation != 1)


@pytest.mark.parametrize(
    ("splits", "train", "val"),
    [
        ([None], "images", "images"),
        (["train"], "images/train", "images/train"),
        (["train", "test"], "images/train", "images/train"),
        (["train", "val"], "images/train", "images/val"),
        (["test"], None, "images/test"),
    ],
)
def test_data_yaml_always_has_train_and_val(tmp_path, caplog, splits, train, val):
    for key, split in enumerate(splits):
        pictures(tmp_path / "in", f"{key}.png")
        coco_file(tmp_path / f"in/{split or 'labels'}.json", [f"{key}.png"])
    before = read_dataset(tmp_path / "in")
    before.save(tmp_path / "out", "yolo", copy_pictures=True)
    config = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert (config["train"], config["val"]) == (train, val)
    assert ("no val split" in caplog.text) == ("val" not in splits)
    assert splits_of(read_dataset(tmp_path / "out")) == splits_of(before)


def test_crowds_do_not_become_background_unsaid(tmp_path):
    source, notes = Source(tmp_path / "a.png", Path("a.png")), Diagnostics()
    yolo.write(
        [ImageAnnotations(source, 100, 80, [Annotation(BOX, "cat", crowd=True)])],
        ["cat"],
        tmp_path,
        notes,
    )
    assert any("become background" in kind for kind in notes.cases)


def test_what_a_model_left_empty_is_no_background(tmp_path, caplog):
    files = pictures(tmp_path, "a.png", "b é.png", "c.png")
    pages = [
        ImageAnnotations(Source(file, Path(file.name)), 100, 80, [], predicted=True)
        for file in files
    ]
    yolo.write(pages, ["cat"], tmp_path, Diagnostics())
    write(tmp_path / "a.txt", f"0 {YOLO_ROW}")
    pictures(tmp_path, "d.png")
    write(tmp_path / "d.txt", "")
    assert [name for name, _ in splits_of(read_dataset(tmp_path))] == ["a", "d"]
    assert "only a model found them empty: 2" in caplog.text
    assert "have no labels" not in caplog.text
    assert "no boxes, taken as background: 1" in caplog.text
