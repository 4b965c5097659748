from pathlib import Path

import pytest
from scripted import Scripted, install, patch_set

import findling
from findling import FindlingError
from findling.cli.main import app


@pytest.fixture(autouse=True)
def labels(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    install(monkeypatch, plain=Scripted())
    return patch_set(Path("data"), 6)


def test_several_sources_give_one_model_with_its_file_and_report(labels):
    more = findling.read_dataset(patch_set(Path("more"), 4, seed=1))
    model = findling.train([labels, more], "plain", output="m.findling", report="m.html")
    assert len(model.trained_on) == 10
    assert findling.load("m.findling").verdict == model.verdict
    assert sorted(path.name for path in Path().glob("m.*")) == ["m.findling", "m.html"]


def test_a_named_checkpoint_is_kept_beside_the_output(labels):
    for seed in range(2):
        findling.train(labels, "plain", seed=seed, output="m.findling", checkpoint="state")
    assert Path("state").is_file()


def test_a_comparison_writes_its_winner_and_report(labels):
    Path("elsewhere").mkdir()
    moved = labels.rename("elsewhere/labels.json")
    findling.compare(moved, images="data", output="best.findling", report="best.html")
    assert findling.load("best.findling").method == "plain"
    assert "plain" in Path("best.html").read_text(encoding="utf-8")


def test_a_ranking_survives_an_output_that_fails(labels, monkeypatch):
    install(monkeypatch, plain=Scripted(after=lambda ctx: Path("best").write_text("another's")))
    with pytest.raises(FindlingError, match="Something else wrote") as failure:
        findling.compare(labels, output="best")
    assert failure.value.comparison.winner.method == "plain"


@pytest.mark.parametrize("function", [findling.train, findling.compare])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"data": 3}, "The data is 3"),
        ({"data": []}, "The data is"),
        ({"budget": "60"}, "The budget is '60'"),
        ({"seed": 0.5}, "The seed is 0.5"),
        ({"goal": None}, "The goal is"),
        ({"progress": True}, "Give a function"),
        ({"output": 3}, "must be a path"),
        ({"split": "val"}, "val"),
        ({"output": "data/labels.json", "overwrite": True}, "is an input"),
        ({"output": "data/0.png", "overwrite": True}, "is an input"),
    ],
)
def test_a_wrong_argument_is_refused(labels, function, arguments, cause):
    method = {"method" if function is findling.train else "methods": "plain"}
    with pytest.raises(FindlingError, match=cause):
        function(**{"data": labels} | method | arguments)


def test_a_setting_cannot_stand_for_an_option(monkeypatch):
    monkeypatch.setattr("os.environ", {})
    with pytest.raises(FindlingError, match="Unknown setting 'checkpoint'"):
        app(["train", "data", "-o", "m", "--method", "plain", "--set", "checkpoint=state"])
