"""Files that earlier releases wrote. They are never written again: a new format adds new ones.

Each trained one comes from six pictures of a roof by `scenes`: a DPM with `parts=2` and
`cache_mb=0.1`, and a network with `NETWORK`.
"""

import shutil
from pathlib import Path

import pytest
from PIL import Image
from scenes import scenes

import findling
from findling.core import modelfile
from findling.dpm.settings import DpmSettings
from findling.dpm.training import trainer
from findling.training.checkpoint import Checkpoint
from findling.training.context import TrainContext
from findling.workflow.methods import find_method

HERE = Path(__file__).parent
NETWORK = {"steps": 120, "batch": 4}


@pytest.fixture
def unseen(tmp_path):
    return scenes(tmp_path / "unseen", [["roof"]] * 4, seed=1)


def resuming(path, shares):
    ctx = TrainContext(report=lambda activity, done, *_: shares.append(done))
    return Checkpoint(path, resume=True).attach(ctx, identity={})


def test_a_model_of_format_1(unseen):
    model = findling.load(HERE / "dpm-1.findling")
    assert (model.classes, model.settings["parts"], len(model.trained_on)) == (("roof",), 2, 6)
    found = model.detect(unseen.parent / "0.png")
    assert found.parts.shape == (1, 3, 4)
    assert found.boxes[0] == pytest.approx([8.95, 8.14, 59.03, 58.06], abs=0.1)
    assert found.scores[0] == pytest.approx(0.911, abs=0.005)


def test_a_checkpoint_of_format_1(unseen, tmp_path):
    stored = modelfile.read(HERE / "dpm-1.checkpoint", "checkpoint")
    modelfile.write(tmp_path / "state", "checkpoint", stored)
    shares = []
    ctx = resuming(tmp_path / "state", shares)
    data = findling.read_dataset(scenes(tmp_path / "seen", [["roof"]] * 6))
    detector, *_ = trainer.train(data, DpmSettings(parts=2, cache_mb=0.1), ctx)
    assert min(shares) > 0.1
    assert findling.evaluate(findling.Model("dpm", detector), unseen).ap50 == 1


@pytest.mark.parametrize(
    ("method", "box", "score"),
    [("dpm", [9.27, 8.06, 65.13, 63.58], 0.997), ("heatmap", [8.68, 3.69, 59.95, 57.69], 1.000)],
)
def test_a_model_of_format_2(unseen, method, box, score):
    model = findling.load(HERE / f"{method}-2.findling")
    assert model.calibration
    assert model.training_sizes
    assert model.verdict.recall.value == 1
    found = model.detect(unseen.parent / "0.png")
    assert found.boxes[0] == pytest.approx(box, abs=0.1)
    assert found.scores[0] == pytest.approx(score, abs=0.005)


def test_a_model_of_format_4(unseen):
    """It is `dpm-2.findling`, saved with `rescale=True`."""
    model = findling.load(HERE / "dpm-4.findling")
    with Image.open(unseen.parent / "0.png") as picture:
        found = model.detect(picture.resize((3 * picture.width, 3 * picture.height)))
    assert model.rescale is True
    assert found.boxes[0] / 3 == pytest.approx([9.27, 8.06, 65.13, 63.58], abs=1)


@pytest.mark.parametrize(
    ("method", "settings"), [("dpm", {"parts": 2, "cache_mb": 0.1}), ("heatmap", NETWORK)]
)
def test_a_checkpoint_of_format_2(unseen, tmp_path, method, settings):
    shares = []
    ctx = resuming(shutil.copy(HERE / f"{method}-2.checkpoint", tmp_path / "state"), shares)
    data = findling.read_dataset(scenes(tmp_path / "seen", [["roof"]] * 6))
    module = find_method(method)
    detector, validation, *_ = module.train(data, module.parse_settings(settings), ctx)
    assert min(shares) > 0.1
    assert validation.held_out
    assert findling.evaluate(findling.Model(method, detector), unseen).ap50 == 1
