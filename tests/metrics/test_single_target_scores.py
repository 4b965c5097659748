import numpy as np
import pytest

from findling.errors import FindlingError
from findling.metrics.single_target import precision_curve, score_single_target, success_curve

TRUTH = np.array([[0, 0, 100, 100]] * 3 + [[np.nan] * 4])
BOXES = np.array([[0, 0, 100, 100], [0, 0, 100, 52], [np.nan] * 4, [0, 0, 1, 1]])


def test_curves_leave_out_unlabelled_frames_and_count_misses():
    assert (3 * precision_curve(BOXES, TRUTH)).tolist() == [1] * 24 + [2] * 27
    assert (3 * success_curve(BOXES, TRUTH)).tolist() == [2] * 11 + [1] * 9 + [0]
    score = score_single_target(BOXES, TRUTH)
    assert (score.precision, score.success_auc) == pytest.approx((1 / 3, 31 / 63))


def test_nothing_to_score_is_an_error():
    with pytest.raises(FindlingError, match="2 tracked boxes and 4 true"):
        score_single_target(BOXES[:2], TRUTH)
    with pytest.raises(FindlingError, match="No tracked frame has a true box"):
        score_single_target(BOXES[3:], TRUTH[3:])
