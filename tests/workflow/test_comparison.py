import json

import pytest
from scripted import BlindSettings, Scripted, install, patch_set

import findling
from findling import FindlingError
from findling.cli.main import app


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return patch_set(tmp_path_factory.mktemp("patches"), 20)


@pytest.fixture(autouse=True)
def scripts(monkeypatch):
    def crash(ctx):
        raise MemoryError

    def dawdle(ctx):
        ctx.budget.clock.started -= ctx.budget.seconds

    scripts = {
        "broken": Scripted(before=crash),
        "blind": Scripted(BlindSettings),
        "slow": Scripted(before=dawdle),
        "plain": Scripted(),
    }
    install(monkeypatch, **scripts)
    return scripts


def test_every_method_gets_a_row_and_the_best_wins(labels, scripts):
    comparison = findling.compare(labels)
    plain, blind, broken, slow = comparison.entries
    assert [entry.method for entry in comparison.entries] == ["plain", "blind", "broken", "slow"]
    assert plain.ap50 > 0.9 > 0.51 > blind.ap50
    assert (plain.megabytes, plain.remark, comparison.objects) == (0.004, "", 24)
    assert (broken.ap50, broken.remark[:18]) == (None, "The memory ran out")
    assert (slow.ap50, slow.remark[:15]) == (None, "Too little time")
    assert "plain, because it had the best AP50 of 2 methods" in str(comparison.winner.verdict)
    assert len({script.contexts[0].validation.held_out for script in scripts.values()}) == 1


def test_time_that_one_method_leaves_goes_to_the_rest(labels, scripts):
    findling.compare(labels, budget=4000)
    budgets = [script.contexts[0].budget.seconds / 0.95 for script in scripts.values()]
    assert budgets == pytest.approx([1000, 1333, 2000, 2100], rel=0.02)


def test_the_time_to_load_a_trainer_is_shared(labels, scripts, monkeypatch):
    monkeypatch.setattr(
        "findling.workflow.training.trial._load_trainer", {"slow": 600, "plain": 0}.get
    )
    findling.compare(labels, ["slow", "plain"], budget=4000)
    budgets = [scripts[name].contexts[0].budget.seconds / 0.95 for name in ("slow", "plain")]
    assert budgets == pytest.approx([1700, 1785], rel=0.02)


def test_a_setting_goes_to_the_methods_that_know_it(labels, scripts):
    comparison = findling.compare(labels, ["plain", "blind"], blind_to=0, own_threshold=0.6)
    assert comparison.winner.settings == {"own_threshold": 0.6}
    assert comparison.models["blind"].settings == {"own_threshold": 0.6, "blind_to": 0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["plain", "blnd"]}, "Did you mean 'blind'"),
        ({"blind_to": "red"}, "Setting blind_to=red"),
        ({"own_treshold": 0.5}, "Did you mean 'own_threshold'"),
        ({"budget": 0}, "above 0"),
        ({"goal": "best"}, "The goal is"),
        ({"methods": "slow"}, "No method gave a model to compare. slow: Too little time"),
    ],
)
def test_refusals(labels, scripts, options, message):
    with pytest.raises(FindlingError, match=message):
        findling.compare(labels, **options)
    assert not scripts["plain"].contexts


def test_two_pictures_are_too_few(tmp_path):
    with pytest.raises(FindlingError, match="No picture can be held out"):
        findling.compare(patch_set(tmp_path, 2))


def test_the_command(labels, scripts, tmp_path, capsys, monkeypatch):
    def run(*arguments):
        app(["compare", *map(str, [labels, *arguments])], result_action="return_value")
        return capsys.readouterr().out

    monkeypatch.setattr("os.environ", {})
    table = run("-o", tmp_path / "best", "--device", "cpu", "--budget", 1e5).splitlines()
    assert [line.split()[0] for line in table[2:]] == ["method", "plain", "blind", "broken", "slow"]
    assert "Too little time" in table[-1]
    assert (findling.load(tmp_path / "best").method, scripts["blind"].contexts[0].device) == (
        "plain",
        "cpu",
    )
    summary = json.loads(run("--json", "--method", "blind", "--method", "broken", "--budget", 1e5))
    assert (summary["winner"], summary["pictures"]) == ("blind", 4)
    assert [entry["f1"] is None for entry in summary["entries"]] == [False, True]
