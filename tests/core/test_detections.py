import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from findling import Detections, FindlingError, read_dataset
from findling.data.writing.api import LabelOutput
from findling.data.writing.records import Result
from findling.media.sources import Source
from findling.workflow.model.calibration import Calibration
from findling.workflow.scaling.tiling import Tiling

WIDTH, HEIGHT = 90, 70


def blobs(seed, count=12, side=16):
    """Smooth masks, on boxes that may leave the picture."""
    random = np.random.default_rng(seed)
    corners = random.uniform(-15, 60, (count, 2))
    boxes = np.hstack([corners, corners + random.uniform(16, 50, (count, 2))])
    coarse = random.integers(0, 256, (count, 3, 3), np.uint8)
    masks = [Image.fromarray(one).resize((side, side), Image.BILINEAR) for one in coarse]
    parts, visibility = random.uniform(0, 60, (count, 2, 4)), random.random((count, 2))
    return Detections(boxes, random.random(count), ["a"] * count, parts, visibility, masks)


def pasted(found):
    return np.array([found.mask(row, WIDTH, HEIGHT) for row in range(len(found))])


def iou(first, second):
    return (first & second).sum() / (first | second).sum()


def test_a_mask_is_stretched_as_pillow_stretches_it():
    found = blobs(0, 1).replace(boxes=[10, 20, 74, 60])
    levels = Image.fromarray(found.masks[0].astype(np.float32)).resize((64, 40), Image.BILINEAR)
    expected = np.zeros((HEIGHT, WIDTH), bool)
    expected[20:60, 10:74] = np.asarray(levels) > 127.5
    assert expected.any()
    assert np.array_equal(found.mask(0, WIDTH, HEIGHT), expected)


@pytest.mark.parametrize("box", [[5, 5, 5, 5], [-9, -9, -1, -1], [200, 0, 300, 9]])
def test_a_box_on_no_pixel_has_an_empty_mask(box):
    assert not blobs(0, 1).replace(boxes=box).mask(0, WIDTH, HEIGHT).any()


def test_a_mask_stays_in_place_when_its_box_is_clipped_or_widened():
    found = blobs(1)
    before = pasted(found)
    clipped = found.reframed(found.boxes.clip(0, [WIDTH, HEIGHT] * 2))
    assert (
        iou(pasted(clipped), before)
        > 0.97
        > iou(pasted(found.replace(boxes=clipped.boxes)), before)
    )
    assert iou(pasted(found.reframed(np.add(found.boxes, [-4, -4, 4, 4]))), before) > 0.85
    assert np.array_equal(pasted(found), before)


def test_every_column_follows_its_row():
    found = blobs(2)
    best = found.scores.argmax()
    for other in (found.best_first(), Calibration(0.5, slope=2).apply(found)):
        other = pickle.loads(pickle.dumps(other))
        assert np.array_equal(other.masks[0], found.masks[best])
        assert np.array_equal(other.visibility[0], found.visibility[best])


def test_joining_makes_room_for_parts_and_masks():
    plain, coarse, fine = Detections([0, 0, 9, 9], [1], ["b"]), blobs(3), blobs(4, side=32)
    joined = Detections.join([plain, Detections(), coarse, fine])
    assert joined.masks.shape == (25, 32, 32)
    assert np.isnan(joined.visibility[0]).all()
    assert not joined.masks[0].any()
    assert np.array_equal(joined.visibility[1:13], coarse.visibility)
    assert iou(pasted(joined[1:13]), pasted(coarse)) > 0.98
    assert np.array_equal(joined.masks[13:], fine.masks)


def test_masks_that_would_be_misread_are_refused():
    for masks in (np.ones((1, 4, 4), bool), np.ones((1, 4, 4)), np.ones((1, 4, 5), np.uint8)):
        with pytest.raises(FindlingError, match="uint8"):
            Detections([0, 0, 9, 9], [1], ["a"], masks=masks)
    with pytest.raises(FindlingError, match="no masks"):
        Detections([0, 0, 9, 9], [1], ["a"]).mask(0, 9, 9)


def test_a_window_moves_and_clips_masks_and_parts():
    found = blobs(5)

    class Detector:
        def detect(self, view, threshold):
            shift = [10, 6] * 2
            return found.replace(boxes=2 * (found.boxes - shift), parts=2 * (found.parts - shift))

    picture = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    seen = Tiling(2, (60, 54)).search_window(Detector(), picture, (10, 6, 70, 60), 0)
    same = found[np.isin(found.scores, seen.scores)]
    assert iou(pasted(seen)[:, 6:60, 10:70], pasted(same)[:, 6:60, 10:70]) > 0.97
    assert np.allclose(seen.parts, same.parts, atol=1e-4)
    assert np.array_equal(seen.visibility, same.visibility)


def written(found, folder, name, format):
    Image.new("RGB", (WIDTH, HEIGHT)).save(picture := folder / "a.png")
    result = Result(Source(picture, Path("a.png")), 0, WIDTH, HEIGHT, found)
    LabelOutput(folder / name, format).write([result], ["a"])
    return folder / name


def test_pycocotools_reads_the_same_masks(tmp_path):
    edges = blobs(7, 3).replace(boxes=[[0, 0, WIDTH, HEIGHT], [5, 5, 5.2, 9], [9, 0, 30, HEIGHT]])
    found = Detections.join([blobs(6), edges.replace(masks=edges.masks | 255)])
    found.visibility[0, 0] = found.parts[1, 1] = np.nan
    coco = COCO(path := written(found, tmp_path, "found.json", "coco"))
    annotations = json.loads(path.read_text())["annotations"]
    assert np.array_equal([coco.annToMask(one) for one in annotations], pasted(found))
    assert [one["area"] for one in annotations] == pasted(found).sum(axis=(1, 2)).tolist()
    unknown, known = annotations[0]["parts"]
    assert "visibility" not in unknown
    assert np.float32(known["visibility"]) == found.visibility[0, 1]
    assert known["bbox"][:2] == pytest.approx(found.parts[0, 1, :2])
    assert len(annotations[1]["parts"]) == 1


@pytest.mark.parametrize(("name", "format"), [("out", "labelme"), ("out.xml", "cvat")])
def test_labelling_tools_get_the_masks_too(tmp_path, name, format):
    found = blobs(8, 2).replace(boxes=[[3, 4, 40, 50], [30, 20, 88, 66]])
    [sample] = read_dataset(written(found, tmp_path, name, format), images=tmp_path)
    assert np.array_equal([sample.mask(0), sample.mask(1)], pasted(found))


def test_columns_of_unequal_length_are_named():
    with pytest.raises(FindlingError, match="1 boxes, 0 scores and 0 labels"):
        Detections([[0, 0, 5, 5]])
