from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from scenes import scenes

import findling
from findling.runtime.budget import Budget
from findling.training.context import TrainContext
from findling.workflow.methods import find_method, installed_methods


@pytest.mark.parametrize("method", sorted({"dpm", "ism", "heatmap"} & set(installed_methods())))
def test_every_kind_of_method_says_that_crops_need_negatives(tmp_path, caplog, method):
    data = findling.read_dataset(scenes(tmp_path, [["roof"]] * 2))
    crops = [replace(s, boxes=np.array([[0.0, 0, s.width, s.height]])) for s in data]
    module = find_method(method)
    with suppress(findling.FindlingError):  # The budget ends it before any learning.
        module.train(
            replace(data, samples=tuple(crops)),
            module.parse_settings({}),
            TrainContext(budget=Budget(0)),
        )
    assert "The boxes of roof fill the pictures" in caplog.text
