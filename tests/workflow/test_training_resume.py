"""When a checkpoint is written, what it carries over, and which runs may resume from it."""

from dataclasses import replace

import pytest
from patches import save_picture
from scripted import Scripted, install, patch_set

import findling
from findling import FindlingError
from findling.core.modelfile import StateDict
from findling.training.checkpoint import Checkpoint
from findling.training.context import TrainContext


@pytest.fixture
def data(tmp_path):
    return findling.read_dataset(patch_set(tmp_path / "data", 6))


@pytest.fixture(autouse=True)
def method(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    install(monkeypatch, plain=(script := Scripted()), other=Scripted())
    return script


def train(data, method="plain", **options):
    return findling.train(data, method, checkpoint="state", resume=True, **options)


@pytest.mark.parametrize(
    ("changed", "options"),
    [("method", {"method": "other"}), ("settings", {"own_threshold": 0.4}), ("seed", {"seed": 1})],
)
def test_a_run_with_other_arguments_does_not_resume(data, changed, options):
    train(data)
    with pytest.raises(FindlingError, match=f"the {changed} changed"):
        train(data, **options)


def test_a_moved_box_or_an_edited_picture_is_other_data(data):
    train(data)
    first, *others = data
    with pytest.raises(FindlingError, match="the data changed"):
        train(replace(data, samples=(replace(first, boxes=first.boxes + 1), *others)))
    save_picture(first.path)
    with pytest.raises(FindlingError, match="the data changed"):
        train(data)


def test_a_resumed_run_knows_the_first_budget_and_that_it_was_cut_short(data, method):
    method.before = lambda ctx: ctx.budget.mark_cut_short()
    train(data, budget=30)
    method.before = None
    train(data, budget=500)
    resumed = method.contexts[1]
    assert (resumed.first_budget, resumed.budget.seconds) == (30, 500)
    assert resumed.budget.cut_short


def test_saving_takes_a_small_fraction_of_the_time_unless_it_is_forced(tmp_path, clock):
    def state():
        saved_at.append(clock.now)
        clock.now += 1
        return StateDict({}, {})

    saved_at, ctx = [], Checkpoint(tmp_path / "state").attach(TrainContext(), {})
    for clock.now, force in ((0, False), (10, False), (30, False), (35, True)):
        ctx.save(state, ctx.validation, force)
    assert saved_at == [0, 30, 35]
