"""The formats of particular data sets: INRIA, Penn-Fudan, Caltech, UIUC and MOTChallenge."""

import numpy as np
import pytest
from clips import number_on, numbered_clip
from label_files import BOX, CVAT_BOX, PASCAL_TEXT, objects_of, pictures, splits_of, write
from PIL import Image

from findling import FindlingError, read_dataset
from findling.data.selection import for_training
from findling.media.pictures.loading import as_pixels


def test_the_layout_of_inria(tmp_path):
    text = PASCAL_TEXT.replace("(1, 1)", "(0, 0)").replace(
        "(11, 21) - (50, 60)", "(10, 20) - (49, 59)"
    )
    for split in ("Train", "Test"):
        pictures(tmp_path / split, "pos/a.png", "neg/b.png")
        own = text.replace("Pets/PNGImages", f"{split}/pos") + 'Database : "Rhône-Alpes"\n'
        write(tmp_path / split / "annotations/a.txt", "").write_bytes(own.encode("latin-1"))
    data = read_dataset(tmp_path)
    assert splits_of(data) == [("a", "test"), ("a", "train"), ("b", "test"), ("b", "train")]
    assert objects_of(data) == [("cat", BOX)] * 2
    assert all("Train" in sample.path.parts for sample in for_training(data))


def test_the_layout_of_penn_fudan(tmp_path):
    pictures(tmp_path, "PNGImages/a.png")
    values = np.zeros((80, 100), np.uint8)
    values[20:60, 10:30], values[:5] = 1, 2
    (tmp_path / "PedMasks").mkdir()
    Image.fromarray(values).save(tmp_path / "PedMasks/a_mask.png")
    mask = 'Pixel mask for object 1 "PAScatSitting" : "Pets/PedMasks/a_mask.png"\n'
    write(tmp_path / "Annotation/a.txt", PASCAL_TEXT + mask)
    write(tmp_path / "readme.txt", "Pets\nThree folders.\nA file looks like this:\n" + PASCAL_TEXT)
    (sample,) = read_dataset(tmp_path)
    assert np.array_equal(sample.mask(0), values == 1)


def test_a_pascal_file_that_is_cut_short(tmp_path):
    with pytest.raises(FindlingError, match="announces 2 objects, but has boxes for 1"):
        read_dataset(write(tmp_path / "a.txt", PASCAL_TEXT.replace("truth : 1", "truth : 2")))


def test_caltechs_doubts_and_groups_are_marks_on_people(tmp_path):
    pictures(tmp_path, "images/a.png")
    kinds = [("person", 0), ("person", 1), ("person?", 0), ("people", 0)]
    rows = (
        f"{name} {at + 1} 1 9 9 0 0 0 0 0 {ignore} 0\n" for at, (name, ignore) in enumerate(kinds)
    )
    write(tmp_path / "annotations/a.txt", "% bbGt version=3\n" + "".join(rows))
    (sample,) = data = read_dataset(tmp_path)
    assert data.classes == ("person",)
    assert sample.difficult.tolist() == [False, True, True, False]
    assert sample.crowd.tolist() == [False, False, False, True]


def test_the_uiuc_cars(real_data):
    data = read_dataset(real_data / "uiuc-cars")
    crops = for_training(data)
    assert (len(crops), objects_of(crops)) == (1050, [("car", [0, 0, 100, 40])] * 550)
    tests = [sample for sample in data if sample.split == "test"]
    assert (len(tests), len(objects_of(tests))) == (170, 200)
    assert objects_of(tests)[0] == ("car", [26, 48, 126, 88])
    scaled = read_dataset(real_data / "uiuc-cars/trueLocations_Scale.txt")
    assert (len(scaled), len(objects_of(scaled))) == (108, 139)
    assert objects_of(scaled)[1] == ("car", [28, 50, 119, 86.4])


def test_the_layout_of_motchallenge(tmp_path):
    for sequence in ("train/one", "train/two", "test/three"):
        pictures(tmp_path / sequence / "img1", "000001.png", "000002.png")
        write(tmp_path / sequence / "det/det.txt", "1,-1,5,5,20,20,0.9,-1,-1,-1")
        if "train" in sequence:
            write(tmp_path / sequence / "gt/gt.txt", "2,1,11,21,40,40,1,1,1\n2,2,1,1,9,9,0,7,1")
    data = read_dataset(tmp_path)
    assert splits_of(data) == [("000002", "train")] * 2
    assert objects_of(data) == [("person", BOX), ("person", [0, 0, 9, 9])] * 2
    assert data.samples[0].difficult.tolist() == [False, True]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("gt/gt.txt", "3,1,1.1e+01,21,40,40,1,-1,-1,-1"),
        (
            "l.xml",
            f'<annotations><track label="a"><box frame="2" {CVAT_BOX}/></track></annotations>',
        ),
        (
            "l.xml",
            '<annotations><image name="frame_000001"/><image name="frame_000002">'
            f'<box label="a" {CVAT_BOX}/></image></annotations>',
        ),
    ],
)
def test_frames_are_taken_from_a_video_once(tmp_path, monkeypatch, name, text):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    numbered_clip(tmp_path / "clip.mp4", 5)
    pictures(tmp_path, "1.png", "2.png", "3.png")
    (sample,) = read_dataset(write(tmp_path / name, text))
    assert (number_on(as_pixels(sample.path)), sample.boxes.tolist()) == (2, [BOX])
    monkeypatch.setattr("findling.data.reading.video_frames.Footage.frames", None)
    assert read_dataset(tmp_path).samples[0].path == sample.path
