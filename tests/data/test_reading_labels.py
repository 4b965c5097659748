"""What holds whatever the format: repairs, finding pictures, and rival label files."""

import itertools

import numpy as np
import pytest
from label_files import BOX, YOLO_ROW, coco_file, objects_of, one_cat, pictures, voc_file, write
from patches import patch_model, save_picture
from PIL import Image

from findling import FindlingError, read_dataset
from findling.data.reading.image_size import quick_header
from findling.media.pictures.loading import read_header


def test_each_kind_of_repair_is_reported_once(tmp_path, caplog):
    pictures(tmp_path, "a.png", "b.png")
    boxes = [[10, 20, 40, 40], [10, 20, 40, 40], [70, 60, 35, 20], [5, 5, 0, 9], [9, 9, -4, -4]]
    marks = [{"image_id": key, "bbox": box} for key in (1, 2) for box in boxes]
    data = read_dataset(coco_file(tmp_path / "labels.json", ["a.png", "b.png"], marks))
    assert [box for _, box in objects_of(data)] == [BOX, [70, 60, 100, 80], [5, 5, 9, 9]] * 2
    assert len(caplog.messages) == 4
    assert all(": 2 (first: a.png in" in message for message in caplog.messages)


@pytest.mark.parametrize(
    ("size", "box"), [((0, 0), BOX), ((None, None), BOX), ((200, 160), [5, 10, 25, 30])]
)
def test_a_stated_size_that_is_absent_or_scaled(tmp_path, size, box):
    pictures(tmp_path, "a.png")
    assert objects_of(read_dataset(coco_file(tmp_path / "l.json", size=size))) == [("cat", box)]


def test_a_stated_size_of_another_shape_is_refused(tmp_path):
    pictures(tmp_path, "a.png")
    with pytest.raises(FindlingError, match="is 80 x 100, but it is 100 x 80"):
        read_dataset(coco_file(tmp_path / "labels.json", size=(80, 100)))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_on_the_unturned_pixels_are_turned_with_them(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    picture = save_picture(tmp_path / "a.png", ((10, 5, 50, 30), "red"), exif=exif)
    labels = coco_file(tmp_path / "labels.json", annotations=[{"bbox": [10, 5, 40, 25]}])
    assert np.array_equal(
        read_dataset(labels).samples[0].boxes, patch_model().detect(picture).boxes
    )
    assert objects_of(read_dataset(coco_file(labels, size=(80, 100)))) == [("cat", BOX)]


@pytest.mark.parametrize(
    ("box", "cause"), [([0.1, 0.2, 0.4, 0.4], "fractions"), ([300, 200, 50, 50], "mostly outside")]
)
def test_boxes_in_other_units_are_refused(tmp_path, box, cause):
    pictures(tmp_path, "a.png")
    with pytest.raises(FindlingError, match=cause):
        read_dataset(coco_file(tmp_path / "labels.json", annotations=[{"bbox": box}] * 3))


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("D:\\shots\\day2\\a.png", "images/day2/a.png"),
        ("/home/me/day1/A.PNG", "images/day1/a.png"),
        ("caf\u00e9 #1.jpg", "cafe\u0301 #1.png"),
    ],
)
def test_names_from_another_machine(tmp_path, name, file):
    pictures(tmp_path, "images/day1/a.png", "images/day2/a.png", "cafe\u0301 #1.png")
    (sample,) = read_dataset(coco_file(tmp_path / "labels.json", [name]))
    assert sample.path.samefile(tmp_path / file)


def test_a_name_that_fits_two_pictures_is_refused(tmp_path):
    pictures(tmp_path, "day1/a.png", "day2/a.png")
    labels = coco_file(tmp_path / "labels.json")
    with pytest.raises(FindlingError, match=r"could be .*day1.* or .*day2"):
        read_dataset(labels)
    assert read_dataset(labels, images=tmp_path / "day2").samples[0].path.parent.name == "day2"


@pytest.mark.parametrize(("own", "other"), [("train", "test"), ("day1", "day2")])
def test_a_missing_picture_is_not_replaced_by_its_namesake(tmp_path, caplog, own, other):
    pictures(tmp_path / "images", f"{own}/a.png", f"{other}/b.png")
    for name in "ab":
        write(tmp_path / f"labels/{own}/{name}.txt", f"0 {YOLO_ROW}")
    assert [sample.path.name for sample in read_dataset(tmp_path)] == ["a.png"]
    assert "not found: 1" in caplog.text


