import re
from pathlib import Path

import pytest
from commands import FileCamera, files, interrupting, records, start
from patches import save_picture
from walkers import PAIR, write_pair, write_pair_frames

from findling import FindlingError, Footage
from findling.media.video import camera


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pair(Path("in/clip.mov"))
    Path("model").touch()


def length(video):
    return len(list(Footage(video).frames()))


def places(printed):
    return sorted((int(row["frame"]), float(row["x1"])) for row in records(printed))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("source", ["in/clip.mov", "frames"])
def test_every_frame_is_searched_and_drawn(run, source, threads):
    write_pair_frames(Path("frames"))
    printed = run(f"detect model {source} --draw out.mp4 --threads {threads}")
    assert places(printed) == sorted(zip(PAIR.frames, PAIR.boxes[:, 0], strict=True))
    assert {row["source"] for row in records(printed)} == {source}
    assert length("out.mp4") == 40


def test_a_span_keeps_its_frame_numbers(run):
    run("detect model in --start 0.36 --end 0.44 --counts counts.csv --crops crops")
    assert Path("counts.csv").read_text().split()[1:] == [
        "in/clip.mov,9,1,0,1",
        "in/clip.mov,10,1,1,2",
    ]
    assert files("crops")[0] == "clip.mov-000009-001-red.png"
    assert len(files("crops")) == 3


def test_pictures_and_videos_mix_in_a_folder(run):
    save_picture(Path("in/d.png"))
    write_pair(Path("in/sub/clip.mov"))
    run("detect model in --draw drawn")
    assert files("drawn") == ["clip.mov.mp4", "d.png", "sub/clip.mov.mp4"]
    assert length("drawn/clip.mov.mp4") == length("drawn/sub/clip.mov.mp4") == 40


def test_a_camera_is_searched_and_its_password_is_not_written(run, monkeypatch):
    monkeypatch.setattr(camera, "_connect", lambda source: FileCamera("in/clip.mov"))
    found = records(run("detect model rtsp://me:secret@door.invalid/live --draw drawn"))
    assert re.fullmatch(r"rtsp:/+door\.invalid", found[-1]["source"])
    assert found[-1]["frame"] == "39"
    assert files("drawn") == ["camera-0.mp4"]


@pytest.mark.parametrize("threads", [1, 3])
def test_a_broken_video_keeps_the_results_so_far(run, caplog, threads):
    write_pair(Path("in/clip.mov"), broken=True)
    with pytest.raises(FindlingError, match="1 of 1 sources failed"):
        run(f"detect model in -o out.csv --draw out.mp4 --threads {threads}")
    assert f"breaks at frame {length('out.mp4')}," in caplog.text
    assert places(Path("out.csv").read_text())[-1][0] == length("out.mp4") - 1


def test_ctrl_c_leaves_a_playable_video_and_whole_rows():
    process = start("detect model in -o out.csv --draw out.mp4 --threads 1", interrupting(20))
    assert "Frames searched: 20." in process.communicate()[1]
    assert process.returncode == 130
    assert places(Path("out.csv").read_text())[-1][0] + 1 == length("out.mp4") == 20


def test_formats_for_pictures_are_refused(run):
    with pytest.raises(FindlingError, match="coco labels only pictures"):
        run("detect model in/clip.mov -o out.json")
