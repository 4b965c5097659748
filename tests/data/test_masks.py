import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from label_files import coco_file, objects_of, pictures, studio_file, studio_region
from matplotlib.path import Path as Outline
from patches import save_picture
from PIL import Image
from pycocotools import mask as coco_mask

from findling import read_dataset
from findling.data.masks.mask import Polygons
from findling.data.masks.rle import Rle, coco_counts, count_runs
from findling.media.pictures.loading import as_pixels

bitmaps = arrays(bool, st.tuples(st.integers(1, 40), st.integers(1, 40)))


def encoded(pixels):
    runs = coco_mask.encode(np.asfortranarray(pixels, np.uint8))
    return runs | {"counts": runs["counts"].decode()}


@given(bitmaps)
def test_runs_agree_with_pycocotools(pixels):
    counts = coco_counts(encoded(pixels)["counts"])
    assert counts == count_runs(pixels.T)
    columns = Rle(np.array(counts), *pixels.shape)
    assert np.array_equal(columns.pixels().T, pixels)
    top, left, bottom, right = columns.bounds()
    assert [left, top, right - left, bottom - top] == coco_mask.toBbox(encoded(pixels)).tolist()


@given(st.integers(0, 999), st.integers(3, 9))
def test_a_polygon_holds_the_pixels_whose_centres_are_inside(seed, corners):
    ring = np.random.default_rng(seed).uniform(-5, 35, (corners, 2))
    centres = np.mgrid[:20, :30][::-1].reshape(2, -1).T + 0.5
    expected = Outline(ring).contains_points(centres).reshape(20, 30)
    assert np.array_equal(Polygons((ring,)).pixels(30, 20), expected)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
@pytest.mark.parametrize("scale", [1, 2])
def test_masks_are_turned_and_rescaled_with_their_boxes(tmp_path, orientation, scale):
    (exif := Image.Exif())[274] = orientation
    patches = ((10, 5, 50, 15), "red"), ((10, 15, 20, 30), "red")
    picture = save_picture(tmp_path / "a.png", *patches, exif=exif)
    ring = np.array([10, 5, 50, 5, 50, 15, 20, 15, 20, 30, 10, 30]) * scale
    stored = np.asarray(Image.open(picture))[..., 0].repeat(scale, 0).repeat(scale, 1) > 0
    for outline in ([ring.tolist()], encoded(stored)):
        mark = {"bbox": None, "segmentation": outline}
        labels = coco_file(tmp_path / "l.json", annotations=[mark], size=stored.shape[::-1])
        (sample,) = read_dataset(labels)
        assert np.array_equal(sample.mask(0), as_pixels(picture)[..., 0] > 0)
        assert sample.boxes[0].tolist() == list(Image.fromarray(sample.mask(0)).getbbox())


def test_masks_stay_with_their_boxes_when_others_are_left_out(tmp_path, caplog):
    pictures(tmp_path, "a.png")
    marks = [
        {"bbox": [5, 5, 0, 0]},
        {"segmentation": [[10, 20, 50, 20, 50, 60, 10, 60]]},
        {"bbox": [0, 0, 9, 9], "segmentation": [[1, 2, 3]]},
    ]
    (sample,) = read_dataset(coco_file(tmp_path / "l.json", annotations=marks))
    assert (sample.mask(0).sum(), sample.mask(1)) == (1600, None)
    assert "Masks left out because they are malformed: 1" in caplog.text


def test_a_label_studio_brush(tmp_path):
    """Four bytes a pixel: a run of zeros, three painted pixels byte by byte, and zeros again."""
    pictures(tmp_path, "a.png")
    bits = f"{32000:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    bits += f"111{4 * 205 - 1:016b}{0:08b}" + f"001{11:04b}" + "1" * 96
    bits += f"111{32000 - 4 * 208 - 1:016b}{0:08b}"
    packed = [int(bits[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(bits), 8)]
    labels = studio_file(tmp_path / "l.json", studio_region(rle=packed, brushlabels=["cat"]))
    data = read_dataset(labels)
    assert objects_of(data) == [("cat", [5, 2, 8, 3])]
    assert np.argwhere(data.samples[0].mask(0)).tolist() == [[2, 5], [2, 6], [2, 7]]
