"""Each stage of detection against the outputs of voc-release5 itself."""

import json
from functools import cache

import numpy as np
import pytest
from PIL import Image

from findling.core.boxes import iou
from findling.core.logistic import logistic
from findling.dpm.dynamic import ABSENT, distance_transform
from findling.dpm.exchange.matlab import read_matlab_model
from findling.dpm.scoring import Scorer
from findling.features.hog import OUTSIDE, hog
from findling.features.resample import resize, to_planes

MODELS = ["car", "person", "bicycle", "inriaperson", "person_grammar"]
CROPS = ["crop_a", "crop_b", "crop_c"]
CROP_CASES = [("bicycle", "crop_a"), ("car", "crop_c")]
CASES = [(m, photo) for m in MODELS for photo in ("000034", "000061", "000084")] + CROP_CASES
ONE_BASED = np.array([1, 1, 0, 0])


@pytest.fixture(scope="module")
def golden(real_data):
    return real_data / "voc-release5"


@cache
def model(golden, name):
    return read_matlab_model(golden / "models" / f"{name}_final.mat")


def picture(golden, name):
    return np.array(Image.open(golden / "images" / f"{name}.png"))


@pytest.mark.parametrize("crop", CROPS)
def test_features_and_resizing(golden, crop):
    expected = np.load(golden / "features" / f"{crop}.npz")
    planes = to_planes(picture(golden, crop))
    for cell in (4, 8):
        np.testing.assert_allclose(hog(planes, cell), expected[f"features_sbin{cell}"], atol=1e-6)
    for index, scale in enumerate(expected["resize_scales"]):
        resized = resize(planes, scale).transpose(1, 2, 0)
        np.testing.assert_allclose(resized, expected[f"resize_{index}"], atol=1e-4)


@pytest.mark.parametrize("name", ["car", "inriaperson"])
@pytest.mark.parametrize("crop", CROPS)
def test_pyramid(golden, name, crop):
    expected = np.load(golden / "features" / f"{crop}.npz")
    detector = model(golden, name)
    pyramid, (pady, padx) = detector.pyramid, detector.class_models[0].grammar.padding
    assert (pady, padx) == (expected[f"{name}_pady"], expected[f"{name}_padx"])
    planes = to_planes(picture(golden, crop))
    levels = {
        first + octave * pyramid.interval: features
        for first in range(pyramid.interval)
        for octave, features in enumerate(pyramid.chain(planes, first))
    }
    scales = pyramid.cell / pyramid.cell_sizes(np.arange(len(levels)))
    np.testing.assert_allclose(scales, expected[f"{name}_scales"].ravel())
    for level, features in levels.items():
        shape = np.add(features.shape[:2], (2 * pady + 2, 2 * padx + 2))
        assert shape.tolist() == expected[f"{name}_shapes"][level][:2].tolist()
        sums = expected[f"{name}_channel_sums"][level][:OUTSIDE]
        assert features.sum() == pytest.approx(sums.sum(), rel=5e-3)
        if (key := f"{name}_level{level}") in expected and features.size:
            inner = expected[key][pady + 1 : -pady - 1, padx + 1 : -padx - 1]
            assert np.median(np.abs(features - inner)) < 1e-5


def test_bounded_distance_transform(golden):
    expected = np.load(golden / "features" / "bounded_dt.npz")
    rows, cols = expected["values"].shape
    scores = np.pad(expected["values"], ((4, 5), (4, 4)), constant_values=-np.inf)
    step = scores.shape[1]
    out = np.empty(rows * (cols + 16), np.float32)
    cost = expected["w"].ravel().astype(np.float32)
    out_step = distance_transform(
        scores.astype(np.float32).ravel(), 4 * step + 4, step, 1, rows, cols, cost, out
    )
    result = out[: rows * out_step].reshape(rows, out_step)[:, :cols]
    np.testing.assert_allclose(result, expected["out"], atol=1e-5)


@pytest.mark.parametrize(("name", "crop"), CROP_CASES)
def test_score_maps(golden, name, crop):
    """The first chain has no fractional resizing, so nothing but the scoring can differ there."""
    expected = np.load(golden / "detections" / f"{name}__{crop}_scores.npz")
    detector = model(golden, name)
    pyramid = detector.pyramid
    scorer = Scorer([detector.class_models[0].grammar], pyramid, choose=True)
    for first in range(pyramid.interval):
        maps = scorer.score(pyramid.chain(to_planes(picture(golden, crop)), first), first)
        for octave, (rows, cols, step) in enumerate(maps.shapes):
            truth = expected[f"level{first + octave * pyramid.interval}"]
            origin = maps.origins[octave, scorer.goals[0]]
            assert truth.shape == (rows, cols)
            if origin == ABSENT:
                assert not np.isfinite(truth).any()
                continue
            scores = maps.scores[origin:][: rows * step].reshape(rows, step)[:, :cols]
            finite = np.isfinite(truth)
            np.testing.assert_array_equal(np.isfinite(scores), finite)
            assert np.median(np.abs(scores[finite] - truth[finite])) < 5e-3
            if (first, octave) == (0, 1):
                np.testing.assert_allclose(scores, truth, rtol=1e-6, atol=1e-5)


def read_case(golden, name, photo):
    return json.loads((golden / "detections" / f"{name}__{photo}.json").read_text())


@pytest.mark.parametrize("name", MODELS)
def test_raw_detections(golden, name):
    errors, same_parses = [], []
    for photo in (photo for owner, photo in CASES if owner == name):
        case = read_case(golden, name, photo)
        search = model(golden, name).search(picture(golden, photo), case["threshold"] - 0.5)
        [(scorer, nodes, parses)] = search
        rows = {tuple(place[1:]): row for row, place in enumerate(parses.locations.tolist())}
        for raw in case["raw"]:
            row = rows[tuple(raw["level_y_x"])]
            errors.append(abs(parses.scores[row] - raw["score"]))
            filters = scorer.boxes(parses.leaves[row])[: len(raw["filters"])] + ONE_BASED
            gaps = np.abs(filters[:, None] - raw["filter_boxes"]).max(axis=2).min(axis=0)
            window = scorer.boxes(parses.locations[[row]])[0] + ONE_BASED
            same_parses.append(
                nodes.index(parses.locations[row, 0]) + 1 == raw["component"]
                and np.allclose(window, raw["box"], atol=0.01)
                and gaps.max() < 0.01
            )
    assert np.median(errors) <= 0.005
    assert max(errors) < 0.25
    assert np.mean(same_parses) > 0.85


@pytest.mark.parametrize(("name", "photo"), CASES)
def test_final_boxes(golden, name, photo):
    case = read_case(golden, name, photo)
    final = np.array([item["box"] for item in case["process"]]) - ONE_BASED
    margins = np.array([item["score"] for item in case["process"]])
    found = model(golden, name).detect(picture(golden, photo), float(logistic(case["threshold"])))
    overlaps = iou(final, found.boxes.astype(float))
    # Rounding noise moves a margin by up to 0.2, which reorders the clutter near the threshold.
    clear = case["threshold"] + 0.2
    assert (overlaps.max(axis=1)[margins > clear] > 0.75).all()
    assert (overlaps.max(axis=0)[found.scores > logistic(clear)] > 0.75).all()
    assert np.median(overlaps.max(axis=1)) > 0.999
