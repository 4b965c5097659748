"""A trained network detects in an environment that has only the core dependencies."""

import csv
import subprocess
import sysconfig
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import findling


def needed_by(name, found):
    for requirement in map(Requirement, distribution(name).requires or ()):
        wanted = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        if wanted and requirement.name not in found:
            found.add(requirement.name)
            needed_by(requirement.name, found)
    return found


@pytest.fixture(scope="module")
def core_python(tmp_path_factory):
    """A second venv, with links to what `pip install .` would put there and nothing else."""
    folder = tmp_path_factory.mktemp("core")
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for package in map(distribution, needed_by("findling", set())):
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / top).exists():
                (site / top).symlink_to(package.locate_file(top))
    (site / "findling.pth").write_text(str(Path(findling.__file__).parent.parent))

    def run(*arguments):
        command = [folder / "bin" / "python", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    assert "No module named 'torch'" in run("-c", "import torch").stderr
    return run


@pytest.mark.parametrize("method", ["finder", "heatmap"])
def test_a_network_detects_without_pytorch(core_python, trained, shapes, method, tmp_path):
    path, picture = tmp_path / "model.findling", shapes.with_name("0.png")
    trained(method).save(path)
    rows = list(
        csv.DictReader(core_python("-m", "findling", "detect", path, picture).stdout.splitlines())
    )
    expected = trained(method).detect(picture)
    assert len(rows) == len(expected) > 0
    assert [float(row["score"]) for row in rows] == pytest.approx(expected.scores, abs=1e-5)


def test_detecting_leaves_no_telemetry(core_python, tmp_path, shapes, monkeypatch):
    """ONNX Runtime would keep a device's identity and a queue of reports in the home folder."""
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(tmp_path))
    model = Path(__file__).parents[1] / "stored" / "heatmap-2.findling"
    assert core_python("-m", "findling", "detect", model, shapes.with_name("0.png")).returncode == 0
    assert not list(tmp_path.iterdir())


def test_training_one_says_how_to_install_the_extra(core_python, shapes, tmp_path):
    run = core_python("-m", "findling", "train", shapes, "--method", "ssd", "-o", tmp_path / "m")
    assert run.returncode == 1
    assert "pip install '.[deep]'" in run.stderr
