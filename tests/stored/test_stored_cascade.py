"""`cascade-3.findling` is `dpm-2.findling`, saved with `cascade=True`. Never write it again."""

from pathlib import Path

import numpy as np
import pytest
from scenes import scenes

import findling
from findling.dpm.detector import search_floor
from findling.features.resample import to_planes


def test_a_cascade_of_format_3(tmp_path):
    model = findling.load(Path(__file__).with_name("cascade-3.findling"))
    pixels = model.read(scenes(tmp_path, [["roof"]], seed=1).parent / "0.png")
    pixels = np.pad(pixels, [(0, 300), (0, 300), (0, 0)], "edge")  # Or pruning would not pay.
    assert 0 < model.detector.searcher.cost(to_planes(pixels), search_floor(0.9)) < 1
    found = model.detector.detect(pixels, 0.9)
    assert found.boxes[0] == pytest.approx([9.27, 8.06, 65.13, 63.58], abs=0.1)
    exact = model.detector.with_cascade(False).detect(pixels, 0.9)
    assert found.scores[0] == pytest.approx(exact.scores[0])
