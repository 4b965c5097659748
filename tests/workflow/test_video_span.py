import numpy as np
import pytest
from clips import number_on, numbered_clip

from findling import FindlingError, Footage
from findling.runtime.progress import Progress
from findling.workflow.video.span import SourcePosition, Span, play
from findling.workflow.video.still import gridded_frame


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 90), (" 1.5s", 1.5), (".5", 0.5), ("2,5", 2.5), ("1:05", 65), ("1:02:03.5", 3723.5)],
)
def test_times_as_people_type_them(text, seconds):
    assert Span.of(text, None, None).start == seconds


@pytest.mark.parametrize("text", ["-1", "1:75", "1:2:3:4", "nan", "5m"])
def test_other_text_is_no_time(text):
    with pytest.raises(FindlingError, match="not a time"):
        Span.of(None, text, None)


def test_progress_is_a_fraction_of_the_span_and_of_the_sources(tmp_path):
    fractions = []
    progress = Progress(lambda doing, done, left: fractions.append(done))
    list(
        play(
            Footage(numbered_clip(tmp_path / "clip.mp4")),
            Span(1, 1.2),
            progress,
            SourcePosition(1, 2),
        )
    )
    assert fractions == pytest.approx([0.5, 0.6, 0.7, 0.8, 0.9])


def test_the_grid_lies_over_the_frame_at_that_time_and_keeps_its_size(tmp_path):
    pixels = np.asarray(gridded_frame(numbered_clip(tmp_path / "clip.mp4"), "0:01", None))
    assert pixels.shape == (64, 96, 3)
    assert number_on(pixels) == 25
    assert np.flatnonzero(pixels[30, 60:, 0] > 100).size == 0  # Dark stripes, with no line.
    assert pixels[50, 70, 0] > 150 > pixels[49, 70, 0]
