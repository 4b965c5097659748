import gc
import io
import json
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pytest
import tifffile
from patches import patch_model, save_picture
from PIL import Image
from scenes import scenes

import findling
from findling.media.pictures.loading import as_pixels


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Scenes in the third of four 16-bit channels, and a model of them."""
    folder = tmp_path_factory.mktemp("deep")
    labels = json.loads(scenes(folder, [["roof"]] * 6).read_text())
    for image in labels["images"]:
        grey = as_pixels(folder / image["file_name"])[..., 1].astype(np.uint16)
        planes = np.stack([0 * grey, grey.T.reshape(grey.shape), grey + 20000, 0 * grey])
        tifffile.imwrite(folder / image["file_name"], planes, imagej=True, metadata={"axes": "CYX"})
    findling.train(folder / "labels.json", "dpm", parts=0, channels="2").save(folder / "model")
    return folder


def test_the_rule_and_the_sizes_come_from_training_and_are_stored(folder):
    model = findling.load(folder / "model")
    [(black, white, _)] = model.read.exposures
    assert (model.read.channels, model.read.depths) == ((2,), ("uint16",))
    assert 20000 <= black < white < 20256
    assert model.training_sizes.usual == (144, 144)
    assert 44 < model.training_sizes.objects[0] < model.training_sizes.objects[1] < 56
    assert findling.evaluate(model, folder / "labels.json").ap50 == 1


def test_training_asks_for_channels(folder):
    with pytest.raises(findling.FindlingError, match="has 4 channels"):
        findling.train(folder / "labels.json", "dpm")


def test_a_tracked_stack_is_read_by_the_models_rule(folder):
    frames = np.stack([tifffile.imread(folder / "0.png")[::-1]] * 4)
    tifffile.imwrite(folder / "stack.tif", frames, imagej=True, metadata={"axes": "TCYX"})
    model = findling.load(folder / "model", channels=1)
    *_, last = findling.track(folder / "stack.tif", model=model)
    expected = findling.load(folder / "model").detect(folder / "0.png").boxes
    assert last.frame == 3
    assert last.tracks.boxes == pytest.approx(expected, abs=1)


@pytest.mark.parametrize("sizes", ["20,80", "20, 80.0", "(20, 80)", [20, 80], (20, 80)])
def test_object_size_as_people_give_it(folder, sizes):
    findling.load(folder / "model", object_size=sizes).save(folder / "narrowed")
    assert findling.load(folder / "narrowed").object_size == (20, 80)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"object_size": "80,20"}, "MIN,MAX"),
        ({"object_size": 20}, "MIN,MAX"),
        ({"object_size": "0,20"}, "greater than 0"),
        ({"channels": "0,1,2,3"}, "at most 3"),
        ({"channels": "red"}, "valid integer"),
        ({"objectsize": "1,2"}, "Did you mean 'object_size'"),
    ],
)
def test_wrong_settings_are_named(folder, settings, cause):
    with pytest.raises(findling.FindlingError, match=cause):
        findling.load(folder / "model", **settings)


def shown(thing):
    return np.array(Image.open(io.BytesIO(thing._repr_png_())))


def test_a_notebook_shows_a_model(folder):
    assert shown(findling.load(folder / "model")).std() > 0


def test_a_notebook_shows_detections_on_their_picture(tmp_path):
    path = save_picture(tmp_path / "a.png", ([10, 20, 50, 60], (200, 0, 0)))
    found = patch_model().detect(path)
    assert shown(found)[50, 40].tolist() == [200, 0, 0]
    assert np.array_equal(shown(found[:0])[:80], as_pixels(path))
    assert not np.array_equal(shown(found)[:80], as_pixels(path))
    for copy in (pickle.loads(pickle.dumps(found)), replace(found, scores=found.scores)):
        assert repr(copy) == repr(found)


def test_detections_keep_no_picture_alive():
    picture = np.full((80, 100, 3), 200, np.uint8)
    found, alive = patch_model().detect(picture), weakref.ref(picture)
    assert shown(found)[60, 70].tolist() == [200] * 3
    del picture
    gc.collect()
    assert alive() is None
    assert shown(found)[:80].shape == (80, 100, 3)
