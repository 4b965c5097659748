"""`detect --resume` after a kill, a full disk or Ctrl-C gives what an unbroken run does."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest
from clips import numbered_clip
from commands import files, interrupting, rows, start
from label_files import write
from patches import PatchDetector, save_picture

from findling import Detections, FindlingError, Footage
from findling.data.writing.api import FORMATS
from findling.media.sources import Source
from findling.workflow.detection.journal import Journal
from findling.workflow.detection.worker import FrameResult

PICTURES = 8


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number in range(PICTURES):
        patch = (1, number, 11, number + 9), (100 + 20 * number, 0, 0)
        save_picture(Path(f"in/{number}.png"), patch, size=(30, 30))


@pytest.fixture
def searches(monkeypatch):
    """The pictures that are searched. It raises Ctrl-C once there are `stop_at`."""

    class Searches(list):
        stop_at = None

    def detect(self, picture, threshold, detect=PatchDetector.detect):
        if not seen or seen[-1] is not picture:
            if len(seen) == seen.stop_at:
                seen.stop_at = None
                raise KeyboardInterrupt
            seen.append(picture)
        return detect(self, picture, threshold)

    seen = Searches()
    monkeypatch.setattr(PatchDetector, "detect", detect)
    return seen


def stop(run, searches, line, after=3):
    searches.stop_at = len(searches) + after
    with pytest.raises(KeyboardInterrupt):
        run(f"{line} --threads 1")


def outputs(folder):
    return {name: Path(folder, name).read_bytes() for name in files(folder)}


@pytest.mark.parametrize("form", FORMATS)
def test_every_format_resumes_with_nothing_lost_or_repeated(run, searches, form):
    line = "detect model in -o {0}/labels --counts {0}/c.csv --to " + form
    for after in (3, 2):
        stop(run, searches, line.format("cut") + " --resume", after)
        assert [name.endswith(".unfinished") for name in files("cut")] == [True]
    run(line.format("cut") + " --resume --threads 1")
    assert len(searches) == PICTURES
    run(line.format("whole"))
    assert outputs("cut") == outputs("whole")


def test_a_kill_keeps_the_old_output_and_the_work(run, searches):
    write(Path("out.csv"), "old")
    killing = interrupting(6, "SIGKILL")
    process = start("detect model in -o out.csv --overwrite --threads 1", killing)
    process.communicate()
    assert (process.returncode, Path("out.csv").read_text()) == (-signal.SIGKILL, "old")
    with pytest.raises(FindlingError, match="Add --overwrite"):
        run("detect model in -o out.csv --resume")
    run("detect model in -o out.csv --overwrite --resume --threads 1")
    assert 0 < len(searches) < PICTURES
    assert Path("out.csv").read_text() == run("detect model in")
    assert not list(Path().glob("*.unfinished"))


def test_a_full_disk(run, searches):
    pytest.importorskip("resource")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))"
    messages = start("detect model in -o out.csv", limit).communicate()[1].splitlines()
    assert "Carry on with --resume" in messages[0]
    assert messages[1].startswith("findling: Cannot write out.csv.unfinished")
    run("detect model in -o out.csv --resume --threads 1")
    assert 0 < len(searches) < PICTURES
    assert Path("out.csv").read_text() == run("detect model in")


def test_a_failure_while_the_outputs_are_written_costs_no_search(run, searches, monkeypatch):
    def fill_up(descriptor):
        if len(files("cut")) > 4:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        with pytest.raises(FindlingError, match="No space left"):
            run("detect model in -o cut --to voc --threads 1")
    run("detect model in -o cut --to voc --resume")
    assert len(searches) == PICTURES
    run("detect model in -o whole --to voc")
    assert outputs("cut") == outputs("whole")


@pytest.mark.parametrize(
    ("line", "classes", "changed"),
    [
        ("in", ["blue"], "model"),
        ("in --threshold 0.6", [], "threshold"),
        ("in/0.png in/1.png", [], "list of sources"),
        ("in --crops crops", [], "choice of outputs"),
    ],
)
def test_another_run_is_not_resumed(run, searches, line, classes, changed):
    stop(run, searches, "detect model in -o out.csv")
    journal = Path("out.csv.unfinished").read_bytes()
    with pytest.raises(
        FindlingError, match=f"Cannot resume from out.csv.unfinished: the {changed}"
    ):
        run(f"detect model {line} -o out.csv --resume", classes)
    assert Path("out.csv.unfinished").read_bytes() == journal


def test_a_changed_picture_and_standard_output_are_not_resumed(run, searches):
    stop(run, searches, "detect model in -o out.csv")
    save_picture(Path("in/0.png"))
    with pytest.raises(FindlingError, match="or a file in it"):
        run("detect model in -o out.csv --resume")
    with pytest.raises(FindlingError, match="Give -o"):
        run("detect model in --resume")
    run("detect model in -o out.csv")
    assert Path("out.csv").read_text() == run("detect model in")


def test_earlier_failures_and_drawings_among_the_sources_carry_over(run, searches):
    write(Path("in/1.png"), "not a picture")
    line = "detect model in -o out.csv --counts c.csv --draw in/drawn"
    stop(run, searches, line)
    with pytest.raises(FindlingError, match=f"1 of {PICTURES} pictures failed"):
        run(f"{line} --resume")
    assert rows(Path("c.csv").read_text())[2][-1] == "unreadable"
    assert len(files("in/drawn")) == PICTURES - 1


@pytest.mark.parametrize(("draw", "repeated"), [("", 0), ("--draw drawn", 2)])
def test_a_video_goes_on_from_its_frame_unless_it_is_drawn(run, searches, draw, repeated):
    for name in "ab":
        numbered_clip(Path(f"{name}.mp4"), 5)
    line = f"detect model a.mp4 b.mp4 -o out.csv --threshold 0 {draw}"
    stop(run, searches, line, 7)
    run(f"{line} --resume --threads 1")
    assert len(searches) == 10 + repeated
    assert Path("out.csv").read_text() == run("detect model a.mp4 b.mp4 --threshold 0")
    if draw:
        assert [len(list(Footage(f"drawn/{name}.mp4").frames())) for name in "ab"] == [5, 5]


@pytest.mark.parametrize("earlier", [False, True])
def test_ctrl_c_in_a_video_spares_finished_results(run, monkeypatch, earlier):
    line = "detect model a.mp4 -o out.csv --threshold 0" + " --overwrite" * earlier
    if earlier:
        write(Path("out.csv"), "old")
    press_ctrl_c(run, monkeypatch, line)
    assert rows(Path("out.interrupted.csv" if earlier else "out.csv").read_text())[-1][1] == "2"
    assert (Path("out.csv").read_text() == "old") == earlier
    run(f"{line} --resume")
    assert Path("out.csv").read_text() == run("detect model a.mp4 --threshold 0")


def test_a_resumed_run_keeps_its_crops_and_removes_older_ones(run, searches):
    run("detect model in --crops crops", ["old"])
    stop(run, searches, line := "detect model in -o out.csv --crops crops --threshold 0")
    run(f"{line} --resume")
    assert files("crops") == [f"{number}.png-001-red.png" for number in range(PICTURES)]


def test_a_forgotten_resume_loses_no_work(run, searches, caplog):
    stop(run, searches, "detect model in -o out.csv", 6)
    stop(run, searches, "detect model in -o out.csv", 1)
    assert "stop it and add --resume" in caplog.text
    stop(run, searches, "detect model in -o out.csv --threshold 0.1", 7)
    searches.clear()
    run("detect model in -o out.csv --resume --threads 1")
    assert len(searches) == PICTURES - 6
    assert Path("out.csv").read_text() == run("detect model in")
    assert not list(Path().glob("*.unfinished*"))


def test_runs_into_one_folder_keep_their_own_journals(run, searches):
    line = "detect model in/0.png in/1.png in/2.png -o out --to voc"
    stop(run, searches, line, 2)
    run("detect model in/3.png -o out --to voc --threads 1")
    run(f"{line} --resume --threads 1")
    assert len(searches) == 4
    assert sorted(files("out")) == [f"{number}.xml" for number in range(4)]


@pytest.mark.parametrize("resume", ["", "--resume"])
def test_files_with_the_name_of_a_journal_are_left_alone(run, resume):
    write(Path("out.csv.unfinished"), "my notes")
    Path("out.csv.unfinished-2").mkdir()
    run(f"detect model in -o out.csv {resume}")
    assert Path("out.csv.unfinished").read_text() == "my notes"
    assert len(list(Path().glob("out.csv*"))) == 3


def test_the_journal_of_a_link_is_beside_its_file(run, searches):
    Path("far").mkdir()
    Path("out.csv").symlink_to("far/real.csv")
    stop(run, searches, "detect model in -o out.csv")
    assert list(files("far")) == ["real.csv.unfinished"]


def test_an_output_with_the_longest_name(run):
    run(f"detect model in -o {(name := 'a' + 'é' * 125 + '.csv')}")
    assert Path(name).read_text() == run("detect model in")


def press_ctrl_c(run, monkeypatch, line):
    def press(progress, activity, done):
        progress.interrupted |= activity.endswith("frame 2")

    numbered_clip(Path("a.mp4"), 6)
    with monkeypatch.context() as patch:
        patch.setattr("findling.runtime.progress.Progress.report", press)
        with pytest.raises(KeyboardInterrupt):
            run(line)


def test_results_corrected_after_a_stop_are_not_replaced(run, monkeypatch):
    press_ctrl_c(run, monkeypatch, line := "detect model a.mp4 -o out.csv")
    write(Path("out.csv"), "corrected")
    later = Path("out.csv.unfinished").stat().st_mtime + 5
    os.utime("out.csv", (later, later))
    with pytest.raises(FindlingError, match="Add --overwrite"):
        run(f"{line} --resume")


def test_counts_for_a_device_still_go_there_after_ctrl_c(run, monkeypatch):
    write(Path("out.csv"), "old")
    Path("c.csv").symlink_to(os.devnull)
    press_ctrl_c(run, monkeypatch, "detect model a.mp4 -o out.csv --counts c.csv --overwrite")
    assert list(Path().glob("*.interrupted.*")) == [Path("out.interrupted.csv")]


def test_a_journal_cut_anywhere_gives_whole_results_with_every_column():
    parts, masks = [[[1, 2, 3, np.nan]]], np.arange(4, dtype=np.uint8).reshape(1, 2, 2)
    found = Detections([[0.1, 2, 3, 4]], [0.7], ["猫"], parts, [[0.25]], masks)
    journal = Journal(path := Path("a.unfinished"), {"model": "m"}, resume=False)
    with journal.open():
        for name in ("a\n.png", "b\udcff.png"):
            journal.add(FrameResult(Source(Path(name), Path(name)), 0, 9, 9, found, 0.7))
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 7), len(whole) - 1, len(whole)]:
        path.write_bytes(whole[:length])
        with (journal := Journal(path, {"model": "m"}, resume=True)).open():
            kept = [vars(result.found) for result in journal.results()]
        np.testing.assert_equal(kept, [vars(found)] * max(whole[:length].count(b"\n") - 1, 0))
