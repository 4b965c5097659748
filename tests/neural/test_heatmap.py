import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from findling.core import boxes as geometry
from findling.neural.inference.heatmap import STRIDE, draw_heatmap, heatmap_to_boxes, watershed


def round_trip(boxes, class_ids, core=0.5):
    return heatmap_to_boxes(
        draw_heatmap(np.array(boxes), np.array(class_ids), (2, 30, 40), core), core
    )


@given(st.lists(st.floats(70, 170), min_size=2, max_size=2), st.floats(40, 130), st.floats(40, 130))
def test_a_box_comes_back_from_its_heat(centre, width, height):
    box = geometry.from_centres(np.array([centre]), np.array([[width, height]]))
    found, scores, class_ids = round_trip(box, [1])
    assert (scores.tolist(), class_ids.tolist()) == ([1], [1])
    assert np.abs(found - box).max() < STRIDE


def test_a_typical_box_comes_back_almost_exactly():
    random = np.random.default_rng(0)
    boxes = geometry.from_centres(
        random.uniform(70, 170, (50, 2)), random.uniform(40, 130, (50, 2))
    )
    assert np.median([geometry.iou(round_trip([box], [1])[0], box[None]) for box in boxes]) > 0.9


def test_touching_objects_are_split():
    boxes = np.array([[20.0, 20, 90, 90], [80, 24, 150, 94], [30, 85, 100, 155]])
    found, _, _ = round_trip(boxes, [0, 0, 0])
    assert len(found) == 3
    assert (geometry.iou(boxes, found).max(axis=1) > 0.8).all()


def test_objects_whose_cores_overlap_merge_unless_their_classes_differ():
    boxes = [[20.0, 20, 100, 100], [45, 20, 125, 100]]
    assert len(round_trip(boxes, [0, 0])[0]) == 1
    assert len(round_trip(boxes, [0, 1])[0]) == 2


def test_no_heat_is_no_boxes():
    assert heatmap_to_boxes(np.zeros((2, 3, 4), np.float32), 0.5)[0].shape == (0, 4)


@given(st.integers(0, 10**6))
def test_flooding_keeps_the_peaks_that_no_high_pass_joins_to_a_higher_one(seed):
    heat = np.random.default_rng(seed).uniform(0.05, 1, (2, 5, 6)).astype(np.float32)
    expected = []
    for cell, (plane, *spot) in enumerate(np.ndindex(heat.shape)):
        patches, _ = ndimage.label(heat[plane] >= 0.85 * float(heat[plane, *spot]))
        if heat[plane][patches == patches[*spot]].max() == heat[plane, *spot]:
            expected.append(cell)
    peaks = watershed(heat.ravel(), np.argsort(-heat.ravel()), 5, 6)
    assert np.unique(peaks).tolist() == expected
