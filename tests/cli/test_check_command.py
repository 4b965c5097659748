import json
from pathlib import Path

import numpy as np
import pytest
from label_files import BOX, YOLO_ROW, coco_file, voc_file, voc_object, write
from patches import save_picture
from PIL import Image

from findling import FindlingError
from findling.drawing.canvas import colour_of
from findling.workflow.labels.check import check


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def photograph(name, seed, size=(100, 80)):
    blots = np.random.default_rng(seed).integers(0, 255, (4, 5, 3), np.uint8)
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(blots).resize(size).save(name)


def test_counts_and_sizes_by_class(run):
    photograph("in/a.png", 0)
    photograph("in/b.png", 1)
    marks = [{}, {"bbox": [0, 0, 10, 20], "iscrowd": 1}, {"bbox": [0, 0, 20, 70]}]
    coco_file(Path("in/labels.json"), ["a.png", "b.png"], marks)
    lines = [" ".join(line.split()) for line in run("check in").splitlines()]
    assert {"Format: COCO", "none 2 1 3", "cat 3 1 0 1 0 10 / 20 / 40 20 / 40 / 70"} < set(lines)
    assert lines[-1] == "Problems: none"
    assert json.loads(run("check in --json"))["classes"]["cat"]["heights"] == [20, 40, 70]


def test_every_problem_is_listed_in_one_pass(run, capsys):
    for seed, name in enumerate("abcde"):
        photograph(f"in/{name}.png", seed, (100, 30) if name == "d" else (100, 80))
        voc_file(Path(f"in/{name}.xml"))
    voc_file(Path("in/a.xml"), voc_object(edges="1x34") + voc_object("") + voc_object() * 2)
    write(Path("in/b.xml"), "<annotation><object>")
    Path("in/c.png").write_bytes(Path("in/c.png").read_bytes()[:200])
    voc_file(Path("in/lost.xml"))
    with pytest.raises(FindlingError, match="Problems in in: 5"):
        run("check in -o sheet.png")
    report = capsys.readouterr().out
    for sign in (
        *(
            "a.xml, object 1: 'x' is not",
            "a.xml, object 2: 'name' is missing",
            "b.xml is not valid",
        ),
        *("c.png is damaged", "but it is 100 x 30", "Repeated boxes left out: 1", "lost.xml"),
    ):
        assert sign in report
    assert Path("sheet.png").is_file()


def test_several_files_are_checked_as_one_data_set(run, capsys):
    photograph("a.png", 0)
    photograph("b.png", 0)
    coco_file(Path("train.json"))
    coco_file(Path("test.json"), ["b.png"], [{}, {}, {"bbox": [1]}])
    with pytest.raises(FindlingError, match="Problems in the data: 2"):
        run("check train.json test.json")
    report = capsys.readouterr().out
    assert "duplicates in different splits" in report
    assert "Repeated boxes left out: 1" in report


def test_a_file_with_nothing_sound_in_it(run, capsys):
    with pytest.raises(FindlingError, match="Problems"):
        run(f"check {write(Path('labels.json'), '{')} -o sheet.png")
    assert "not valid JSON" in capsys.readouterr().out


def test_duplicates_are_found_whatever_their_names_and_formats(run, capsys):
    for name, seed in {
        "train/a.png": 0,
        "train/b.png": 1,
        "test/c.bmp": 0,
        "test/d.png": 2,
    }.items():
        photograph(f"in/{name}", seed)
    Image.open("in/train/b.png").resize((75, 60)).save("in/test/e.jpg", quality=85)
    for picture in list(Path("in").glob("*/*")):
        write(picture.with_suffix(".txt"), f"cat {YOLO_ROW}")
    with pytest.raises(FindlingError):
        run("check in --json")
    report = json.loads(capsys.readouterr().out)
    (problem,), (remark,) = report["problems"], report["remarks"]
    assert all(name in problem for name in ("a.png (train)", "c.bmp (test)", "duplicates"))
    assert all(name in remark["places"][0] for name in ("b.png (train)", "e.jpg (test)"))
    assert remark["count"] == 1


def test_the_contact_sheet_shows_the_boxes_and_replaces_no_picture(run):
    save_picture(Path("in/a.png"), (BOX, "white"))
    save_picture(Path("in/unlabelled.png"))
    voc_file(Path("in/a.xml"))
    run("check in -o sheet.png")
    sheet = np.asarray(Image.open("sheet.png"))
    (box_rows, box_columns), white = (
        np.nonzero((sheet == colour_of(0)).all(axis=2)),
        sheet.min(axis=2) == 255,
    )
    rows, columns = np.nonzero(white)
    assert abs(box_rows.max() - rows.max()) < 6
    assert abs(box_columns.max() - columns.max()) < 6
    for name, cause in (("a.png --overwrite", "is an input"), ("unlabelled.png", "exists")):
        with pytest.raises(FindlingError, match=cause):
            run(f"check in -o in/{name}")


def test_repeats_of_one_problem_are_counted():
    for seed, name in enumerate(["a b", "c.d", "e"]):
        photograph(f"in/{name}.png", seed)
        rows = "".join(f"0 {YOLO_ROW}\n0 0.5 {key}.5 0.1 0.1\n" for key in range(2, 102))
        write(Path(f"in/{name}.txt"), rows + "0 0.3 0.5 0.4\n" * (name == "e"))
    report = check("in")
    *first, more, other = report.problem_lines()
    assert (len(report.problems), first) == (301, report.problems[:5])
    assert more.startswith("and 295 more like these")
    assert "4 values" in other
