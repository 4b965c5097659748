"""What newcomers type before they have read the manual."""

import shutil
from importlib.metadata import version
from pathlib import Path

import pytest
from scenes import scenes

import findling
from findling import FindlingError
from findling.cli.main import app

STORED = Path(__file__).parents[1] / "stored/dpm-2.findling"


@pytest.fixture
def labels(tmp_path):
    return scenes(tmp_path, [["roof"], ["roof"]])


def test_a_path_will_do_for_a_model(labels, tmp_path):
    model, picture = findling.load("person"), tmp_path / "0.png"
    assert findling.evaluate("person", labels).ap == findling.evaluate(model, labels).ap
    [found] = findling.detect_each("person", [picture], threshold=0)
    assert found.scores.tolist() == model.detect(picture, 0).scores.tolist() != []
    assert [step.frame for step in findling.track(tmp_path, model="person")] == [0, 1]
    findling.export("person", tmp_path / "person.mat")
    assert findling.load(tmp_path / "person.mat").classes == ("person",)


@pytest.mark.parametrize("name", ["0.png", "."])
def test_pictures_in_the_place_of_the_model_are_not_called_damaged(labels, name):
    with pytest.raises(FindlingError, match="Name the model first"):
        findling.load(labels.parent / name)


def test_a_model_opens_under_the_name_of_a_video(tmp_path):
    assert findling.load(shutil.copy(STORED, tmp_path / "model.ts")).method == "dpm"


def test_a_list_of_pictures_is_sent_to_detect_each():
    with pytest.raises(FindlingError, match="detect_each"):
        findling.load(STORED).detect(["a.png", "b.png"])


def test_a_model_and_the_package_say_what_they_are():
    assert repr(findling.load("person")).startswith("<Model: dpm of ['person'], threshold 0.")
    assert findling.__version__ == version("findling")


def test_help_is_a_command_too(capsys):
    app(["help", "train"], result_action="return_value")
    assert "--budget" in capsys.readouterr().out
