"""A joint deep detector of format 3, from six pictures of a roof. Its layers were made narrow."""

from pathlib import Path

import pytest
from scenes import scenes

import findling


def test_a_udn_model_of_format_3(tmp_path):
    model = findling.load(Path(__file__).with_name("udn-3.findling"))
    found = model.detect(scenes(tmp_path, [["roof"]], seed=1).with_name("0.png"))
    assert model.detector.proposer.method == "dpm"
    assert found.boxes[0] == pytest.approx([14.57, 6.94, 58.23, 50.87], abs=0.1)
    assert found.scores[0] == pytest.approx(0.991, abs=0.005)
    assert found.parts[0, 0] == pytest.approx([19.03, 15.54, 40.61, 24.2], abs=0.1)
    assert found.visibility[0, :2] == pytest.approx([0.96, 0.91], abs=0.01)
