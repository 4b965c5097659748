"""The stored files come from six pictures of a roof by `scenes`, with `entries=60`."""

import shutil
from pathlib import Path

import pytest
from scenes import scenes

import findling
from findling.ism import method
from findling.training.checkpoint import Checkpoint
from findling.training.context import TrainContext

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def unseen(tmp_path):
    return scenes(tmp_path / "unseen", [["roof"]] * 4, seed=1)


def test_a_model_of_format_3(unseen):
    found = findling.load(STORED / "ism-3.findling").detect(unseen.parent / "0.png")
    assert found.boxes.ravel() == pytest.approx([7.73, 4.49, 61.79, 58.60], abs=0.2)
    assert found.scores[0] == pytest.approx(1, abs=0.005)
    assert (found.masks > 127).mean() > 0.95


def test_a_checkpoint_of_format_3(unseen, tmp_path):
    fractions = []
    ctx = TrainContext(report=lambda activity, done: fractions.append(done))
    path = shutil.copy(STORED / "ism-3.checkpoint", tmp_path / "state")
    ctx = Checkpoint(path, resume=True).attach(ctx, {})
    data = findling.read_dataset(scenes(tmp_path / "seen", [["roof"]] * 6))
    detector, validation, *_ = method.train(data, method.parse_settings({"entries": 60}), ctx)
    assert min(fractions) > 0.4
    assert validation.done
    assert findling.evaluate(findling.Model("ism", detector), unseen).ap50 == 1
