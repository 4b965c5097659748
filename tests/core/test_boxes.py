import numpy as np

from findling.core.boxes import fractions_inside, resized


def test_boxes_follow_each_side_of_their_picture():
    assert resized(np.array([[1.0, 2, 3, 4]]), (10, 20), (30, 10)).tolist() == [[3, 1, 9, 2]]


def test_the_share_of_a_box_in_the_picture():
    boxes = np.array([[1.0, 1, 5, 5], [-2, 16, 2, 24], [11, 0, 15, 5], [3, 3, 3, 3]])
    assert fractions_inside(boxes, 10, 20).tolist() == [1, 0.25, 0, 0]
