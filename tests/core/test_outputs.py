import errno
import sys
from pathlib import Path

import pytest
from PIL import Image

from findling import FindlingError
from findling.core.outputs import LABELS, claim, growing, keep_earlier, replacing
from findling.media.pictures.writing import DRAWING, save_picture


@pytest.fixture(params=["with links", "without links"])
def path(request, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    if request.param == "without links":
        monkeypatch.setattr(Path, "hardlink_to", refuse)
    return tmp_path / "found.csv"


def write(path, text):
    with replacing(path) as draft:
        draft.write_text(text)


def texts(path):
    return {file.name: file.read_text() for file in path.parent.iterdir()}


@pytest.mark.skipif(sys.platform == "win32", reason="the modes are POSIX's")
def test_a_private_file_is_replaced_by_a_private_one(path):
    path.touch(0o600)
    claim(path, LABELS, overwrite=True)
    write(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("existed", [False, True])
def test_a_file_that_changed_since_the_claim_stays_and_so_does_the_result(path, existed):
    if existed:
        write(path, "old")
    claim(path, LABELS, overwrite=True)
    path.write_text("another run's")
    with pytest.raises(FindlingError, match=r"this run is in .*found\.conflict\.csv"):
        write(path, "ours")
    assert texts(path) == {"found.csv": "another run's", "found.conflict.csv": "ours"}


def test_the_same_bytes_are_no_conflict(path):
    for _ in range(2):
        write(path, "same")
    assert texts(path) == {"found.csv": "same"}


def test_a_part_replaces_neither_the_whole_nor_an_earlier_part(path):
    write(path, "whole")
    for part in "ab":
        claim(path, LABELS, overwrite=True)
        keep_earlier(path)
        write(path, part)
    parts = {"found.interrupted.csv": "a", "found.interrupted-2.csv": "b"}
    assert texts(path) == {"found.csv": "whole", **parts}


def test_a_growing_file_replaces_the_earlier_one_only_at_its_end(path):
    write(path, "old")
    claim(path, LABELS, overwrite=True)
    with growing(path) as file:
        file.write_text("new")
        assert texts(path) == {"found.csv": "old", "found.interrupted.csv": "new"}
    assert texts(path) == {"found.csv": "new"}


@pytest.mark.parametrize(
    "suffix", ["png", "JPG", "tif", "webp", "avif", "gif", "jp2", "bmp", "ppm"]
)
def test_our_drawings_are_told_from_other_pictures(tmp_path, suffix):
    path, image = tmp_path / f"a.{suffix}", Image.effect_noise((160, 160), 90).convert("RGB")
    for _ in range(2):
        claim(path, DRAWING, overwrite=False)
        save_picture(image, path)
    with Image.open(path) as drawing:
        assert drawing.convert("RGB").size == image.size
    image.save(path)
    with pytest.raises(FindlingError, match="is not a drawing that Findling wrote"):
        claim(path, DRAWING, overwrite=False)
