"""What training keeps and computes is bounded, however many pictures there are."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scenes import scenes

import findling
from findling.data import allowed_overlaps
from findling.data.allowed_overlaps import AllowedOverlaps
from findling.data.dataset import Dataset
from findling.data.image_cache import cached_loader
from findling.dpm.training.runner import extend
from findling.dpm.training.schedules import default


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return findling.read_dataset(scenes(tmp_path_factory.mktemp("roofs"), [["roof", "right"]] * 3))


def test_the_picture_cache_counts_bytes_and_not_pictures(data):
    sides, reads = [100] * 3 + [2] * 300, []
    samples = [
        replace(data.samples[0], path=Path(str(index)), width=side, height=side)
        for index, side in enumerate(sides)
    ]

    def read(path):
        reads.append(index := int(path.name))
        return np.zeros((sides[index], sides[index], 3), np.uint8)

    picture = cached_loader(samples, [1.0] * len(samples), read, most_bytes=70_000)
    for index in 0, 1, 0, 2, 0, 1:
        picture(index)
    assert reads == [0, 1, 2, 1]


def test_overlaps_come_from_a_sample_of_the_pictures_that_show_a_class(data, monkeypatch):
    few, compared = AllowedOverlaps.of(data), []
    class_overlaps = allowed_overlaps.class_overlaps

    def counting(samples, name):
        compared.append(len(samples))
        return class_overlaps(samples, name)

    monkeypatch.setattr(allowed_overlaps, "class_overlaps", counting)
    monkeypatch.setattr(allowed_overlaps, "_MAX_BOXES", 60)
    rare = replace(data.samples[0], labels=np.array(["rare", "rare"]))
    many = AllowedOverlaps.of(Dataset((*data.samples * 100, rare), (*data.classes, "rare")))
    assert compared == [30, 30, 1]
    assert many.within["roof"] == few.within["roof"]


def test_mining_ends_once_its_examples_fill_their_memory(data, monkeypatch):
    views = []
    monkeypatch.setattr(default, "_MINED_MB", 0)
    monkeypatch.setattr(default, "extend", lambda p, f: views.append(len(f)) or extend(p, f))
    findling.train(data, "dpm", parts=0, cache_mb=0)
    assert set(views) == {1}
