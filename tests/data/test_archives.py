"""A ZIP archive reads as its folder does, within limits."""

import shutil
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZipFile, ZipInfo

import pytest
from label_files import BOX, FORMATS, YOLO_ROW, objects_of, one_cat, pictures

from findling import FindlingError, read_dataset
from findling.data.reading import archives


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def archive_of(folder, members, compression=ZIP_DEFLATED):
    with ZipFile(path := folder / "export.zip", "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def files_in(folder):
    return [path.name for path in folder.rglob("*") if not path.is_dir()]


@pytest.mark.parametrize("name", FORMATS)
def test_an_archive_reads_as_its_folder(tmp_path, name):
    one_cat(tmp_path / "in/set", name)
    archive = shutil.make_archive(tmp_path / "download/export", "zip", tmp_path / "in")
    for path in (archive, tmp_path / "download"):
        assert objects_of(read_dataset(path)) == objects_of(read_dataset(tmp_path / "in"))
    assert files_in(tmp_path / "download") == ["export.zip"]


def test_labels_alone_find_the_pictures_beside_them_and_never_go_stale(tmp_path):
    pictures(folder := tmp_path / "in", "photos/a.png")
    for label in ("cat", "dog"):
        archive = archive_of(folder, {"labels\\a.txt": f"{label} {YOLO_ROW}"})
        assert objects_of(read_dataset(archive)) == [(label, BOX)]


@pytest.mark.parametrize("name", ["../x.txt", "a/../../x.txt", "..\\x.txt", "C:x.txt", "{}/x.txt"])
def test_nothing_is_written_outside_its_folder(tmp_path, name):
    with pytest.raises(FindlingError, match="outside its folder"):
        read_dataset(archive_of(tmp_path, {"a.txt": "", name.format(tmp_path): ""}))
    assert files_in(tmp_path) == ["export.zip"]


def test_a_link_is_not_followed(tmp_path):
    link = ZipInfo("link")
    link.external_attr = 0o120777 << 16
    with pytest.raises(FindlingError, match="Cannot unpack"):
        read_dataset(archive_of(tmp_path, {link: str(tmp_path), "link/x.txt": ""}))
    assert files_in(tmp_path) == ["export.zip"]


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_UNPACKED_BYTES", "_SMALL_BYTES"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(archives, limit, 1)
    with pytest.raises(FindlingError, match="the limit of"):
        read_dataset(archive_of(tmp_path, {"a.txt": " " * 10**6, "b.txt": ""}))
    assert files_in(tmp_path) == ["export.zip"]


def test_archives_that_cannot_be_unpacked(tmp_path):
    with pytest.raises(FindlingError, match="unusual compression"):
        read_dataset(path := archive_of(tmp_path, {"a.txt": "x"}, ZIP_BZIP2))
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(FindlingError, match="cut short"):
        read_dataset(path)
