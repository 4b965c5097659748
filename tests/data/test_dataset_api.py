import copy
import gc
import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scenes import scenes

import findling
from findling import Dataset, FindlingError, read_dataset
from findling.data.writing.api import FORMATS
from findling.media.pictures.loading import as_pixels, as_raster
from findling.workflow.labels.check import check

BOX = [4.0, 6.0, 20.5, 30.0]


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def noise(seed, *channels):
    return np.random.default_rng(seed).integers(0, 255, (40, 48, *channels), np.uint8)


def made(count, label="cell", first=0):
    pictures = [noise(seed, 3) for seed in range(first, first + count)]
    return Dataset.from_arrays(pictures, [[BOX]] * count, label)


def paths(data):
    return [sample.path for sample in data]


@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (4,), (5,)])
@pytest.mark.parametrize("depth", ["uint8", "uint16", "int16", "int64", "float16", "float64"])
def test_arrays_lose_nothing(depth, channels):
    values = (noise(0, *channels) * {"uint8": 1}.get(depth, 100.25)).astype(depth)
    if channels == (4,):
        values[1:, :, 3] = values.max()
    (sample,) = Dataset.from_arrays([values], [[BOX]])
    given, kept = as_raster(values), as_raster(sample.path)
    assert (kept.values.dtype, kept.alpha, kept.separate) == (depth, given.alpha, given.separate)
    assert (kept.values == given.values).all()


def test_pictures_and_labels_come_in_several_forms():
    Image.fromarray(noise(0)).save("a.png")
    pictures = ["a.png", Image.fromarray(noise(1, 3)), noise(2) > 99]
    data = Dataset.from_arrays(
        pictures,
        [np.array([BOX, [-5, 1, 9, 9]]), [], [BOX]],
        [np.array([1.0, 0.0]), [], ["nut"]],
        classes=["nut", "bolt", "washer"],
        crowd=[[False, True], [], [False]],
    )
    assert data.classes == ("nut", "bolt", "washer")
    assert [sample.labels.tolist() for sample in data] == [["bolt", "nut"], [], ["nut"]]
    assert data[0].boxes.tolist() == [BOX, [0, 1, 9, 9]]
    assert data[0].crowd.tolist() == [False, True]
    assert data[0].path == Path("a.png").absolute()
    for sample, picture in zip(data, pictures, strict=True):
        assert np.array_equal(as_pixels(sample.path), as_pixels(picture))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"pictures": "a.png"}, "must be a list"),
        ({"pictures": ["a.png"]}, "Cannot read"),
        ({"pictures": [None]}, "A picture is numbers"),
        ({"boxes": [[BOX], [BOX]]}, "one item for each of 1 pictures"),
        ({"boxes": [BOX]}, r"shape \(4,\)"),
        ({"boxes": None}, "picture 0"),
        ({"boxes": [[[1, 2, np.nan, 9]]]}, "not a number"),
        ({"boxes": [[[0.1, 0.1, 0.5, 0.5]]]}, "fractions"),
        ({"labels": [["a", "b"]]}, "1 boxes, and labels"),
        ({"labels": [[-1]], "classes": ["a"]}, "no index"),
        ({"labels": "b", "classes": ["a"]}, "not among the classes"),
        ({"classes": ["a", "b"]}, "needs a label"),
        ({"classes": "ab"}, "list of names"),
    ],
)
def test_wrong_arrays_are_refused(arguments, cause):
    with pytest.raises(FindlingError, match=cause):
        Dataset.from_arrays(**{"pictures": [noise(0)], "boxes": [[BOX]]} | arguments)


def test_pictures_last_as_long_as_any_of_their_samples(temporary):
    sample = copy.deepcopy((made(3)[1:] + made(1, first=3)).split()[0][0])
    gc.collect()
    assert sample.path.is_file()
    del sample
    gc.collect()
    assert not any(temporary.iterdir())


def test_a_pickle_brings_the_pictures_that_were_in_memory(temporary):
    packed = pickle.dumps(made(3)[1:])
    gc.collect()
    assert not any(temporary.iterdir())
    data = pickle.loads(packed)
    assert len(list(temporary.glob("*/*"))) == 2
    for sample, original in zip(data, made(3)[1:], strict=True):
        assert sample.path.read_bytes() == original.path.read_bytes()


