import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tifffile
from commands import files, rows, start
from label_files import BOX, coco_file, objects_of, write
from patches import patch_model, save_picture
from PIL import Image
from pycocotools.coco import COCO

from findling import FindlingError, draw, read_dataset
from findling.data.writing.api import LabelOutput
from findling.drawing.canvas import colour_of
from findling.media.sources import Source
from findling.runtime.pool import LOCAL
from findling.workflow.detection.inputs import InputFrame
from findling.workflow.detection.outputs import DetectOutputs
from findling.workflow.detection.pipeline import detect_frames
from findling.workflow.detection.worker import DetectWorker

GREEN_BOX = [60, 5, 90, 15]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_picture(Path("in/a.png"), (BOX, (200, 0, 0)), (GREEN_BOX, (0, 60, 0)))
    save_picture(Path("in/empty.bmp"))
    save_picture(Path("in/sub/a.png"), (GREEN_BOX, (0, 255, 0)))
    write(Path("model"), "")


@pytest.mark.parametrize("threads", [1, 3])
def test_rows_go_to_standard_output_in_order(run, threads):
    header, first, second = rows(run(f"detect model in --threads {threads}"))
    assert ",".join(header) == "source,frame,label,score,x1,y1,x2,y2"
    assert first[:3] + second[:3] == ["in/a.png", "0", "red", "in/sub/a.png", "0", "green"]
    assert np.float32(first[3]) == np.float32(200 / 255)
    assert list(map(float, first[4:])) == BOX


def test_the_threshold_and_the_counts(run):
    run("detect model in --threshold 0 --counts counts.csv")
    assert Path("counts.csv").read_text().splitlines() == [
        "source,frame,red,green,total",
        "in/a.png,0,1,1,2",
        "in/empty.bmp,0,0,0,0",
        "in/sub/a.png,0,0,1,1",
    ]


def test_the_counts_mark_what_cannot_be_read(run):
    write(Path("in/b.jpg"), "not a picture")
    with pytest.raises(FindlingError, match="1 of 4 pictures failed"):
        run("detect model in --counts counts.csv")
    assert rows(Path("counts.csv").read_text())[2] == ["in/b.jpg", "0", "", "", "unreadable"]


@pytest.mark.parametrize("sources", ["in/empty.bmp in/a.png", "in/a.png in/empty.bmp"])
def test_when_nothing_passes_the_best_score_is_told(run, caplog, sources):
    caplog.set_level("INFO")
    assert len(rows(run(f"detect model {sources} --threshold 0.9"))) == 1
    assert "best score was 0.784, below the threshold of 0.9" in caplog.text
    caplog.clear()
    run(f"detect model {sources}")
    assert "best score" not in caplog.text


def test_a_long_run_says_that_its_best_score_is_of_the_first_pictures(run, caplog):
    caplog.set_level("INFO")
    for name in "vwxyz":
        save_picture(Path(f"dim/{name}.png"), ((1, 1, 9, 9), (99, 0, 0)))
    run("detect model dim")
    assert "In the first 4 pictures, the best score was" in caplog.text


def test_the_pages_of_a_stack_are_frames(run):
    stack = np.zeros((3, 2, 80, 100), np.uint8)
    stack[1, 0, 20:60, 10:50] = stack[2, 1, 5:15, 60:90] = 255
    tifffile.imwrite("cells #1.TIF", stack, imagej=True, metadata={"axes": "TCYX"})
    Path("cells #1.TIF").rename("in/sub/a.png")
    found = [row[1:3] for row in rows(run("detect model in/sub --draw drawn --crops crops"))[1:]]
    assert found == [["1", "red"], ["2", "green"]]
    assert files("drawn") == ["a.png.mp4"]
    with pytest.raises(FindlingError, match="is a video or a stack"):
        run("detect model in/sub -o out.json")


def test_heat_is_drawn_under_the_boxes(run, monkeypatch):
    with pytest.raises(FindlingError, match="has no heat maps"):
        run("detect model in --draw drawn --heat")
    heat = np.zeros((2, 8, 10), np.float32)
    heat[1, 6:, 7:] = 1
    monkeypatch.setattr("patches.PatchDetector.heat", lambda *_: heat, raising=False)
    with pytest.raises(FindlingError, match="Add --draw"):
        run("detect model in --heat")
    run("detect model in/a.png --draw heat.png --heat")
    with Image.open("heat.png") as drawing:
        assert drawing.getpixel((90, 75)) == pytest.approx(np.multiply(colour_of(1), 0.6), abs=1)
        assert drawing.getpixel((5, 75)) == (0, 0, 0)


@pytest.mark.parametrize("output", ["out.json", "out --to voc", "out --to yolo"])
def test_written_labels_read_back(run, output):
    run(f"detect model in -o {output}")
    data = read_dataset(output.split()[0], images="in")
    assert objects_of(data) == [("red", BOX), ("green", GREEN_BOX)]
    assert [sample.path.parent.name for sample in data if len(sample.boxes)] == ["in", "sub"]


def test_pycocotools_reads_the_json(run):
    run("detect model in -o out.json")
    coco = COCO("out.json")
    (mark,) = coco.imgToAnns[3]
    assert (mark["bbox"], mark["score"]) == ([60, 5, 30, 10], 1)
    assert (coco.imgs[3]["file_name"], coco.cats[mark["category_id"]]["name"]) == (
        "sub/a.png",
        "green",
    )


