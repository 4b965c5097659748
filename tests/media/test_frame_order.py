from pathlib import Path

import pytest
from clips import number_on, numbered
from PIL import Image

from findling import FindlingError, Footage
from findling.media.video.frame_order import in_frame_order


@pytest.mark.parametrize(
    "stems",
    [
        "9.875 10.0 10.125 10.25 10.5",
        "t0s_cam1 t0.25s_cam1 t0.5s_cam1 t1s_cam1",
        "take1.1 take1.2 take1.9 take1.10 take1.11",
        "frame.2 frame.9 frame.11",
        "2026.12.31_23.59.59 2027.01.01_00.00.09 2027.01.01_00.00.10",
        "31-12-2026_23-59 01-01-2027_00-00 02-01-2027_00-00",
        "12.30.2026 12.31.2026 01.01.2027",
        "at_12.59.59_AM at_1.00.00_AM at_12.00.00_PM at_1.00.00_PM",
    ],
)
def test_frames_play_in_the_order_of_time(tmp_path, stems):
    for index, stem in enumerate(stems.split()):
        Image.fromarray(numbered(index)).save(tmp_path / f"{stem}.png")
    shown = [number_on(frame.pixels) for frame in Footage(tmp_path).frames()]
    assert shown == list(range(len(stems.split())))


def test_dates_are_refused_only_where_their_reading_decides_the_order():
    files = [Path("01-02-2027.png"), Path("02-02-2027.png")]
    assert in_frame_order(files[::-1]) == files
    with pytest.raises(FindlingError, match="the day or the month first"):
        in_frame_order([*files, Path("01-03-2027.png")])


def test_masks_that_are_named_after_their_frames_are_not_played(tmp_path):
    for name in ("1.png", "1_mask.png", "2.png"):
        Image.fromarray(numbered(0)).save(tmp_path / name)
    with pytest.raises(FindlingError, match=r"such as 1\.png and 1_mask\.png"):
        Footage(tmp_path)
