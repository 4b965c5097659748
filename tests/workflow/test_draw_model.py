from dataclasses import dataclass, field, replace

import numpy as np
import pytest
from PIL import Image

import findling
from findling import Detections, FindlingError
from findling.cli.commands.show import show
from findling.drawing.canvas import colour_of
from findling.neural.inference.detector import NetworkDetector
from findling.workflow.model.model import Model
from findling.workflow.model.occlusion import occlusion_sensitivity
from findling.workflow.scaling.training_sizes import TrainingSizes


@dataclass
class MarkDetector:
    """It finds a square of 40 pixels beside each blue pixel, and scores its green mark."""

    rescales: bool = False
    min_side: int = 0
    classes: tuple = ("square",)
    threshold: float = 0.5
    tile: int = 300
    shapes: list = field(default_factory=list)

    def detect(self, picture, threshold):
        self.shapes.append(picture.shape[:2])
        corners = np.argwhere(picture[..., 2] == 255)[:, ::-1] + 10
        if min(picture.shape[:2]) < self.min_side:
            corners = corners[:0]
        marks = [picture[y : y + 40, x : x + 40, 1].max() for x, y in corners]
        scores = np.where(marks, 0.9, 0.1)
        return Detections(np.hstack([corners, corners + 40]), scores, ["square"] * len(scores))


def picture(*marks):
    """Squares in a row. Each has its mark in the middle of a (row, col) of a 5 x 5 grid."""
    pixels = np.zeros((240, 300, 3), np.uint8)
    for at, (row, col) in enumerate(marks):
        x, y = 20 + 100 * at, 50
        pixels[y - 10, x - 10, 2] = 255
        pixels[y + 8 * row + 3 : y + 8 * row + 5, x + 8 * col + 3 : x + 8 * col + 5, 1] = 200
    return pixels


def most_sensitive(model, pixels):
    measured = occlusion_sensitivity(model, pixels, model.search(pixels))
    assert [one.score for one in measured] == pytest.approx([0.9] * len(measured))
    return [np.argwhere(one.occluded == one.occluded.min()).mean(axis=0) for one in measured]


@pytest.mark.parametrize("detector", [MarkDetector(), MarkDetector(min_side=150)])
def test_the_score_falls_where_the_mark_is_covered(detector):
    model = Model("marks", detector).select_classes(rename={"square": "tile"})
    assert np.allclose(most_sensitive(model, picture((1, 3), (3, 2))), [(1, 3), (3, 2)], atol=0.5)


def test_a_detector_that_rescales_sees_whole_pictures_and_shares_them():
    model = Model("marks", detector := MarkDetector(rescales=True))
    assert np.allclose(most_sensitive(model, picture((1, 3), (3, 2))), [(1, 3), (3, 2)], atol=0.5)
    assert set(detector.shapes) == {(240, 300)}
    assert len(detector.shapes) < 2 * 25


def test_the_drawing_is_red_at_the_mark():
    def red_centre(mark):
        drawing = np.asarray(findling.draw_model(Model("marks", MarkDetector()), picture(mark)))
        return np.argwhere(drawing[..., 0] > drawing[..., 1].astype(int) + 100).mean(axis=0)

    down, across = red_centre((3, 1)) - red_centre((1, 3))
    assert down > 20
    assert across < -20


def test_a_frozen_network_shows_its_classes_to_scale():
    sizes = TrainingSizes((9, 9), False, (9, 9), (9, 9), 9, {"a": (20, 0.1), "b": (40, 0.1)})
    detector = NetworkDetector.__new__(NetworkDetector)  # Its graph is never run.
    vars(detector).update(classes=("a", "b"), threshold=0.5)
    model = Model("finder", detector, trained_on=frozenset("x"), training_sizes=sizes)
    drawing = np.asarray(findling.draw_model(model))
    small, large = ((drawing == colour_of(at)).all(axis=2).sum() for at in (0, 1))
    assert large / small == pytest.approx(4, rel=0.1)
    assert findling.draw_model(replace(model, training_sizes=None)).height < len(drawing)


def test_the_command_takes_a_model_and_then_a_picture(tmp_path, monkeypatch):
    model, path, output = Model("marks", MarkDetector()), tmp_path / "a.png", tmp_path / "b.png"
    monkeypatch.setattr("findling.cli.commands.show.load_model", lambda *_: model)
    Image.fromarray(picture((1, 1))).save(path)
    show(tmp_path / "model", path, output=output)
    assert np.array_equal(Image.open(output), findling.draw_model(model, path))
    with pytest.raises(FindlingError, match="is an input"):
        show(tmp_path / "model", path, output=path, overwrite=True)
    with pytest.raises(FindlingError, match="a model and then a still picture"):
        show(path, tmp_path / "model", output=output)
    with pytest.raises(FindlingError, match="finds nothing"):
        findling.draw_model(model, picture())
