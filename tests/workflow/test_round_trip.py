"""The methods that need no download, from labels to a loaded model. The quick tests include it."""

import numpy as np
import pytest
from scenes import scenes

import findling


@pytest.mark.parametrize(
    ("method", "settings"),
    [("dpm", {"parts": 2}), ("ism", {"entries": 100}), ("heatmap", {"steps": 20, "batch": 2})],
)
def test_a_trained_model_detects_the_same_once_loaded(method, settings, tmp_path):
    labels, picture = scenes(tmp_path, [["roof"]] * 4), tmp_path / "0.png"
    model = findling.train(labels, method, output=tmp_path / "model", **settings)
    found = model.detect(picture, 0)
    assert set(found.labels) == {"roof"}
    np.testing.assert_equal(vars(findling.load(tmp_path / "model").detect(picture, 0)), vars(found))
