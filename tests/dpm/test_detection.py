from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import correlate as slide

import findling
from findling.dpm.correlation import correlate, prepare_bank
from findling.dpm.scoring import Parses
from findling.dpm.searching import _narrow
from findling.dpm.visualise import draw_model
from findling.features.hog import OUTSIDE

shapes = st.tuples(st.integers(1, 17), st.integers(1, 17))


@given(st.integers(0, 99), st.lists(shapes, min_size=1, max_size=10), st.integers(1, 50))
def test_correlation_on_tiles_is_sliding(seed, filter_shapes, width):
    random = np.random.default_rng(seed)
    features = random.random((random.integers(1, 40), width, 32), np.float32)
    filters = [random.normal(0, 0.1, (*shape, 32)).astype(np.float32) for shape in filter_shapes]
    maps = np.zeros((len(filters), len(features) + 7, width + 5), np.float32)
    correlate(features, prepare_bank(filters), maps, 4, 3)
    padded = np.pad(features - (np.arange(32) == OUTSIDE), [(4, 20), (3, 20), (0, 0)])
    for weights, found in zip(filters, maps, strict=True):
        expected = slide(padded, weights, "valid")[: found.shape[0], : found.shape[1], 0]
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.fixture(scope="module")
def car(real_data):
    return findling.load(real_data / "voc-release5/models/car_final.mat")


@pytest.fixture(scope="module")
def street(real_data):
    return real_data / "voc-release5/images/000034.png"


def same(first, second):
    return all(
        (a.shape, a.tobytes()) == (b.shape, b.tobytes())
        for a, b in zip(vars(first).values(), vars(second).values(), strict=True)
    )


def test_the_threshold_only_filters(car, street):
    everything = car.detect(street, threshold=0)
    for threshold in (0.25, float(everything.scores[1])):
        assert same(car.detect(street, threshold), everything[everything.scores >= threshold])


def test_joining_in_an_order_is_joining_and_then_indexing():
    random = np.random.default_rng(0)
    whole = Parses(random.random(9), random.random((9, 4)), random.random((9, 3, 6)))
    groups, order = [whole[:4], whole[4:4], whole[4:]], random.permutation(9)
    np.testing.assert_equal(vars(Parses.join(groups)), vars(whole))
    np.testing.assert_equal(vars(Parses.join(groups, order)), vars(whole[order]))


@pytest.mark.parametrize("column", [7, 40_000])
def test_narrowed_leaves_keep_their_values(column):
    leaves = np.int32([[[-1, 2, 3, 4, -4, 4]], [[1, 2, 3, column, 0, 0]]])
    whole = Parses(np.zeros(2), leaves[:, 0, :4], leaves)
    np.testing.assert_equal(Parses.join([_narrow(whole[:1]), _narrow(whole[1:])]).leaves, leaves)


def test_boxes_are_the_same_however_many_are_predicted_at_once(car, street, monkeypatch):
    expected = car.detect(street, 0.1).boxes
    monkeypatch.setattr("findling.dpm.detector._BOXES_AT_ONCE", 50)
    np.testing.assert_allclose(car.detect(street, 0.1).boxes, expected, atol=1e-3)


def test_an_imported_model_survives_saving(car, street, tmp_path):
    car.save(tmp_path / "car.findling")
    assert same(findling.load(tmp_path / "car.findling").detect(street), car.detect(street))


def test_threads_change_nothing(car, street, monkeypatch):
    monkeypatch.setenv("FINDLING_THREADS", "1")
    alone = car.detect(street)
    monkeypatch.setenv("FINDLING_THREADS", "3")
    with ThreadPoolExecutor(2) as pool:
        assert all(same(found, alone) for found in pool.map(car.detect, [street] * 2))


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (500, 3), (20, 20), (41, 41)])
def test_tiny_pictures_hold_no_confident_detection(car, shape):
    found = car.detect(np.full((*shape, 3), 128, np.uint8), threshold=0.5)
    assert found.boxes.shape == (0, 4)


def test_a_picture_past_the_limit_is_refused(car):
    with pytest.raises(findling.FindlingError, match="at most 200 million"):
        car.detector.detect(np.broadcast_to(np.uint8(0), (15000, 15000, 3)), 0.5)


@pytest.mark.parametrize("name", ["car", "person_grammar"])
def test_a_visualisation_shows_strokes(real_data, name):
    model = findling.load(real_data / f"voc-release5/models/{name}_final.mat")
    shades = np.asarray(model.detector.visualise())
    assert shades.min() == 0
    assert len(np.unique(shades)) > 100


def test_a_visualisation_spells_accented_names():
    [grammar] = findling.load("person").detector.grammars
    assert draw_model({"Bär": grammar}) != draw_model({"Bür": grammar})
