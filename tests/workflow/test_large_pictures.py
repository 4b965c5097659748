from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from patches import PatchDetector
from PIL import Image

from findling import Dataset, Detections, FindlingError, Footage, detect_each, evaluate, track
from findling.core import boxes as geometry
from findling.data.dataset import Sample
from findling.workflow.model.model import Model
from findling.workflow.scaling.evidence import ScaleEvidence, ScaleFit
from findling.workflow.scaling.tiling import Tiling, merge
from findling.workflow.scaling.training_sizes import TrainingSizes

SIDE = 120


@dataclass
class SizedDetector(PatchDetector):
    """It knows only patches of about the training size, and notes what it is shown."""

    def __post_init__(self):
        self.shown = []

    def detect(self, picture, threshold):
        self.shown.append(picture.shape[:2])
        found = super().detect(np.where(picture > 100, picture, 0), threshold)
        zoom = SIDE / np.sqrt(picture[..., 0].size) if self.rescales else 1
        sizes = np.sqrt(geometry.areas(found.boxes)) * zoom
        return found[(sizes > 9) & (sizes < 28)]

    def heat(self, picture):
        return np.moveaxis(picture[1::2, 1::2, :2], 2, 0) / np.float32(255)


def field(width, height, seed=0, share=0.7):
    """Red and green patches of 12 to 20 pixels on faint noise, and their boxes."""
    random = np.random.default_rng(seed)
    picture, boxes = random.integers(0, 30, (height, width, 3), np.uint8), []
    for row, col in np.argwhere(random.random((height // 30, width // 30)) < share):
        x, y = 30 * np.array([col, row]) + random.integers(0, 9, 2)
        w, h = random.integers(12, 21, 2)
        picture[y : y + h, x : x + w, random.integers(2)] = random.integers(200, 256)
        boxes.append([x, y, x + w, y + h])
    return picture, np.reshape(boxes, (-1, 4)).astype(float)


def resized(picture, zoom):
    size = [round(side * zoom) for side in picture.shape[1::-1]]
    return np.array(Image.fromarray(picture).resize(size, Image.Resampling.BILINEAR))


def assert_each_found_once(found, boxes):
    assert len(found) == len(boxes)
    assert (geometry.iou(boxes, found.boxes).max(axis=1, initial=0) > 0.7).all()


@pytest.fixture(params=[False, True], ids=["any size", "one size"])
def model(request, tmp_path):
    samples = []
    for seed in range(3):
        picture, boxes = field(SIDE, SIDE, seed)
        Image.fromarray(picture).save(path := tmp_path / f"{seed}.png")
        labels, no = np.resize(["red", "green"], len(boxes)), np.zeros(len(boxes), bool)
        samples.append(Sample(path, SIDE, SIDE, boxes, labels, no, no))
    detector = SizedDetector(tile=SIDE if request.param else 300, rescales=request.param)
    sizes = TrainingSizes.of(Dataset(tuple(samples), detector.classes), detector)
    return Model("patches", detector, training_sizes=sizes)


@given(st.integers(30, 400), st.integers(30, 400), st.integers(55, 150), st.booleans())
def test_tiles_give_what_the_whole_picture_gives(width, height, side, exact):
    picture = field(width, height, side)[0]
    picture[picture < 100] = 0
    whole = PatchDetector().detect(picture, 0.5)
    tiled = Tiling(1, (side, side), 25, exact).search(PatchDetector(), picture, 0.5)
    assert np.array_equal(tiled.scores, whole.scores)
    first, second = (found[np.lexsort(found.boxes.T)] for found in (tiled, whole))
    for column in ("boxes", "labels", "parts"):
        assert np.array_equal(getattr(first, column), getattr(second, column))


def test_an_object_longer_than_the_overlap_is_found_once():
    for left in range(20, 120, 5):
        picture = np.zeros((60, 200, 3), np.uint8)
        picture[10:40, left : left + 55, 0] = 255
        assert len(Tiling(1, (100, 100), 50).search(PatchDetector(), picture, 0.5)) == 1


def test_pieces_that_disagree_on_a_label_count_one_object():
    class Fickle(PatchDetector):
        def detect(self, picture, threshold):
            [box] = super().detect(picture, threshold).boxes
            scores = [0.9, 0.2] if box[0] > 50 else [0.3, 0.8]
            return Detections([box + box[0] / 100] * 2, scores, self.classes).at_least(threshold)

    picture = np.zeros((50, 170, 3), np.uint8)
    picture[10:30, 75:95, 0] = 255
    for threshold, labels in {0.5: ["red"], 0: ["red", "green"]}.items():
        found = Tiling(1, (100, 100), 30).search(Fickle(), picture, threshold)
        assert found.labels.tolist() == labels


@pytest.mark.parametrize("side", [SIDE, 150])
def test_a_picture_of_a_familiar_size_is_searched_once_as_it_is(model, side):
    picture, boxes = field(side, side, 5)
    assert_each_found_once(model.detect(picture), boxes)
    assert model.detector.shown == [(side, side)]


@pytest.mark.parametrize("shape", [(480, 480), (1500, 60), (60, 60), (900, 900)])
def test_a_field_of_another_extent(model, shape):
    picture, boxes = field(*shape, seed=6)
    assert_each_found_once(model.detect(picture), boxes)


def test_a_large_field_with_one_object(model):
    picture = field(900, 900, share=0)[0]
    picture[700:716, 300:316, 0] = 255
    assert_each_found_once(model.detect(picture), np.array([[300.0, 700, 316, 716]]))


@pytest.mark.parametrize("zoom", [0.5, 2, 4, 10])
def test_the_same_scene_at_another_resolution_takes_a_few_looks(model, zoom):
    picture, boxes = field(SIDE, SIDE, 7)
    assert_each_found_once(model.detect(resized(picture, zoom)), boxes * zoom)
    assert len(model.detector.shown) <= 11
    assert max(map(max, model.detector.shown)) <= 1.25 * SIDE


def test_object_size_sets_the_zoom_and_filters(model):
    picture, boxes = field(360, 360, 8)
    found = replace(model, object_size=(33, 66)).detect(resized(picture, 3))
    assert_each_found_once(found, boxes * 3)
    found = replace(model, object_size=(16.1, 30)).detect(picture)
    assert_each_found_once(found, boxes[geometry.areas(boxes) > 16.1**2])
    with pytest.raises(FindlingError, match="Raise object_size"):
        replace(model, object_size=(0.01, 0.02)).detect(picture)


def test_neither_the_threshold_nor_the_threads_change_a_box(model, monkeypatch):
    picture = field(480, 480)[0]
    monkeypatch.setenv("FINDLING_THREADS", "1")
    expected = model.detect(picture, 0).at_least(0.9)
    monkeypatch.setenv("FINDLING_THREADS", "3")
    assert np.array_equal(model.detect(picture, 0.9).boxes, expected.boxes)


@pytest.mark.parametrize(("shape", "zoom"), [((480, 480), 1), ((1500, 60), 1), ((SIDE, SIDE), 4)])
def test_heat_covers_the_picture_however_it_is_searched(model, shape, zoom):
    picture = field(*shape)[0]
    heat = model.heat(resized(picture, zoom))
    assert heat.shape == (2, shape[1] // 2, shape[0] // 2)
    assert np.mean((heat > 0.4) == (model.detector.heat(picture) > 0.4)) > 0.97


def test_a_sparse_field_with_one_false_object_at_the_other_scale(model):
    """A scale bar, say, which looks like an object once the picture is shrunk."""
    picture, boxes = field(1200, 1200, share=0.005)
    picture[20:220, 20:220] = 140, 0, 0
    found = model.detect(picture)
    assert (geometry.iou(boxes, found.boxes).max(axis=1) > 0.7).sum() == len(boxes) > 1


@pytest.mark.parametrize(
    ("same_scale", "rescaled", "choice"),
    [
        (ScaleFit(60, 100), ScaleFit(20, 50), False),
        (ScaleFit(12, 60), ScaleFit(5, 10), True),
        (ScaleFit(300, 500), ScaleFit(0.8, 1), "both"),
        (ScaleFit(45, 100), ScaleFit(25, 50), "both"),
        (ScaleFit(), ScaleFit(), "both"),
        (ScaleFit(), ScaleFit(0.3, 1), "both"),
        (ScaleFit(), ScaleFit(0.9, 1), True),
    ],
)
def test_the_scale_of_the_clearly_better_mean_fit_wins(same_scale, rescaled, choice):
    assert ScaleEvidence.of_picture(same_scale, rescaled).choice == choice


def test_rescale_settles_the_scale(model):
    picture, boxes = field(SIDE, SIDE, 7)
    large = resized(picture, 4)
    assert_each_found_once(replace(model, rescale=True).detect(large), boxes * 4)
    assert model.detector.shown == [(SIDE, SIDE)]
    assert not len(replace(model, rescale=False).detect(large))
    assert not len(replace(model, rescale=True).detect(field(480, 480)[0]))


def test_both_scales_find_the_objects_of_each(model):
    small, boxes = field(480, 240)
    large, others = field(SIDE, SIDE // 2, 3)
    found = replace(model, rescale="both").detect(np.vstack([small, resized(large, 4)]))
    assert_each_found_once(found, np.vstack([boxes, others * 4 + [0, 240, 0, 240]]))


@pytest.mark.parametrize("scores", [(0.9, 0.8), (0.8, 0.9)])
def test_a_part_and_its_whole_from_two_searches_are_one_object(scores):
    boxes = [0, 0, 100, 100], [10, 10, 50, 50]
    searches = [Detections([box], [score], ["a"]) for box, score in zip(boxes, scores, strict=True)]
    assert merge(searches).scores.tolist() == pytest.approx([0.9])
    assert len(merge([Detections.join(searches)])) == 2


def test_pictures_of_one_size_share_a_choice_that_is_told_once(model, tmp_path, caplog):
    """The first picture has no evidence of its own."""
    caplog.set_level("INFO")
    fields = [field(480, 480, share=0), *(field(480, 480, seed, 0.1) for seed in range(5))]
    scenes = [field(SIDE, SIDE, seed) for seed in range(2)]
    pictures = [*(one for one, _ in fields), *(resized(one, 8) for one, _ in scenes)]
    counts = [len(boxes) for _, boxes in fields + scenes]
    assert [len(found) for found in detect_each(model, pictures)] == counts
    own, rescaled = caplog.messages
    assert "480 x 480 pixels are searched at their own scale" in own
    assert "960 x 960 pixels are rescaled" in rescaled


def test_a_whole_folder_decides_the_scale(model, tmp_path, caplog):
    """The first picture has no evidence of its own."""
    fields = [field(480, 480, share=0), *(field(480, 480, seed, 0.1) for seed in range(5))]
    (folder := tmp_path / "slides").mkdir()
    for number, (pixels, _) in enumerate(fields):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    assert [*map(len, detect_each(model, folder))] == [len(boxes) for _, boxes in fields]
    assert "two scales" not in caplog.text


def test_a_mixture_of_both_kinds_loses_no_object(model):
    (wide, boxes), (near, others) = field(480, 480, share=0.1), field(SIDE, SIDE)
    first, second = detect_each(model, [wide, resized(near, 4)])
    assert_each_found_once(first, boxes)
    assert_each_found_once(second, others * 4)


def test_evaluate_says_which_scale_it_chose(model, tmp_path, caplog):
    caplog.set_level("INFO")
    picture, boxes = field(480, 480)
    Image.fromarray(picture).save(path := tmp_path / "large.png")
    labels = np.array(["red", "green"])[picture[*(boxes[:, 1::-1].T.astype(int))].argmax(axis=1)]
    no = np.zeros(len(boxes), bool)
    data = Dataset((Sample(path, 480, 480, boxes, labels, no, no),), model.classes)
    assert evaluate(model, data).ap50 == 1
    assert "at their own scale" in caplog.text


def footage_of(folder, frames):
    (folder := folder / "frames").mkdir()
    for number, pixels in enumerate(frames):
        Image.fromarray(pixels).save(folder / f"{number}.bmp")
    return Footage(folder)


def test_the_frames_of_a_video_are_seldom_measured(model, tmp_path):
    picture, boxes = field(SIDE, SIDE)
    footage = footage_of(tmp_path, [resized(picture, 4)] * 80)
    assert [len(found) for found in detect_each(model, footage)] == [len(boxes)] * 80
    assert len(model.detector.shown) <= 80 + 4 * 10
    model.detector.shown.clear()
    assert len(list(track(tmp_path / "frames", model=model))) == 80
    assert len(model.detector.shown) <= 80 + 4 * 10


@pytest.mark.parametrize("zoom", [1, 4])
def test_a_video_that_starts_empty_loses_no_object(model, zoom, tmp_path, caplog):
    picture, boxes = field(480 // zoom, 480 // zoom)
    frames = [field(480, 480, share=0)[0]] * 3 + [resized(picture, zoom)] * 16
    for found in list(detect_each(model, footage_of(tmp_path, frames)))[3:]:
        assert_each_found_once(found, boxes * zoom)
    assert "two scales" in caplog.text


def test_an_undecided_video_is_measured_in_every_16th_frame(model, tmp_path, monkeypatch):
    measured = []
    monkeypatch.setattr(Model, "scale_evidence", lambda *_: measured.append(1) or ScaleEvidence())
    footage = footage_of(tmp_path, [field(240, 240, share=0)[0]] * 40)
    assert len(list(detect_each(model, footage))) == 40
    assert len(measured) == 3
