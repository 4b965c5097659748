from types import SimpleNamespace

import numpy as np
import pytest
from scenes import scenes

import findling
from findling.neural.augment.sample import Crop

_OVERFITTING_STEPS = {"finder": 60, "heatmap": 150, "ssd": 100, "yolo1": 200, "yolo2": 150}


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return scenes(tmp_path_factory.mktemp("shapes"), [["roof", "right"], ["right"], ["roof"]] * 2)


@pytest.fixture(scope="session")
def trained(shapes):
    """Gives the model of a method, trained once."""
    models = {}

    def model(method):
        if method not in models:
            models[method] = findling.train(
                shapes, method, steps=_OVERFITTING_STEPS[method], batch=4
            )
        return models[method]

    return model


@pytest.fixture
def steps(monkeypatch):
    """Notes the `learner` of a run, and its biases and gains `before` and `after` each step."""
    from findling.neural.training.learner import Learner  # The tests of Darknet need no PyTorch.

    noted, step = SimpleNamespace(after=[]), Learner.step

    def weights(learner):
        named = learner.network.named_parameters()
        return {name: weight.detach().clone() for name, weight in named if weight.ndim == 1}

    def noting(learner, *arguments):
        if not noted.after:
            noted.learner, noted.before = learner, weights(learner)
        step(learner, *arguments)
        noted.after.append(weights(learner))

    monkeypatch.setattr(Learner, "step", noting)
    return noted


@pytest.fixture(scope="session")
def crop():
    """Makes a blank crop with the given boxes."""

    def make(side, boxes=(), class_ids=None, ignored=()):
        boxes, ignored = (np.array(each, float).reshape(-1, 4) for each in (boxes, ignored))
        zeros = np.zeros(len(boxes), int)
        class_ids = zeros if class_ids is None else np.array(class_ids, int)
        return Crop(np.zeros((3, side, side), np.float32), boxes, class_ids, zeros, ignored, ())

    return make
