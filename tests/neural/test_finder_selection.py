"""What `finder` chooses for itself: its levels, its input size, and whether to use DINOv2."""

import signal

import numpy as np
import pytest
from scenes import scenes

import findling
from findling import FindlingError
from findling.neural.models import dino
from findling.neural.models.backbones import DownloadError
from findling.neural.models.finder import selection
from findling.neural.models.finder.head import FinderHead
from findling.neural.models.finder.recipe import recipe
from findling.neural.models.finder.weights import initial_weights
from findling.neural.settings import FinderSettings
from findling.neural.training.latency import LatencyLimit
from findling.neural.training.learner import Network
from findling.training.context import TrainContext

QUICK = {"steps": 12, "batch": 2}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """Objects that are small beside their pictures."""
    return scenes(tmp_path_factory.mktemp("small"), [["roof"] * 40] * 6, sides=(20, 24))


@pytest.fixture
def trial(monkeypatch):
    """Lets a short schedule have a trial, in which DINOv2 leaves a given fraction of the error."""
    monkeypatch.setattr(selection, "_MIN_STEPS_TO_TRY", 1)
    monkeypatch.setattr(selection, "_TRIAL_STEPS", (2, 2))
    monkeypatch.setattr(selection, "_VALIDATION_BATCHES", 1)
    return lambda ratio: monkeypatch.setattr(
        FinderHead, "error", lambda head, *_: ratio if head.neck.dino else 1.0
    )


@pytest.fixture
def pace(monkeypatch):
    """A machine that takes 1 ms for 1,000 pixels of input, and 100 ms for the transformer."""

    def measure(limit, detector):
        return detector.transform.size[0] ** 2 / 1000 + 100 * (b"context" in detector.runner.graph)

    monkeypatch.setattr(LatencyLimit, "measure", measure)


@pytest.mark.parametrize(
    ("zoom", "strides"), [(0.25, (4, 16)), (1, (8, 16)), (2, (8, 32))], ids=str
)
def test_the_levels_follow_the_sizes_of_the_objects(shapes, zoom, strides):
    made = recipe(findling.read_dataset(shapes), FinderSettings(zoom=zoom), TrainContext())
    assert (made.head.strides[0], made.backbone.strides[-1]) == strides


def test_every_pretrained_weight_has_its_place(shapes):
    made = recipe(findling.read_dataset(shapes), FinderSettings(zoom=2), TrainContext())
    own = {name: tuple(tensor.shape) for name, tensor in Network(made).state_dict().items()}
    expected = {name: shape for name, shape in own.items() if "class" not in name}
    assert {name: array.shape for name, array in made.weights.items()} == expected


@pytest.mark.parametrize(("ratio", "is_used"), [(0.5, True), (0.95, False)])
def test_the_transformer_must_be_worth_its_time(shapes, trial, caplog, ratio, is_used):
    caplog.set_level("INFO", "findling")
    trial(ratio)
    model = findling.train(shapes, **QUICK)
    assert (b"context" in model.detector.runner.graph) == is_used
    assert model.settings["context"] == (dino.TRANSFORMER if is_used else "none")
    assert f"context={model.settings['context']}" in caplog.text
    assert model.verdict.losses[-1][0] == pytest.approx(QUICK["steps"], abs=1)


def test_a_real_trial_finds_no_use_for_it_on_plain_shapes(small, trial, tmp_path):
    model = findling.train(small, output=tmp_path / "m.findling", **QUICK)
    assert model.settings["context"] == "none"
    assert (tmp_path / "m.findling").stat().st_size < 6e6


def test_the_stored_choices_give_the_same_model_again(shapes, trial):
    trial(0.5)
    first = findling.train(shapes, **QUICK)
    again = findling.train(shapes, **first.settings)
    assert again.settings == first.settings
    assert again.detector.transform == first.detector.transform
    assert again.detector.weights.keys() == first.detector.weights.keys()


def test_a_resumed_run_keeps_what_the_trial_chose(shapes, trial, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background shell ignores it.
    trial(2)
    options = QUICK | {"checkpoint": tmp_path / "state"}

    def interrupt(doing, done, left):
        if done > 0.4:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        findling.train(shapes, progress=interrupt, **options)
    trial(0.5)
    assert findling.train(shapes, resume=True, **options).settings["context"] == "none"


def test_a_transformer_that_was_not_asked_for_may_be_missing(shapes, trial, monkeypatch, caplog):
    def offline(*_):
        raise DownloadError(dino.TRANSFORMER)

    monkeypatch.setattr(dino, "_load_both", offline)
    assert findling.train(shapes, **QUICK).settings["context"] == "none"
    assert "without the DINOv2 features" in caplog.text


@pytest.mark.parametrize("latency", [20, 60, 1000])
def test_the_model_meets_the_latency_and_uses_most_of_it(shapes, pace, trial, latency):
    trial(0.95)
    model = findling.train(shapes, latency=latency, **QUICK)
    assert model.settings["input_size"] == model.detector.transform.size[0]
    if latency < 100:
        assert 0.7 * latency < LatencyLimit.measure(None, model.detector) <= latency
    assert (model.settings["context"] == "none") == (latency < 100)


def test_a_latency_that_no_size_meets_is_refused(shapes, pace):
    with pytest.raises(FindlingError, match="too short"):
        findling.train(shapes, latency=50, context=dino.TRANSFORMER, **QUICK)


def test_another_backbone_gets_no_weights_that_read_the_default_ones_maps():
    default, other = (initial_weights(["a"], FinderSettings(backbone=n), None) for n in (None, "x"))
    assert 0 < len(other) < len(default)
    assert not [name for name in other if ".norm." in name or "lateral" in name]


def test_a_latency_at_which_the_objects_vanish_is_refused(small, pace):
    with pytest.raises(FindlingError, match=r"too short .* takes \d+ ms"):
        findling.train(small, latency=2, **QUICK)


def test_the_time_of_a_large_picture_is_that_of_all_its_tiles(trained, shapes, monkeypatch):
    monkeypatch.setattr("timeit.repeat", lambda run, **_: [0.003, 0.002 + 0 * len(run())])
    detector, data = trained("heatmap").detector, findling.read_dataset(shapes)
    overlap = round(max(np.ptp(s.boxes.reshape(-1, 2, 2), axis=1).max() for s in data))
    for tiles in 1, 3:
        picture = np.zeros((50, tiles * (detector.tile - overlap) + overlap, 3), np.uint8)
        limit = LatencyLimit(9, data, lambda path, picture=picture: picture)
        assert limit.measure(detector) == pytest.approx(2 * tiles, rel=0.01)
