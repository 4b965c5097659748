from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from scenes import scenes

import findling
from findling.workflow.methods import installed_methods


@pytest.mark.parametrize("method", sorted({"dpm", "ism", "heatmap"} & set(installed_methods())))
def test_every_kind_of_method_says_that_crops_need_negatives(tmp_path, caplog, method):
    data = findling.read_dataset(scenes(tmp_path, [["roof"]] * 2))
    crops = [replace(s, boxes=np.array([[0.0, 0, s.width, s.height]])) for s in data]
    with suppress(findling.FindlingError):  # The budget ends it before any learning.
        findling.train(replace(data, samples=tuple(crops)), method, budget=1e-6)
    assert "The boxes of roof fill the pictures" in caplog.text
