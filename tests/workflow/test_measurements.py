"""Measurements, pixel sizes, label images and the AP of masks."""

import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from commands import records
from patches import PatchDetector, patch_model
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy import ndimage
from skimage.measure import regionprops

import findling
from findling import Detections, FindlingError
from findling.cli.main import app
from findling.data.formats import coco_masks
from findling.data.masks.mask import Bitmap, Polygons
from findling.media.pictures.loading import as_raster
from findling.media.pixel_size import PixelSize
from findling.workflow.evaluation.evaluate import evaluate_detections
from findling.workflow.scaling.tiling import Tiling

SIDE = 64


def outlined(regions, scores, label="red"):
    """Detections of (left, top, pixels)."""
    boxes = [(x, y, x + own.shape[1], y + own.shape[0]) for x, y, own in regions]
    squares = (Image.fromarray(own).convert("L").resize((SIDE, SIDE), 0) for *_, own in regions)
    masks = np.array([*map(np.array, squares)], np.uint8).reshape(-1, SIDE, SIDE)
    return Detections(boxes, scores, [label] * len(boxes), masks=masks)


def blobs(self, picture, threshold):
    labels, count = ndimage.label(picture[..., 0] > 100)
    regions = [(one.bbox[1], one.bbox[0], one.image) for one in regionprops(labels)]
    return outlined(regions, [0.9] * count)


def ellipses(across=2, down=1):
    """Each rises to the right at 45 degrees."""
    y, x = np.mgrid[-20:20, -20:20]
    return np.tile((x - y) ** 2 / 300 + (x + y) ** 2 / 60 < 1, (down, across))


@pytest.fixture
def detect(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("findling.workflow.model.loading.load", lambda path: patch_model())
    monkeypatch.setattr(PatchDetector, "detect", blobs)
    Path("in").mkdir()
    Image.fromarray(ellipses()).convert("L").save("in/a.png")
    channels = np.uint16([60000, 1234])[:, None, None] * ellipses()
    metadata = {"axes": "CYX", "unit": "\\u00B5m"}
    tifffile.imwrite("in/b.tif", channels, imagej=True, resolution=(2, 2), metadata=metadata)

    def run(line):
        command, bound, _ = app.parse_args(f"detect model {line}".split(), exit_on_error=False)
        command(*bound.args, **bound.kwargs)

    return run


@pytest.mark.parametrize("output", ["", "-o found.json"])
def test_the_command_measures_original_values_in_each_files_unit(detect, output):
    detect(f"in {output} --measure m.csv --masks in/masks")
    plain, _, deep, second = records(Path("m.csv").read_text())
    [true] = regionprops(ellipses(1).astype(int))
    assert (plain["unit"], plain["mean_0"], plain["mean_1"]) == ("px", "255.0", "")
    assert (deep["unit"], deep["mean_0"], deep["mean_1"]) == ("um", "60000.0", "1234.0")
    names = "area", "perimeter", "major_axis", "orientation", "x"
    expected = true.area / 4, true.perimeter / 2, true.axis_major_length / 2, 45, 10.25
    assert [float(deep[name]) for name in names] == pytest.approx(expected)
    labels = tifffile.imread("in/masks/b.tif")
    assert np.array_equal(labels > 0, ellipses())
    assert labels[20, 60] == int(second["object"]) == 2
    with pytest.raises(FindlingError, match="exists"):
        detect("in --measure m.csv")
    detect("in --measure m.csv --masks in/masks --pixel-size 2mm --overwrite")
    assert [row["unit"] for row in records(Path("m.csv").read_text())] == ["mm"] * 4
    detect("in --masks in/masks")


def test_python_writes_what_the_command_does(detect):
    detect("in --measure m.csv")
    found = [one.replace(labels=["=1"] * 2) for one in findling.detect_each(patch_model(), "in")]
    findling.save_detections(found, "f.csv", measure="p.csv", masks="masks")
    assert Path("p.csv").read_text() == Path("m.csv").read_text().replace(",red,", ",'=1,")
    assert tifffile.imread("masks/a.png.tif").max() == 2
    table = findling.measure("in/b.tif", found[1], pixel_size="1x2nm")
    assert table["area"].sum() == 2 * ellipses().sum()
    assert np.isnan(table["perimeter"]).all()


def test_a_resumed_run_keeps_its_measurements(detect, monkeypatch):
    detect("in --measure whole.csv")
    with monkeypatch.context() as broken:
        broken.setattr("findling.workflow.detection.outputs.DetectOutputs.write", None)
        with pytest.raises(TypeError):
            detect("in -o f.csv --measure m.csv")
    monkeypatch.setattr(PatchDetector, "detect", None)
    detect("in -o f.csv --measure m.csv --resume")
    assert Path("m.csv").read_text() == Path("whole.csv").read_text()


def test_each_frame_of_a_stack_is_measured(detect):
    frames = np.uint8([150, 200])[:, None, None] * ellipses(1)
    tifffile.imwrite("s.tif", frames, ome=True, metadata={"axes": "TYX", "PhysicalSizeX": 2})
    for _ in range(2):
        detect("s.tif --measure m.csv --masks masks --overwrite")
    rows = [(row["unit"], row["mean_0"]) for row in records(Path("m.csv").read_text())]
    assert rows == [("um", "150.0"), ("um", "200.0")]
    assert tifffile.imread("masks/s.tif-000001.tif").max() == 1


def test_label_images_replace_no_input_and_need_masks(detect, monkeypatch):
    with pytest.raises(FindlingError, match="is an input"):
        detect("in --masks in --overwrite")
    monkeypatch.setattr(PatchDetector, "detect", lambda *a: blobs(*a).replace(masks=None))
    with pytest.raises(FindlingError, match="no masks"):
        detect("in --masks masks")
    detect("in --measure m.csv")
    assert list(records(Path("m.csv").read_text())[0])[-1] == "height"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "1px"),
        ({"resolution": (72, 72)}, "1px"),
        ({"resolution": (118.11, 118.11), "resolutionunit": 3}, "1px"),
        ({"resolution": (20000, 10000), "resolutionunit": 3}, "0.5x1um"),
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}}, ".25 µm"),
        ({"imagej": True, "resolution": (4, 4)}, "1px"),
        ({"imagej": True, "resolution": (72, 72), "metadata": {"unit": "inch"}}, "1px"),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.3, "PhysicalSizeY": 0.4}}, "0.3x0.4um"),
    ],
)
def test_a_tiffs_calibration(tmp_path, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((8, 8), np.uint8), **options)
    assert as_raster(tmp_path / "a.tif").pixel_size == PixelSize.parse(expected)