def test_no_picture_at_all_points_to_the_option(tmp_path):
    with pytest.raises(FindlingError, match="--images"):
        read_dataset(coco_file(tmp_path / "labels.json"))


@pytest.mark.parametrize("rival", ["train30.json", "old.json", "a.xml"])
def test_rival_label_files_are_listed(tmp_path, rival):
    pictures(tmp_path, "a.png")
    coco_file(tmp_path / "train.json")
    (voc_file if rival == "a.xml" else coco_file)(tmp_path / rival)
    with pytest.raises(FindlingError, match=r"(?s)several sets of labels.*train\.json"):
        read_dataset(tmp_path)


def test_two_label_files_for_one_picture_are_refused(tmp_path):
    pictures(tmp_path, "a.png")
    voc_file(tmp_path / "first/a.xml")
    voc_file(tmp_path / "second/a.xml")
    with pytest.raises(FindlingError, match=r"labelled twice, in .*first.* and .*second"):
        read_dataset(tmp_path)


def test_no_labels_and_no_such_split(tmp_path):
    pictures(tmp_path, "a.png")
    with pytest.raises(FindlingError, match="Found no labels"):
        read_dataset(tmp_path)
    with pytest.raises(FindlingError, match=r"no split named test\. Choose from: train"):
        read_dataset(coco_file(tmp_path / "train.json"), split="test")


@pytest.mark.parametrize(("other", "splits"), [("train", ["test", "train"]), ("day1", [None] * 2)])
def test_the_pictures_folders_may_name_the_splits_of_one_file(tmp_path, other, splits):
    pictures(tmp_path, *(names := ["test/a.png", f"{other}/a.png"]))
    assert [s.split for s in read_dataset(coco_file(tmp_path / "labels.json", names))] == splits


def test_a_table_of_results_is_no_rival(tmp_path, caplog):
    pictures(tmp_path, "a.png")
    voc_file(tmp_path / "a.xml")
    write(tmp_path / "found.csv", "source,label,x1,y1,x2,y2\na.png,dog,1,1,9,9")
    assert objects_of(read_dataset(tmp_path)) == [("cat", BOX)]
    assert "found.csv" in caplog.text


def test_a_split_too_damaged_to_recognise_is_not_forgotten(tmp_path):
    pictures(tmp_path, "a.png")
    write(tmp_path / "val_boxes.csv", "source,label,x1,y1,x2,y2\na.png,dog,1,1,9,9")
    write(tmp_path / "train_boxes.csv", "a.png,dog,1,1,9,9")
    with pytest.raises(FindlingError, match=r"train_boxes\.csv has no header"):
        read_dataset(tmp_path)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_the_short_cut_to_a_size_agrees_with_the_picture_loader(tmp_path, suffix):
    choices = [{}, {"progressive": True}, {"xmp": b'<x tiff:Orientation="6"/>'}]
    for order, value in itertools.product("<>", range(10)):
        (exif := Image.Exif()).update({271: "Maker", 274: value})
        exif.endian = order
        choices.append({"exif": exif})
    for options in choices:
        picture = save_picture(tmp_path / f"a{suffix}", **options)
        assert quick_header(picture) == read_header(picture)
    picture.write_bytes(picture.read_bytes()[:20])
    with pytest.raises(FindlingError, match=picture.name):
        quick_header(picture)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("orientation", [1, 6])
def test_the_short_cut_agrees_on_damaged_exif(tmp_path, orientation):
    (exif := Image.Exif()).update({271: "Maker", 274: orientation})
    sound = (picture := save_picture(tmp_path / "a.jpg", exif=exif)).read_bytes()
    start = sound.index(b"Exif")
    for at, value in itertools.product(range(start, start + 44), (0, 6, 255)):
        picture.write_bytes(sound[:at] + bytes([value]) + sound[at + 1 :])
        assert quick_header(picture) == read_header(picture)


def test_rivals_in_one_folder_are_told_apart(tmp_path):
    one_cat(tmp_path, "voc")
    one_cat(tmp_path, "labelme")
    with pytest.raises(FindlingError, match=r"(?s)move the others out.*LabelMe.*PASCAL VOC"):
        read_dataset(tmp_path)