@pytest.mark.parametrize(
    "call",
    [
        lambda data: data[[0, 0]].save("twice.json"),
        lambda data: data.save("a\0.json"),
        lambda data: data[0].mask(9),
        lambda data: check(data, progress=3),
        lambda data: read_dataset("x" * 5000),
        lambda data: Dataset.from_arrays([noise(0)], [[BOX]], classes=[["a"], "b"]),
    ],
)
def test_wrong_calls_are_refused(call):
    with pytest.raises(FindlingError):
        call(made(2))


def test_arrays_train_and_score_as_their_files_do():
    files = read_dataset(scenes(Path("photos"), [["roof", "roof"]] * 4))
    columns = zip(*((as_pixels(s.path), s.boxes, s.labels) for s in files), strict=True)
    arrays = Dataset.from_arrays(*columns)
    first, second = (findling.train(data, "dpm", parts=0) for data in (files, arrays))
    found = [model.detect(files[0].path, 0) for model in (first, second)]
    assert len(found[0])
    assert np.array_equal(found[0].scores, found[1].scores)
    assert str(findling.evaluate(second, arrays)) == str(findling.evaluate(first, files))


def test_indexing_and_adding():
    data, others = made(4), made(2, "nut", first=4)
    assert data[-1] is data[np.int64(3)] is data.samples[3]
    for index in (slice(1, None, 2), [1, 3], np.arange(4) % 2 == 1):
        assert paths(data[index]) == paths(data)[1::2]
    assert len(data[[]]) == 0
    both = data[:3] + data[1:] + others
    assert (paths(both), both.classes) == (paths(data) + paths(others), ("cell", "nut"))
    for wrong in ("cell", 1.5, [9], [True], None, [[0]]):
        with pytest.raises(FindlingError, match="Give an index"):
            data[wrong]


def test_a_split_is_seeded_and_keeps_near_duplicates_together():
    pictures = [noise(seed, 3) for seed in range(10)]
    mirrored = [48 - BOX[2], BOX[1], 48 - BOX[0], BOX[3]]
    data = Dataset.from_arrays(
        pictures + [picture[:, ::-1] for picture in pictures], [[BOX]] * 10 + [[mirrored]] * 10
    )
    train, val = data.split(0.3, seed=1)
    chosen = [paths(data).index(path) for path in paths(val)]
    assert (len(train), train[0].split, val[0].split) == (14, "train", "val")
    assert [at + 10 for at in chosen[:3]] == chosen[3:]
    assert paths(data.split(0.3, seed=1)[1]) == paths(val) != paths(data.split(0.3, seed=2)[1])
    with pytest.raises(FindlingError, match="several splits"):
        (train + val).split()
    with pytest.raises(FindlingError, match="near-duplicates of one another"):
        data[::10].split()
    leaky = sum(data[::10].split(group_duplicates=False), data[:0])
    assert "nearly duplicates" in check(leaky).remarks[0].kind


@pytest.mark.parametrize("to", FORMATS)
def test_saved_arrays_outlive_their_data_set(to):
    target = Path("out", f"labels{FORMATS[to]}") if FORMATS[to] else Path("out")
    (made(2) + made(1, "nut", first=2)).save(target, to)
    gc.collect()
    data = sorted(read_dataset(target), key=lambda sample: sample.labels[0])
    assert [sample.labels.tolist() for sample in data] == [["cell"], ["cell"], ["nut"]]
    for seed, sample in enumerate(data):
        assert np.array_equal(as_pixels(sample.path), noise(seed, 3))
        assert sample.boxes[0] == pytest.approx(BOX, abs=0.51)


def test_saving_replaces_only_what_it_may():
    made(2).save("labels.json")
    data = read_dataset("labels.json")
    data.save("copy.csv")
    with pytest.raises(FindlingError, match="exists"):
        data[:1].save("copy.csv")
    data[:1].save("copy.csv", overwrite=True)
    assert len(read_dataset("copy.csv")) == 1
    with pytest.raises(FindlingError, match="is an input"):
        data[:1].save("labels.json", overwrite=True)
    with pytest.raises(FindlingError, match="not among the classes"):
        Dataset(data.samples, ("nut",)).save("other.json")


def test_a_data_set_is_checked_as_its_files_are():
    data = made(3)
    data.save("labels.json")
    assert check(data, sheet="sheet.png").classes == check("labels.json").classes
    assert Image.open("sheet.png").width > 320
    with pytest.raises(FindlingError, match="is an input"):
        check(data, sheet=data[0].path, overwrite=True)
