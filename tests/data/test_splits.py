"""Which names of folders, files and lists make a split."""

import pytest
from label_files import YOLO_ROW, coco_file, pictures, splits_of, voc_file, voc_object, write

from findling import FindlingError, read_dataset


def splits_in(top, folders, classes=()):
    for key, folder in enumerate(folders):
        pictures(top / folder, f"{key}.png")
        voc_file(top / folder / f"{key}.xml", voc_object(classes[key] if classes else "cat"))
    return " ".join(split or "-" for _, split in splits_of(read_dataset(top)))


@pytest.mark.parametrize(
    ("folders", "splits"),
    [
        ("Train VALID TestSet", "train val test"),
        ("train eval", "train val"),
        ("day1 test_images", "- test"),
        ("cells_train cells_test other", "train test -"),
        ("cells cells_test", "- test"),
        ("train test_night", "train test"),
        ("train_day test_night", "train test"),
        ("VOCtrainval_06-Nov-2007 VOCtest_06-Nov-2007", "train test"),
        ("all holdout_test", "- test"),
        ("images test_new", "- test"),
        ("flask test_tube", "- -"),
        ("flask blood_test test_tube", "- - -"),
        ("train/flask train/test_tube val/test_tube", "train train val"),
    ],
)
def test_folders_that_are_splits(tmp_path, folders, splits):
    assert splits_in(tmp_path, folders.split()) == splits


@pytest.mark.parametrize(
    ("folders", "classes", "splits"),
    [
        (["tube", "test_tubes"], ["tube", "Test tube"], "- -"),
        (["control", "test"], ["control", "test"], "- -"),
        (["train_car", "test_tube"], ["train car", "test tube"], "- -"),
        (["bus", "train"], ["bus", "train"], "- -"),
        (["train", "test"], ["train", "train"], "train test"),
        (["day1", "test"], ["test", "test"], "- test"),
    ],
)
def test_a_folder_named_after_its_class_is_no_split(tmp_path, caplog, folders, classes, splits):
    assert (splits_in(tmp_path, folders, classes), caplog.text) == (splits, "")


def test_a_folder_in_doubt_is_pointed_out(tmp_path, caplog):
    assert splits_in(tmp_path, ["monday", "field_test"]) == "- -"
    assert "not taken for a split" in caplog.text


@pytest.mark.parametrize(("name", "split"), [("test_tubes", None), ("test", "test")])
def test_a_file_named_after_its_class_is_no_split(tmp_path, name, split):
    pictures(tmp_path, "a.png")
    labels = coco_file(tmp_path / f"{name}.json", categories=[{"id": 1, "name": "test tube"}])
    assert splits_of(read_dataset(labels)) == [("a", split)]


@pytest.mark.parametrize("name", ["val", "Valid", "autosplit_val", "2007_val", "val_list"])
def test_lists_of_pictures_as_people_keep_them(tmp_path, caplog, name):
    for picture in pictures(tmp_path, "images/a.png", "images/b.png"):
        write(picture.with_suffix(".txt"), f"cat {YOLO_ROW}")
    write(tmp_path / "train.txt", "./images/a.png\n")
    write(tmp_path / f"{name}.txt", '# checked\n"Images\\B.PNG"\nimages/lost.png\n')
    assert splits_of(read_dataset(tmp_path)) == [("a", "train"), ("b", "val")]
    assert "name no labelled picture: 1" in caplog.text


def test_a_val_split_that_repeats_train_is_read_once_unless_asked_for(tmp_path):
    write(pictures(tmp_path, "images/a.png")[0].with_suffix(".txt"), f"0 {YOLO_ROW}")
    write(tmp_path / "data.yaml", "train: images\nval: images\nnames: [cat]")
    assert splits_of(read_dataset(tmp_path)) == [("a", None)]
    assert splits_of(read_dataset(tmp_path, split="val")) == [("a", "val")]


def test_a_files_own_name_counts_before_its_folder(tmp_path):
    pictures(tmp_path, "train/a.png")
    coco_file(tmp_path / "train/cells_val.json")
    assert splits_of(read_dataset(tmp_path)) == [("a", "val")]


def test_rivals_are_listed_with_all_their_folders(tmp_path):
    splits_in(tmp_path, ["train", "test"])
    coco_file(tmp_path / "train.json", ["train/0.png"])
    with pytest.raises(FindlingError, match=r"test \(PASCAL VOC\)\n.*train \(PASCAL VOC\)"):
        read_dataset(tmp_path)
