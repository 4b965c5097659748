import numpy as np
import pytest

from findling import FindlingError, load
from findling.core import modelfile
from findling.core.modelfile import StateDict


@pytest.fixture
def stored(tmp_path):
    path = tmp_path / "a.findling"
    modelfile.write(
        path, "model", StateDict({"name": "zoë"}, {"w": np.arange(600.0).reshape(2, -1).T})
    )
    return path


def test_arrays_that_are_not_contiguous_come_back_whole(stored):
    contents = modelfile.read(stored, "model")
    assert contents.header == {"name": "zoë"}
    np.testing.assert_array_equal(contents.arrays["w"], np.arange(600.0).reshape(2, -1).T)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data[:-9] + b"\xff" + data[-8:],
        lambda data: data.replace(b"name", b"nome"),
        lambda data: b"MATLAB 5.0 MAT-file" + data,
    ],
)
def test_damage_is_named(stored, damage):
    stored.write_bytes(damage(stored.read_bytes()))
    with pytest.raises(FindlingError, match=r"a\.findling is damaged"):
        load(stored)


def test_a_newer_format_asks_for_an_upgrade(stored, monkeypatch):
    monkeypatch.setattr(modelfile, "FORMAT_VERSION", 0)
    with pytest.raises(FindlingError, match="Upgrade Findling"):
        load(stored)


def test_a_checkpoint_is_no_model(stored):
    modelfile.write(stored, "checkpoint", StateDict({}, {}), overwrite=True)
    with pytest.raises(FindlingError, match="is a checkpoint"):
        load(stored)


@pytest.mark.parametrize("header", [{}, [], {"method": "dpm", "detector": {"kinds": [3]}}])
def test_a_header_that_lacks_its_fields_is_damage(stored, header):
    modelfile.write(stored, "model", StateDict(header, {}))
    with pytest.raises(FindlingError, match=r"a\.findling is damaged"):
        load(stored)


def test_a_missing_model_is_named(tmp_path):
    with pytest.raises(FindlingError, match="no model file at"):
        load(tmp_path / "absent.findling")


def test_a_model_replaces_only_a_model(stored):
    model, renamed = load("person"), stored.rename(stored.with_suffix(".bin"))
    model.save(renamed)
    stored.write_text('{"images": []}')
    modelfile.write(checkpoint := stored.with_name("state"), "checkpoint", StateDict({}, {}))
    for path in (stored, checkpoint):
        before = path.read_bytes()
        with pytest.raises(FindlingError, match="is not a model"):
            model.save(path)
        assert path.read_bytes() == before
        model.save(path, overwrite=True)
        assert load(path).classes == model.classes
