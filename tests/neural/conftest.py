import numpy as np
import pytest
from scenes import scenes

import findling
from findling.neural.augment.sample import View

_OVERFITTING_STEPS = {"finder": 150, "heatmap": 150, "ssd": 100, "yolo1": 200, "yolo2": 150}


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return scenes(tmp_path_factory.mktemp("shapes"), [["roof", "right"], ["right"], ["roof"]] * 2)


@pytest.fixture(scope="session")
def trained(shapes):
    """Gives the model of a method, trained once."""
    models = {}

    def model(method):
        if method not in models:
            steps = _OVERFITTING_STEPS[method]
            models[method] = findling.train(shapes, method, steps=steps, batch=4)
        return models[method]

    return model


@pytest.fixture(scope="session")
def view():
    """Makes a blank view with the given boxes."""

    def make(side, boxes=(), kinds=None, ignored=()):
        boxes, ignored = (np.array(each, float).reshape(-1, 4) for each in (boxes, ignored))
        zeros = np.zeros(len(boxes), int)
        kinds = zeros if kinds is None else np.array(kinds, int)
        return View(np.zeros((3, side, side), np.float32), boxes, kinds, zeros, ignored, ())

    return make
