import resource
import signal

import pytest
from commands import start
from PIL import Image
from scenes import scenes

import findling

SIGNAL_AT_THE_FIRST_CHECKPOINT = """
import signal
from findling.core import modelfile
store = modelfile.store
def store_and_signal(*arguments):
    modelfile.store = store
    store(*arguments)
    signal.raise_signal(signal.{})
modelfile.store = store_and_signal
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenes(tmp_path / "data", [["roof", "left"]] * 6)


def test_train_evaluate_detect_and_show(findling_command, tmp_path):
    trained = findling_command(
        "train", "data", "--method", "dpm", "-o", "m.findling", "--set", "parts=2"
    )
    assert (trained.returncode, trained.stdout) == (0, "")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "m.findling"]
    assert "trained on 6" in findling_command("evaluate", "m.findling", "data").stdout
    assert findling_command("detect", "m.findling", "data/0.png").stdout.count("\n") == 3
    assert findling_command("show", "m.findling", "-o", "m.png").returncode == 0
    assert Image.open("m.png").width > 300
    assert "End it in .png" in findling_command("show", "m.findling", "-o", "m.what").stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_the_old_model_and_resumes(findling_command, tmp_path, stop):
    model, checkpoint = tmp_path / "m.findling", tmp_path / "m.findling.checkpoint"
    findling.load("person").save(model)
    earlier = model.read_bytes()
    arguments = ["train", "data", "--method", "dpm", "-o", model.name]
    process = start(" ".join(arguments), SIGNAL_AT_THE_FIRST_CHECKPOINT.format(stop.name))
    assert "Traceback" not in process.communicate()[1]
    assert model.read_bytes() == earlier
    assert process.returncode == (130 if stop == signal.SIGTERM else -stop)
    if stop == signal.SIGTERM:
        assert findling.load("m.interrupted.findling").classes == ("roof", "left")
    assert "the seed changed" in findling_command(*arguments, "--resume", "--seed", 1).stderr
    assert findling_command(*arguments, "--resume").returncode == 0
    assert findling.load(model).classes == ("roof", "left")
    assert not checkpoint.exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "data/labels.json"], "is not a model"),
        (["-o", "data"], "is a folder"),
        (["-o", "m", "--budget", "0.01"], "too short"),
        (["-o", "m", "--negatives", "absent"], "absent"),
    ],
)
def test_refusals_take_one_line(findling_command, arguments, message):
    result = findling_command("train", "data", "--method", "dpm", *arguments)
    assert result.returncode == 1
    assert message in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr


def test_a_full_disk_is_found_before_the_data_is_read(findling_command, tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    result = findling_command("train", "absent", "-o", "m", preexec_fn=limit_files)
    assert "Cannot write m:" in result.stderr.splitlines()[-1]
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_the_demo_finds_the_twelve_coins(findling_command):
    assert "Found 12 coins" in findling_command("demo").stdout
    assert Image.open("findling-demo/found.png").size == (384, 177)  # With the legend.
