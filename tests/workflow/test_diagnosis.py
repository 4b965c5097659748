import math
from collections import Counter
from functools import partial
from itertools import cycle

import numpy as np
import pytest
from scripted import Scripted, install, patch_set
from simulated import evaluated, simulate, spoil

import findling
from findling.workflow.training.diagnosis import Diagnostician, TrainingRecord

NOISE = np.random.default_rng(0).normal(0, 0.1, 400)
FALLING = [(step, 2 - step / 400 + noise) for step, noise in enumerate(NOISE, 1)]
LEVEL = [(step, 1 + 1 / step + noise) for step, noise in enumerate(NOISE, 1)]
WEAK = {"skill": lambda size: 0.3, "clutter": -0.7}


def record(losses=FALLING, cut_short=False, method="finder", budget=60):
    settings = {"zoom": None} if losses else {}
    return TrainingRecord(method, settings, budget, cut_short, losses)


def diagnose(val, train, **training):
    diagnostician = Diagnostician(evaluated(*val), evaluated(*train), record(**training))
    return dict(diagnostician.diagnoses())


def alike(seed, **model):
    """Validation and training pictures, on which a model does equally well."""
    return simulate(8, seed=seed, **model), simulate(4, seed=100 + seed, **model)


def with_mistakes(samples, detections):
    kinds = cycle(["dropped", "wrong class", "shifted"])
    once = [spoil(sample, "dropped")[0] for sample in samples]
    return [spoil(sample, next(kinds))[0] for sample in once], detections


def usual_causes(make, **training):
    """The causes that most of ten samples get. No other may come up more often than by chance."""
    counts = Counter(cause for seed in range(10) for cause in diagnose(*make(seed), **training))
    assert all(count >= 8 or count <= 2 for count in counts.values()), counts
    return [cause for cause, count in counts.items() if count >= 8]


def test_a_good_model_has_no_diagnosis():
    assert usual_causes(alike, cut_short=True) == []


def test_undertraining():
    assert usual_causes(partial(alike, **WEAK)) == ["undertraining"]


@pytest.mark.parametrize(
    ("training", "remedy"),
    [
        ({}, "--budget, or train on from this model with --from MODEL."),
        ({"method": "dpm", "losses": (), "cut_short": True}, "short. Give it a larger --budget."),
        ({"method": "ssd", "budget": math.inf}, "--set steps=N."),
    ],
)
def test_the_remedy_for_undertraining_suits_the_method(training, remedy):
    assert diagnose(*alike(0, **WEAK), **training)["undertraining"].endswith(remedy)


@pytest.mark.parametrize("losses", [LEVEL, ()])
def test_a_poor_model_that_had_stopped_learning_has_no_diagnosis(losses):
    assert usual_causes(partial(alike, **WEAK), losses=losses) == []


def test_too_few_labels():
    def memorised(seed):
        return simulate(8, seed=seed, **WEAK), simulate(4, seed=seed)

    assert usual_causes(memorised) == ["too few labels"]


@pytest.mark.parametrize("sizes", [(6, 40), (4, 9)])
def test_small_objects(sizes):
    make = partial(alike, sizes=sizes, skill=lambda size: 3 if size > 20 else -1)
    assert usual_causes(make) == ["small objects"]
    assert "--set zoom=FACTOR, or allow more time" in diagnose(*make(0))["small objects"]


def test_the_smaller_of_large_objects_are_not_too_small():
    make = partial(alike, skill=lambda size: 3 if size > 50 else -1)
    assert usual_causes(make, losses=LEVEL) == []


def test_label_noise():
    def mislabelled(seed):
        return [with_mistakes(*pictures) for pictures in alike(seed)]

    assert usual_causes(mislabelled) == ["label noise"]


@pytest.mark.parametrize("objects", [1, 3, 12])
def test_one_hard_training_picture_is_no_evidence(objects):
    hard = simulate(1, objects, skill=lambda size: -9)
    assert evaluated(*hard).f1 == 0
    found = diagnose(simulate(8, **WEAK), hard, cut_short=True)
    assert "0.00" not in "".join(found.values())
    assert objects > 3 or not found


def test_a_model_keeps_its_diagnoses_and_its_losses(tmp_path, monkeypatch):
    def find_half(ctx):
        for index, found in ctx.validation.predictions.items():
            ctx.validation.predictions[index] = found[::2]

    install(monkeypatch, plain=Scripted(after=find_half, losses=FALLING))
    findling.train(patch_set(tmp_path, 40), "plain", output=tmp_path / "model")
    verdict = findling.load(tmp_path / "model").verdict
    assert verdict.diagnoses == ("undertraining",)
    assert "its loss was still falling" in str(verdict)
    assert len(verdict.losses) == 100
    assert verdict.losses[-1] == pytest.approx((400, np.mean(FALLING[-4:], axis=0)[1]), abs=1e-3)
