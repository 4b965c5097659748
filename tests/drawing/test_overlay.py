import numpy as np

from findling import Detections
from findling.drawing.canvas import colour_of, font
from findling.drawing.grid import draw_grid
from findling.drawing.overlay import draw_objects, tint

BLACK = np.zeros((120, 160, 3), np.uint8)


def test_box_parts_and_caption_are_drawn_on_a_copy():
    parts = [[[50, 60, 70, 80], [np.nan] * 4]]
    drawn = np.asarray(draw_objects(BLACK, Detections([40, 40, 120, 100], [0.9], ["cat"], parts)))
    colour = colour_of("cat")
    assert tuple(drawn[99, 119]) == tuple(drawn[70, 40]) == tuple(drawn[70, 50]) == colour
    assert not drawn[70, 60].any()
    assert not drawn[100:].any()
    assert len(np.unique(drawn[30:40, 45:70].reshape(-1, 3), axis=0)) > 2  # Letters on their tab.
    assert not BLACK.any()


def test_a_class_keeps_its_colour_whatever_else_is_found():
    both = Detections([[10, 30, 50, 60], [90, 70, 130, 110]], [0.9, 0.8], ["cat", "dog"])
    for classes in ((), ("cat", "dog")):
        together, alone = (draw_objects(BLACK, found, classes) for found in (both, both[1]))
        assert alone.getpixel((90, 100)) == together.getpixel((90, 100))
        assert together.getpixel((10, 50)) != together.getpixel((90, 100))


def test_a_caption_stays_within_the_picture():
    drawn = np.asarray(draw_objects(BLACK, Detections([155, -9, 170, 3], [0.5], ["zèbre 猫"])))
    assert drawn[6, 125:155].any()


def test_heat_and_a_grid_are_drawn_on_copies():
    assert tint(BLACK, np.ones((1, 3, 4), np.float32)).any()
    assert draw_grid(BLACK).getbbox()
    assert not BLACK.any()


def test_nothing_found_draws_nothing():
    assert np.array_equal(draw_objects(BLACK, Detections()), BLACK)


def test_letters_beyond_ascii_have_shapes_of_their_own():
    assert len({bytes(font(20).getmask(letter)) for letter in "éüжμ"}) == 4


def test_a_mask_is_tinted_and_outlined():
    mask = np.zeros((1, 4, 4), np.uint8)
    mask[0, 1:3, 1:3] = 255
    found = Detections([40, 30, 120, 110], [0.9], ["cat"], masks=mask)
    drawn, colour = np.asarray(draw_objects(BLACK, found)), np.array(colour_of("cat"))
    assert np.array_equal(drawn[70, 60], colour)
    assert np.allclose(drawn[70, 80], 0.35 * colour, atol=1)
    assert not drawn[70, 50].any()


def test_a_hidden_part_is_hatched_except_where_a_smaller_one_is_seen():
    parts = [[[45, 45, 115, 95], [50, 50, 80, 70], [np.nan] * 4]]
    found = Detections([40, 40, 120, 100], [0.9], ["cat"], parts, [[0.1, 0.9, np.nan]])
    drawn = np.asarray(draw_objects(BLACK + 100, found))
    assert np.unique(drawn[75:95, 45:115]).tolist() == [55, 255]
    assert (drawn[50:70, 50:80] == 100).all()  # It has no outline either.