def test_a_lookup_table_changes_no_intensity(tmp_path):
    table = np.uint16([[0], [256], [128]]) * np.arange(256, dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", np.full((8, 8), 9, np.uint8), imagej=True, colormap=table)
    found = outlined([(0, 0, np.ones((4, 4), bool))], [1])
    assert findling.measure(tmp_path / "a.tif", found)["mean_0"] == 9


@pytest.mark.parametrize("text", ["0.5", "0um", "-1um", "0,5um", "1 parsec", "", 0.5])
def test_a_bad_pixel_size_is_refused(text):
    with pytest.raises(FindlingError, match="with its unit"):
        PixelSize.parse(text)


@pytest.mark.parametrize("zoom", [1, 2])
def test_masks_survive_tiling(detect, zoom):
    truth = np.pad(ellipses(5, 4), ((0, 150), (0, 0)))
    picture = np.dstack([truth * np.uint8(200)] * 3)
    found = Tiling(zoom, (85, 85), 35).search(patch_model().detector, picture, 0.5)
    painted = sum(found.mask(row, *truth.shape[::-1]) for row in range(len(found)))
    assert len(found) == 20
    assert (painted != truth).sum() <= 0.03 * (zoom - 1) * truth.sum()


def test_a_mask_in_a_vast_picture_takes_little_memory():
    polygon = Polygons((np.array([[9000.0, 9000], [9030, 9000], [9000, 9020]]),))
    tracemalloc.start()
    fields = coco_masks.fields(polygon, 10_000, 10_000, as_runs=True)
    patch = coco_masks.read(fields["segmentation"], Path()).patch(10_000, 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert patch.foreground.sum() == fields["area"] == 300
    assert peak < 1e6


@pytest.mark.parametrize("density", [0, 0.1, 0.8, 1])
def test_runs_match_pycocotools(density):
    pixels = np.random.default_rng(0).random((5, 7)) < density
    runs = coco_masks.fields(Bitmap.of(pixels, 0, 0, Path()), 7, 5, True)["segmentation"]
    assert np.array_equal(coco_mask.decode(coco_mask.frPyObjects(runs, 5, 7)), pixels)
    assert np.array_equal(coco_masks.read(runs, Path()).pixels(7, 5), pixels)


def test_the_ap_of_masks_matches_pycocotools(tmp_path):
    random, annotations, regions = np.random.default_rng(0), [], []
    Image.new("RGB", (120, 100)).save(tmp_path / "a.png")
    for key in range(1, 41):
        angles = np.linspace(0, 2 * np.pi, 9, endpoint=False)
        spokes = np.column_stack([np.cos(angles), np.sin(angles)]) * random.uniform(5, 12, (9, 1))
        ring = (random.uniform(15, 85, 2) + spokes).round(2)
        box = [*ring.min(axis=0), *np.ptp(ring, axis=0)]
        fields = {"bbox": box, "segmentation": [ring.ravel().tolist()], "iscrowd": int(key < 4)}
        annotations.append({"id": key, "image_id": 1, "category_id": 1, "area": 9, **fields})
        rows, cols, pixels = Polygons((ring + random.normal(0, 0.8, ring.shape),)).patch(120, 100)
        regions.append((cols.start, rows.start, pixels))
    images = [{"id": 1, "file_name": "a.png", "width": 120, "height": 100}]
    categories = [{"id": 1, "name": "red"}]
    document = {"info": {}, "images": images, "annotations": annotations, "categories": categories}
    (labels := tmp_path / "labels.json").write_text(json.dumps(document))
    found, model = outlined(regions, random.random(40)), patch_model()
    ours = evaluate_detections(model, findling.read_dataset(labels), [found], "masks", 0)
    saved = model.detect(tmp_path / "a.png").replace(**vars(found))
    findling.save_detections(saved, output := tmp_path / "found.json")
    truth = COCO(labels)
    theirs = COCOeval(truth, truth.loadRes(json.loads(output.read_text())["annotations"]), "segm")
    theirs.evaluate(), theirs.accumulate(), theirs.summarize()
    assert 0.2 < ours.ap < 0.9
    assert (ours.ap, ours.ap50) == pytest.approx(theirs.stats[:2], abs=1e-6)
    with pytest.raises(FindlingError, match="no masks"):
        evaluate_detections(
            model, findling.read_dataset(labels), [found.replace(masks=None)], "masks", 0
        )
