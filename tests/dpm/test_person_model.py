"""The model that comes with Findling."""

from importlib.resources import files

import numpy as np
import pytest
from PIL import Image

import findling
from findling.core.boxes import iou


@pytest.fixture(scope="module")
def model():
    return findling.load("person")


def test_it_is_small_and_credited():
    folder = files("findling") / "models"
    assert len((folder / "person.findling").read_bytes()) < 1e6
    assert "Dalal" in (folder / "person.txt").read_text()


def test_it_finds_unseen_people(model, real_data):
    data = findling.read_dataset(real_data / "inria/test.json")
    assert findling.evaluate(model, findling.Dataset(data.samples[::24], data.classes)).ap50 > 0.75


def test_a_large_soft_picture_is_searched_for_small_people_too(model, real_data):
    photo = Image.open(real_data / "voc-release5/images/000061.png").convert("RGB")
    person = model.detect(photo, 0.05).boxes[:1]
    frame = photo.crop((0, 0, 40, 20)).resize((1920, 1080), Image.Resampling.BICUBIC)
    frame.paste(photo, (1280, 640))
    found = model.detect(frame, 0.05).boxes
    assert iou(person + np.tile((1280, 640), 2), found).max(initial=0) > 0.6


def test_an_empty_picture_shows_nobody(model):
    assert len(model.detect(np.full((240, 320, 3), 128, np.uint8))) == 0
