import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from label_files import write

from findling import FindlingError
from findling.media.sources import expand_sources, natural_key


def names(paths, **options):
    return [source.name.as_posix() for source in expand_sources(paths, **options)]


def test_folders_are_searched_in_natural_order_without_hidden_files(tmp_path):
    wanted = ["a/1.png", "frame2.JPG", "Frame3.jpeg", "frame10.jpg"]
    for name in [*wanted, "._frame2.JPG", ".git/a.png", "__MACOSX/a.png", "Thumbs.db", "a.txt"]:
        write(tmp_path / name, "")
    assert names([tmp_path]) == wanted


@given(st.lists(st.text("aB 0129.٣", max_size=6)))
def test_the_natural_key_sorts_as_lists_of_text_and_numbers_do(words):
    def obvious(word):
        pieces = re.split(r"(\d+)", word.casefold())
        return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], word

    assert sorted(words, key=natural_key) == sorted(words, key=obvious)


def test_equal_names_in_different_folders_stay_apart_and_repeats_count_once(tmp_path):
    first, second = write(tmp_path / "x/a.png", ""), write(tmp_path / "y/a.png", "")
    assert names([first.parent, second, tmp_path / "y/../x/a.png"]) == ["x/a.png", "y/a.png"]
    assert names([second]) == ["a.png"]


def test_links_are_followed_but_not_in_circles(tmp_path):
    write(tmp_path / "store/a.png", "")
    (tmp_path / "in").mkdir()
    (tmp_path / "in/linked").symlink_to(tmp_path / "store")
    (tmp_path / "store/back").symlink_to(tmp_path / "in")
    assert names([tmp_path / "in"]) == ["linked/a.png"]


def test_empty_and_missing_sources(tmp_path):
    with pytest.raises(FindlingError, match="no pictures in"):
        expand_sources([tmp_path])
    with pytest.raises(FindlingError, match="no file or folder"):
        expand_sources([tmp_path / "gone"])


def test_files_that_may_be_pictures_are_not_silently_skipped(tmp_path, caplog):
    for name in ["a.png", "a.txt", "labels.json"]:
        write(tmp_path / name, "")
    assert (names([tmp_path]), caplog.text) == (["a.png"], "")
    for name in ["b.CZI", "c.czi", "d.mp4"]:
        write(tmp_path / name, "")
    assert names([tmp_path]) == ["a.png"]
    assert f"3 (.czi 2, .mp4 1; first: {tmp_path / 'b.CZI'})" in caplog.text
