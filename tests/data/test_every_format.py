"""What holds for the files of every format: spelling, damage, limits and real examples."""

import random
import re
import subprocess
import sys

import numpy as np
import pytest
from label_files import BOX, FORMATS, objects_of, one_cat, pictures, write

from findling import FindlingError, read_dataset

RESAVED = {
    "as it is": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "blank lines": lambda text: "\n\n" + text.replace("\n", " \n\n") + "\n",
}


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_or_its_folder_however_it_was_saved(tmp_path, name):
    labels = one_cat(tmp_path, name)
    text = labels.read_text()
    for junk in (f"._{labels.name}", "__MACOSX/a.png", "Thumbs.db", "README.txt", "notes.xml"):
        write(tmp_path / junk, "<notes/>")
    for resave in RESAVED.values():
        write(labels, resave(text))
        for path in (labels, tmp_path):
            assert objects_of(read_dataset(path)) == [("cat", BOX)]


@pytest.mark.parametrize("name", ["csv", "open images", "yolo", "pascal", "bbgt", "mot"])
def test_a_title_above_the_rows(tmp_path, name):
    labels = one_cat(tmp_path, name)
    write(labels, f"Cats, week 3\n\n{labels.read_text()}")
    assert objects_of(read_dataset(tmp_path)) == [("cat", BOX)]


@pytest.mark.parametrize("name", FORMATS)
def test_pictures_that_nobody_labelled_are_counted(tmp_path, caplog, name):
    one_cat(tmp_path, name)
    pictures(tmp_path, "b.png", "c.png")
    assert [sample.path.name for sample in read_dataset(tmp_path)] == ["a.png"]
    assert caplog.messages == [m for m in caplog.messages if "have no labels: 2" in m] != []


@pytest.mark.parametrize("name", ["voc", "yolo", "labelme", "pascal", "bbgt"])
def test_an_empty_file_is_background_and_a_ruined_one_an_error(tmp_path, name):
    other = one_cat(tmp_path, name).with_stem("b")
    pictures(tmp_path, "b.png")
    write(other, "")
    assert [len(sample.boxes) for sample in read_dataset(tmp_path)] == [1, 0]
    write(other, "{ruined")
    with pytest.raises(FindlingError, match=other.name):
        read_dataset(tmp_path)


@pytest.mark.parametrize("name", FORMATS)
def test_a_folder_named_test_is_the_test_split(tmp_path, name):
    for split in ("train", "test"):
        one_cat(tmp_path / split, name)
    found = {(sample.path.parent.name, sample.split) for sample in read_dataset(tmp_path)}
    assert found == {("train", "train"), ("test", "test")}


PIECES = [
    "",
    "-",
    "0",
    "-1",
    "1e99",
    "9" * 30,
    "nan",
    "null",
    "[]",
    "{}",
    '"',
    ",",
    "\n",
    "\0",
    "é",
]


def damaged(text, dice):
    """With a few of its words or marks replaced, repeated or dropped."""
    words = re.findall(r"[\w.]+|\W", text)
    numeric = [at for at, word in enumerate(words) if word[0].isdigit()]
    for _ in range(dice.randint(1, 2)):
        place = dice.choice(dice.choice([numeric, range(len(words))]))
        words[place] = dice.choice(dice.choice([PIECES, words]))
    return "".join(words)


def check_sound(data):
    for sample in data:
        assert (sample.boxes[:, 2:] > sample.boxes[:, :2]).all()
        assert ((sample.boxes >= 0) & (sample.boxes <= [sample.width, sample.height] * 2)).all()
        assert set(sample.labels) <= set(data.classes) - {""}
        assert len(sample.masks) in (0, len(sample.boxes))
        for at in range(len(sample.masks)):
            sample.mask(at)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FORMATS)
def test_damage_gives_sound_boxes_or_a_message(tmp_path, name):
    labels, dice = one_cat(tmp_path, name), random.Random(0)
    text, messages = labels.read_text(), []
    for _ in range(60):
        try:
            check_sound(read_dataset(write(labels, damaged(text, dice))))
        except FindlingError as error:
            messages.append(str(error))
    assert 0 < len(messages) < 60
    assert all(str(tmp_path) in message for message in messages)


LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
ALIASES = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 10}]\n" for n in range(9))
CAPPED = """
import resource, sys
from findling import FindlingError, read_dataset
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**28,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        print(len(read_dataset(path)), "read")
    except FindlingError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
def test_input_beyond_the_limits_is_refused_within_a_cap_on_memory_and_time(tmp_path):
    coco = one_cat(tmp_path, "coco").read_text()
    vast_mask = '"segmentation": {"size": [99999, 99999], "counts": [0, 9999800001]}'
    cases = {
        "vast.json": ("", "over the limit of 2,048 MiB"),
        "vast.yaml": ("names: [" + "cat, " * 300_000 + "]", "over the limit of 1 MiB"),
        "deep.json": ("[" * 1_000_000, "nested"),
        "deep.yaml": ("names: " + "{a: " * 2000, "nested"),
        "deep.xml": ("<annotation>" + "<a>" * 100_000, "not valid XML"),
        "laughs.xml": (f'<!DOCTYPE a [<!ENTITY e0 "ha">{LAUGHS}]><annotation>&e9;', "entities"),
        "aliases.yaml": (f"k0: &k0 [a]\n{ALIASES}names: *k9", "wrong structure"),
        "name.json": (coco.replace('"cat"', f'"{"c" * 10**6}"'), "1 to 256 characters"),
        "mask.json": (coco.replace('"bbox": [10, 20, 40, 40]', vast_mask), "fits no picture"),
        "cell.csv": ('file,x1,y1,x2,y2\n"' + "a" * 10**6, "not a table"),
        "line.txt": ("0 " * 4 + "1" * 10**6, "beyond any picture"),
    }
    files = [write(tmp_path / f"{name}s" / name, text) for name, (text, _) in cases.items()]
    for file in files:
        pictures(file.parent, "a.png", "line.png")
    with files[0].open("wb") as file:
        file.truncate(2**31 + 1)
    command = [sys.executable, "-c", CAPPED, *files]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for line, (name, (_, cause)) in zip(lines, cases.items(), strict=True):
        assert name in line
        assert cause in line


def test_the_published_spellings_give_the_same_boxes(real_data):
    def read(name):
        folder = real_data / "label-formats"
        data = read_dataset(folder / "gts" / name, images=folder / "images")
        rows = ((s.path.name, *row) for s in data for row in zip(s.labels, s.boxes, strict=True))
        rows = sorted((name, label, *box.round(1)) for name, label, box in rows)
        return [row[:2] for row in rows], np.array([row[2:] for row in rows])

    names, boxes = read("coco_format_v1")
    assert len(names) == 273
    for other in (real_data / "label-formats/gts").iterdir():
        shift = [1, 1, 0, 0] if "voc" in other.name else 0
        other_names, other_boxes = read(other.name)
        assert other_names == names
        assert np.abs(other_boxes + shift - boxes).max() <= 0.1