def test_drawings_and_crops_mirror_the_source_folders(run):
    for _ in range(2):
        run("detect model in --draw drawn --crops in/crops")
    assert files("drawn") == ["a.png", "empty.bmp.png", "sub/a.png"]
    assert files("in/crops") == ["a.png-001-red.png", "sub/a.png-001-green.png"]
    with Image.open("in/crops/a.png-001-red.png") as crop:
        assert crop.getcolors() == [(40 * 40, (200, 0, 0))]


def test_one_picture_may_be_drawn_to_a_file(run):
    run("detect model in/a.png --draw one.jpg")
    with Image.open("one.jpg") as drawing:
        assert (drawing.format, drawing.width) == ("JPEG", 100)
        assert drawing.height > 80  # The legend.


def test_a_style_needs_a_drawing_and_changes_it(run):
    with pytest.raises(FindlingError, match="Add --draw"):
        run("detect model in/a.png --style dots")
    run("detect model in/a.png --draw dots.png --style dots")
    expected = draw("in/a.png", patch_model().detect("in/a.png"), style="dots")
    assert np.array_equal(Image.open("dots.png"), expected)


def test_odd_names_stay_text_and_stay_in_their_folder(run):
    Path("in/a.png").rename("=a,b.png")
    printed = run("detect model =a,b.png --counts c.csv --crops crops", ["=1+1/../../x"])
    assert rows(printed)[1][:3] == ["'=a,b.png", "0", "'=1+1/../../x"]
    assert rows(Path("c.csv").read_text())[0][2] == "'=1+1/../../x"
    assert files("crops") == ["=a,b.png-001-_1_1_x.png"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--draw in --overwrite", "is an input"),
        ("--counts model", "is an input"),
        ("--draw in/sub", "is an input"),
        ("-o old.csv", "exists. Add --overwrite"),
        ("--counts old.csv", "exists. Add --overwrite"),
        ("-o x.csv --counts x.csv", "Two results"),
        ("--draw one.png", "Give --draw a folder"),
        ("-o out.txt", "which format"),
        ("-o out.csv --to coco", "Change one"),
        ("--to yolo", "Name a folder"),
        ("--to cocoa", "Did you mean 'coco'"),
        ("--crops old.csv", "Cannot write"),
        ("--counts in", "is a folder"),
    ],
)
def test_outputs_are_checked_before_any_work(run, monkeypatch, options, cause):
    monkeypatch.setattr("patches.PatchDetector.detect", None)
    write(Path("old.csv"), "old")
    before = files(".")
    with pytest.raises(FindlingError, match=cause):
        run(f"detect model in {options}")
    assert files(".") == before


def test_overwrite_replaces_labels_but_not_with_nothing(run):
    write(Path("out.csv"), "old")
    write(Path("bad.png"), "")
    with pytest.raises(FindlingError, match="No picture could be read"):
        run("detect model bad.png -o out.csv --overwrite")
    assert Path("out.csv").read_text() == "old"
    run("detect model in -o out.csv --overwrite")
    assert len(rows(Path("out.csv").read_text())) == 3


def test_a_bad_picture_is_reported_and_the_rest_are_processed():
    write(Path("in/b.jpg"), "not a picture")
    process = start("detect model in -o out.csv")
    messages = process.communicate()[1]
    assert process.returncode == 1
    assert "b.jpg is not a picture" in messages
    assert "1 of 4 pictures failed" in messages
    assert len(rows(Path("out.csv").read_text())) == 3


def test_standard_output_is_utf8_whatever_the_locale(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    save_picture(Path("猫.png"), (BOX, "red"))
    process = start("detect model 猫.png", stdout=subprocess.PIPE, encoding="utf-8")
    assert rows(process.communicate()[0])[1][0] == "猫.png"


def test_a_closed_pipe_ends_the_run_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    process = start("detect model in --counts counts.csv", stdout=writer)
    os.close(writer)
    assert process.communicate()[1] == ""
    assert process.returncode == 141
    assert not list(Path().glob(".draft*"))


def test_a_full_disk_keeps_the_old_file():
    pytest.importorskip("resource")
    write(Path("out.json"), "old")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))"
    messages = start("detect model in -o out.json --overwrite", limit).communicate()[1]
    assert messages.startswith("findling: Cannot write out.json")
    assert Path("out.json").read_text() == "old"
    assert not list(Path().glob(".draft*"))


def test_the_stream_is_never_read_far_ahead(monkeypatch, capsys):
    monkeypatch.setenv("FINDLING_THREADS", "2")
    red, written = np.full((4, 4, 3), (255, 0, 0), np.uint8), []

    def frames():
        for frame in range(40):
            written.extend(rows(capsys.readouterr().out))
            assert frame - len(written) < 8
            yield InputFrame(Source(Path("clip"), Path("clip")), red, frame)

    searched = detect_frames(DetectWorker(patch_model(), 0.5), frames(), LOCAL)
    DetectOutputs(LabelOutput(None, "csv")).write((result for _, result in searched), ("red",))
    written.extend(rows(capsys.readouterr().out))
    assert [int(row[1]) for row in written[1:]] == list(range(40))


def test_evaluate_prints_a_table_or_json(run):
    coco_file(Path("labels.json"))
    table = run("evaluate model labels.json --images in --metric voc07", ["cat"]).splitlines()
    assert "VOC2007" in table[0]
    starts = [line.split()[:3] for line in table]
    assert ["cat", "1", "1.000"] in starts
    assert ["mean", "1", "1.000"] in starts
    result = json.loads(run("evaluate model labels.json --images in --json", ["cat"]))
    assert (result["metric"], result["ap"], result["per_class"]["cat"]["ap50"]) == ("coco", 1, 1)
