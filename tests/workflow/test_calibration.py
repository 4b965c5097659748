import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from findling import Detections
from findling.core.logistic import logistic
from findling.metrics.match_table import MatchTable
from findling.training.logistic_regression import fit_logistic
from findling.workflow.model.calibration import Calibration
from findling.workflow.training.calibration_fit import fit_calibration
from findling.workflow.training.thresholds import Goal

shifts = st.floats(-3, 3)
calibrations = st.builds(
    Calibration,
    st.just(0.5),
    shifts,
    shifts,
    st.floats(0.4, 4),
    st.fixed_dictionaries({"a": shifts}),
)


@given(calibrations, st.sampled_from("ab"))
def test_the_order_within_a_class_stays(calibration, name):
    scores = np.array([1, *logistic(np.linspace(12, -70, 500)), 0], np.float32)
    probabilities = calibration.apply(Detections(np.zeros((502, 4)), scores, [name] * 502)).scores
    assert (np.diff(probabilities) < 0).all()
    assert (probabilities[0], probabilities[-1]) == (1, 0)


@given(calibrations, st.floats(0, 1))
def test_the_raw_threshold_loses_nothing_and_adds_little(calibration, threshold):
    scores = np.repeat(logistic(np.linspace(16, -30, 2000)), 2)
    found = Detections(np.zeros((4000, 4)), scores, ["a", "b"] * 2000)
    above = calibration.apply(found.at_least(floor := calibration.raw_threshold(threshold)))
    assert len(above.at_least(threshold)) == len(calibration.apply(found).at_least(threshold))
    highest = calibration.probabilities(np.full(2, floor), np.array(["a", "b"])).max()
    assert highest == pytest.approx(threshold, abs=1e-3)


def test_the_regression_is_scikit_learns():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(300, 4))
    truth = random.random(300) < logistic(inputs @ [2, -1, 0, 0.5])
    oracle = LogisticRegression(C=0.4, fit_intercept=False, tol=1e-10).fit(inputs, truth)
    assert fit_logistic(inputs, truth, 0.4) == pytest.approx(oracle.coef_[0], abs=1e-4)


def distorted(pictures):
    """Matches whose raw logits are half the true ones, and 0.5 too high in the second class."""
    random, count = np.random.default_rng(0), 4 * pictures
    true, class_ids = random.normal(0, 2, count), np.arange(count) % 2
    right, image_ids = random.random(count) < logistic(true), np.arange(count) // 4
    objects = np.zeros((pictures, 2), int)
    np.add.at(objects, (image_ids[right], class_ids[right]), 1)
    return MatchTable(
        logistic(true / 2 + class_ids / 2), right, class_ids, image_ids, objects
    ), logistic(true)


def test_a_model_that_is_far_too_modest_still_gets_a_useful_threshold():
    match_table, _ = distorted(8)
    match_table = match_table.rescored(match_table.scores * 1e-5)
    calibration = fit_calibration(match_table, ["a", "b"], 0.2)
    probabilities = calibration.probabilities(
        match_table.scores, np.array(["a", "b"])[match_table.class_ids]
    )
    assert (
        match_table.rescored(probabilities).at(calibration.threshold).f1 > match_table.peak.f1 - 0.1
    )


def test_many_pictures_give_the_true_probabilities():
    match_table, probabilities = distorted(2000)
    calibration = fit_calibration(match_table, "ab", 0.5)
    fitted = calibration.probabilities(
        match_table.scores, np.array(["a", "b"])[match_table.class_ids]
    )
    assert np.abs(fitted - probabilities).max() < 0.04


def test_without_evidence_the_threshold_is_the_detectors_own():
    match_table = distorted(6)[0]
    faint = MatchTable(
        match_table.scores / 1000,
        match_table.true_positive & False,
        match_table.class_ids,
        match_table.pictures,
        match_table.objects,
    )
    calibration = fit_calibration(faint, "ab", 0.3)
    assert calibration.raw_threshold(calibration.threshold) == pytest.approx(0.3, abs=1e-3)


def test_a_timid_model_that_got_nothing_right_still_finds_something():
    scores, none = np.linspace(0.07, 0.01, 7, dtype=np.float32), np.zeros(7, int)
    match_table = MatchTable(scores, none.astype(bool), none, none, np.array([[3]]))
    calibration = fit_calibration(match_table, ["a"], own_threshold=0.3)
    assert 1 <= np.count_nonzero(scores >= calibration.raw_threshold(calibration.threshold)) <= 3


def test_a_threshold_that_is_given_up_passes_the_detection_that_replaces_it():
    scores, none = np.array([0.0347, 0.01], np.float32), np.zeros(2, int)
    match_table = MatchTable(scores, np.array([True, False]), none, none, np.array([[1]]))
    assert Goal().threshold(match_table) == (0.034, True)


def one_class(scores, right, pictures, objects):
    class_ids = np.zeros(len(scores), int)
    return MatchTable(scores, right, class_ids, pictures, np.array(objects)[:, None])


def test_objects_in_one_picture_move_the_calibration_less_than_in_many():
    scores, right = np.full(40, 0.4), np.ones(40, bool)
    together = one_class(scores, right, np.zeros(40, int), [40])
    apart = one_class(scores, right, np.arange(40), [1] * 40)
    levels = [fit_calibration(table, ["a"], 0.4).level for table in (together, apart)]
    assert 0 < levels[0] < levels[1] - 0.1


def test_for_counting_false_detections_make_up_for_missed_objects():
    scores = np.concatenate([np.linspace(0.95, 0.8, 300), np.linspace(0.3, 0.02, 400)])
    table = one_class(scores, np.arange(700) < 300, np.arange(700) % 100, [4] * 100)
    found = [np.sum(scores >= Goal(goal).threshold(table)[0]) for goal in ("f1", "count")]
    assert found == [300, pytest.approx(400, abs=20)]


@pytest.mark.parametrize(("target", "reached"), [(0.4, True), (0.9, False)])
def test_a_precision_out_of_reach_is_not_claimed(target, reached):
    table = one_class(np.full(20, 0.5), np.arange(20) < 10, np.arange(20) % 10, [1] * 10)
    assert Goal("precision", target).threshold(table)[1] is reached
