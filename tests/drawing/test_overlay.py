import numpy as np

from findling import Detections
from findling.drawing.overlay import colour_of, draw_detections, font

BLACK = np.zeros((120, 160, 3), np.uint8)


def test_box_parts_and_caption_are_drawn_on_a_copy():
    parts = [[[50, 60, 70, 80], [np.nan] * 4]]
    drawn = np.asarray(
        draw_detections(BLACK, Detections([40, 40, 120, 100], [0.9], ["cat"], parts))
    )
    colour = colour_of("cat")
    assert tuple(drawn[99, 119]) == tuple(drawn[70, 40]) == tuple(drawn[70, 50]) == colour
    assert not drawn[70, 60].any()
    assert not drawn[100:].any()
    assert len(np.unique(drawn[30:40, 45:70].reshape(-1, 3), axis=0)) > 2  # Letters on their tab.
    assert not BLACK.any()


def test_a_class_keeps_its_colour_whatever_else_is_found():
    both = Detections([[10, 30, 50, 60], [90, 70, 130, 110]], [0.9, 0.8], ["cat", "dog"])
    for classes in ((), ("cat", "dog")):
        together, alone = (draw_detections(BLACK, found, classes) for found in (both, both[1]))
        assert alone.getpixel((90, 100)) == together.getpixel((90, 100))
        assert together.getpixel((10, 50)) != together.getpixel((90, 100))


def test_a_caption_stays_within_the_picture():
    drawn = np.asarray(draw_detections(BLACK, Detections([155, -9, 170, 3], [0.5], ["zèbre 猫"])))
    assert drawn[6, 125:155].any()


def test_nothing_found_draws_nothing():
    assert np.array_equal(draw_detections(BLACK, Detections()), BLACK)


def test_letters_beyond_ascii_have_shapes_of_their_own():
    assert len({bytes(font(20).getmask(letter)) for letter in "éüжμ"}) == 4
