import numpy as np
import pytest
from PIL import Image

import findling
from findling import Detections, FindlingError
from findling.drawing.canvas import BACKGROUND, colour_of
from findling.drawing.legend import add_legend
from findling.drawing.overlay import draw_objects

BLACK = np.zeros((400, 400, 3), np.uint8)
COLOUR = colour_of("cat")


def cats(count, **columns):
    corners = 20 + 60 * np.transpose(np.divmod(np.arange(count), 6))
    return Detections(np.hstack([corners, corners + 40]), [0.9] * count, ["cat"] * count, **columns)


def drawn(found, style=None, pixels=BLACK):
    return np.asarray(draw_objects(pixels, found, style=style))


@pytest.mark.parametrize(
    ("count", "side", "style"),
    [(6, 400, "captions"), (30, 400, "outlines"), (2, 120, "outlines"), (1, 70, "captions")],
)
def test_only_a_crowded_picture_loses_its_captions(count, side, style):
    pixels = BLACK[:side, :side].copy()
    assert np.array_equal(drawn(cats(count), None, pixels), drawn(cats(count), style, pixels))


@pytest.mark.parametrize(
    ("style", "edge", "caption", "centre"),
    [("captions", 2, 1, 0), ("boxes", 2, 0, 0), ("outlines", 1, 0, 0), ("dots", 0, 0, 1)],
)
def test_each_style_draws_its_own_marks(style, edge, caption, centre):
    marked = drawn(cats(1), style).any(axis=2)
    assert (marked[40, 20:30].sum(), marked[:20].any(), marked[40, 40]) == (edge, caption, centre)


def test_outlines_follow_a_mask_and_fall_back_on_the_box():
    masks = np.zeros((2, 4, 4), np.uint8)
    masks[0, 1:3, 1:3] = 255
    marked = drawn(cats(2, masks=masks), "outlines").any(axis=2)
    assert np.flatnonzero(marked[40]).tolist() == [30, 49]
    assert np.flatnonzero(marked[100]).tolist() == [20, 59]


def test_lines_stay_thin_around_small_objects_in_a_vast_picture():
    marked = drawn(cats(1), "outlines", np.zeros((70, 10_000, 3), np.uint8)).any(axis=2)
    assert marked[40].sum() == 4


def test_the_legend_lies_below_the_picture_and_gives_the_count():
    with_legend = np.asarray(findling.draw(BLACK, cats(30)))
    assert np.array_equal(with_legend[:400], findling.draw(BLACK, cats(30), legend=False))
    expected = add_legend(Image.new("RGB", (400, 400)), {"cat": 30}, {"cat": COLOUR})
    assert np.array_equal(with_legend[400:], np.asarray(expected)[400:])
    assert (with_legend[400:] == COLOUR).all(axis=2).any()


def test_the_legend_wraps_and_shows_the_count_after_a_long_name():
    def legend(counts):
        colours = dict.fromkeys(counts, COLOUR)
        return np.asarray(add_legend(Image.new("RGB", (100, 1)), counts, colours))[1:]

    assert not np.array_equal(legend({"long " * 50: 3}), legend({"long " * 50: 4}))
    assert len(legend({"cats": 10, "dogs": 20})) > 2 * len(legend({"cats": 10}))
    assert (legend({}) != BACKGROUND).any()


def test_an_unknown_style_is_refused():
    with pytest.raises(FindlingError, match="no style 'dot'"):
        findling.draw(BLACK, cats(1), style="dot")
