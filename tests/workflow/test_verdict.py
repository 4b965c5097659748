from dataclasses import replace

import pytest
from scripted import Scripted, install, patch_set

import findling
from findling import FindlingError
from findling.core import modelfile
from findling.workflow.methods import MethodChoice
from findling.workflow.training import request


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    return findling.read_dataset(patch_set(tmp_path_factory.mktemp("seen"), 60))


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    return findling.read_dataset(patch_set(tmp_path_factory.mktemp("unseen"), 60, seed=1))


@pytest.fixture(autouse=True)
def method(monkeypatch):
    install(monkeypatch, plain=(script := Scripted()))
    return script


def test_the_threshold_fits_and_the_intervals_cover(seen, unseen):
    model = findling.train(seen, "plain")
    result = findling.evaluate(model, unseen)
    uncalibrated = findling.evaluate(replace(model, calibration=None), unseen)
    assert uncalibrated.f1 + 0.1 < result.best_f1 - 0.05 < result.f1
    assert result.ap == uncalibrated.ap
    for name in ("precision", "recall", "count_error"):
        estimate = getattr(model.verdict, name)
        assert estimate.low < getattr(result, name) < estimate.high < estimate.low + 0.5
    assert "72 objects in 12 validation" in str(model.verdict)


def test_the_verdict_has_the_metrics_that_evaluate_gives_on_those_pictures(seen, method):
    model = findling.train(seen, "plain")
    val = tuple(seen.samples[index] for index in method.contexts[0].validation.val_indices)
    result, verdict = findling.evaluate(model, replace(seen, samples=val)), model.verdict
    assert (result.precision, result.recall) == (verdict.precision.value, verdict.recall.value)
    assert (result.count_error, result.threshold) == (verdict.count_error.value, verdict.threshold)
    assert (result.ap50, result.ap) == pytest.approx((verdict.ap50, verdict.ap), abs=1e-3)
    found = [str(name) for sample in val for name in model.detect(sample.path).labels]
    assert verdict.count_bias == result.count_bias == pytest.approx(len(found) / 72 - 1)
    for name, row in verdict.per_class.items():
        assert row.count_bias == pytest.approx(found.count(name) / 36 - 1)
        assert [name, *row.cells] in [line.split() for line in str(verdict).splitlines()]
    assert list(verdict.per_class) == ["red", "green"]


@pytest.mark.parametrize(
    ("goal", "target"), [("recall=0.98", 0.98), ("Recall = 60%", 0.6), ("precision=0.7", 0.7)]
)
def test_goals_are_met_on_other_pictures(seen, unseen, goal, target):
    result = findling.evaluate(findling.train(seen, "plain", goal=goal), unseen)
    reached = result.precision if "precision" in goal else result.recall
    assert reached == pytest.approx(target, abs=0.12 if target < 0.9 else 0.02)


def test_the_count_is_unbiased(seen, unseen):
    model = findling.train(seen, "plain", goal="count")
    assert sum(len(model.detect(sample.path)) for sample in unseen) == pytest.approx(360, rel=0.08)


@pytest.mark.parametrize("goal", ["recall", "recall=90", "recall=nan", "f1=1", "speed=0.5", ""])
def test_a_bad_goal_is_refused_before_training(seen, method, goal):
    with pytest.raises(FindlingError, match=r"as in recall=0\.9"):
        findling.train(seen, "plain", goal=goal)
    assert not method.contexts


