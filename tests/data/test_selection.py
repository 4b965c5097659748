from dataclasses import replace

import pytest
from label_files import coco_file, pictures, splits_of

from findling import Dataset, FindlingError, read_dataset
from findling.data.selection import for_evaluation, for_training, merge, read_negatives


@pytest.fixture
def dataset(tmp_path):
    """Makes a data set from words such as `a:train`."""
    pictures(tmp_path, "a.png")
    (sample,) = read_dataset(coco_file(tmp_path / "labels.json"))

    def make(text):
        places = (word.split(":") for word in text.split())
        samples = (replace(sample, path=tmp_path / name, split=s or None) for name, s in places)
        return Dataset(tuple(samples), ("cat",))

    return make


def names(data):
    return "".join(sample.path.name for sample in data)


@pytest.mark.parametrize(
    ("samples", "trained", "evaluated"),
    [
        ("a:train b:val c:test", "a", "c"),
        ("a:train b:val c:", "ac", "b"),
        ("a: b:", "ab", "ab"),
        ("a:val b:test", "a", "b"),
        ("a:train a:val", "a", "a"),
        ("a:train b:train b:test", "a", "b"),
    ],
)
def test_the_splits_that_are_used(dataset, samples, trained, evaluated):
    assert names(for_training(dataset(samples))) == trained
    assert names(for_evaluation(dataset(samples))) == evaluated


def test_a_test_split_alone_is_not_trained_on(dataset):
    with pytest.raises(FindlingError, match="never trained on"):
        for_training(dataset("a:test"))


def test_an_unlabelled_test_split_is_not_scored(tmp_path):
    pictures(tmp_path, "a.png", "b.png")
    coco_file(tmp_path / "val.json")
    coco_file(tmp_path / "test.json", ["b.png"], [])
    assert splits_of(for_evaluation(read_dataset(tmp_path))) == [("a", "val")]


def test_merging_joins_classes_and_counts_a_repeat_once(dataset):
    merged = merge([dataset("a: b:"), replace(dataset("b: c:"), classes=("dog", "cat"))])
    assert (names(merged), merged.classes) == ("abc", ("cat", "dog"))


def test_negatives_are_background_and_may_not_contradict_labels(tmp_path):
    pictures(tmp_path, "a.png", "empty/b.png")
    labelled = read_dataset(coco_file(tmp_path / "train.json"))
    both = for_training(merge([labelled, read_negatives(tmp_path / "empty")]))
    assert [(len(sample.boxes), sample.width) for sample in both] == [(1, 100), (0, 100)]
    with pytest.raises(FindlingError, match=r"a\.png has different labels"):
        merge([labelled, read_negatives(tmp_path)])