def test_a_goal_out_of_reach_is_reported(seen):
    shifted = [replace(s, boxes=s.boxes + 5 * (s.labels == "red")[:, None]) for s in seen]
    model = findling.train(replace(seen, samples=tuple(shifted)), "plain", goal="recall=0.9")
    assert "No threshold gives a recall of 90%" in str(model.verdict)
    assert model.verdict.recall.value == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize(
    ("pictures", "learnt", "advice"),
    [
        (60, "training", "should help"),
        (60, "all", "gain little"),
        (10, "all", "narrow these intervals"),
    ],
)
def test_whether_more_labels_would_help(seen, method, pictures, learnt, advice):
    def memorise(ctx):
        for index in (
            ctx.validation.train_probe_indices
            if learnt == "training"
            else ctx.validation.predictions
        ):
            sample = seen.samples[index]
            ctx.validation.predictions[index] = findling.Detections(
                sample.boxes, [0.9] * 6, sample.labels
            )
        for index in ctx.validation.val_indices if learnt == "training" else ():
            ctx.validation.predictions[index] = ctx.validation.predictions[index][::2]

    method.after = memorise
    model = findling.train(replace(seen, samples=seen.samples[:pictures]), "plain")
    assert advice in model.verdict.advice


def test_a_model_that_finds_nothing_still_gets_a_verdict(seen, monkeypatch):
    monkeypatch.setattr("scripted.StorableDetector.detect", lambda *_: findling.Detections())
    for goal in ("f1", "count", "recall=0.5", "precision=0.5"):
        verdict = findling.train(seen, "plain", goal=goal).verdict
        assert (verdict.precision, verdict.recall.value, verdict.count_error.value) == (None, 0, 1)
        assert "nothing was found" in str(verdict)


def test_too_few_pictures_are_not_measured(seen):
    model = findling.train(replace(seen, samples=seen.samples[:2]), "plain")
    assert (model.calibration, model.verdict.recall, model.threshold) == (None, None, 0.3)
    assert "no picture could be held out" in str(model.verdict)
    assert model.verdict.scarce == {"red": 6, "green": 6}


def test_a_goal_that_could_not_be_applied_is_reported(seen):
    model = findling.train(replace(seen, samples=seen.samples[:2]), "plain", goal="recall=0.9")
    assert "goal, a recall of 90%, was therefore not applied" in str(model.verdict)


def test_a_run_that_stops_before_validation_is_not_measured(seen, method):
    method.before = lambda ctx: ctx.budget.progress.interrupt()
    with pytest.raises(KeyboardInterrupt) as stop:
        findling.train(seen, "plain")
    assert stop.value.model.calibration is None
    assert "Nothing was measured" in str(stop.value.model.verdict)
    assert "stopped too soon" in str(stop.value.model.verdict)


def test_a_resumed_run_keeps_its_validation(seen, method, tmp_path, monkeypatch):
    options = {"checkpoint": tmp_path / "state", "resume": True}
    unbroken = findling.train(seen, "plain", **options)
    monkeypatch.setattr("scripted.StorableDetector.detect", None)
    resumed = findling.train(seen, "plain", budget=15, **options)
    assert (resumed.calibration, resumed.verdict) == (unbroken.calibration, unbroken.verdict)


def test_a_checkpoint_without_validation_holds_nothing_out(seen, method, tmp_path):
    findling.train(seen, "plain", checkpoint=(path := tmp_path / "state"))
    header = modelfile.read(path, "checkpoint").header
    del header["exam"]
    modelfile.write(path, "checkpoint", modelfile.StateDict(header, {}))
    model = findling.train(seen, "plain", checkpoint=path, resume=True)
    assert (model.calibration, method.contexts[1].validation.held_out) == (None, frozenset())


def test_auto_gives_its_reason_and_a_saved_model_keeps_it(seen, method, monkeypatch, tmp_path):
    monkeypatch.setattr(request, "choose_method", lambda _: MethodChoice("plain", "it is quick."))
    model = findling.train(seen, device="cpu")
    assert (method.contexts[0].budget.seconds, method.contexts[0].device) == (120, "cpu")
    model.save(tmp_path / "model")
    loaded = findling.load(tmp_path / "model")
    assert (loaded.calibration, loaded.verdict) == (model.calibration, model.verdict)
    assert str(loaded.verdict).startswith("Method: plain, because it is quick.")
