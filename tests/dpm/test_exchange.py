import logging
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scenes import scene
from scipy.io import loadmat, savemat

import findling
from findling.core.boxes import iou
from findling.core.logistic import logit
from findling.dpm.detector import ClassModel, PartDetector
from findling.dpm.exchange.stars import Component, Part, as_grammar, as_stars
from findling.errors import FindlingError
from findling.features.pyramid import Pyramid
from findling.media.pictures.loading import as_pixels
from findling.media.pictures.reader import PictureReader
from findling.workflow.model.calibration import Calibration

STORED = Path(__file__).parents[1] / "stored"
HEADERS = Path("/usr/include/opencv4")


@pytest.fixture(scope="module")
def released(real_data):
    return real_data / "voc-release5"


@pytest.fixture(scope="module")
def opencv(tmp_path_factory):
    """Gives the boxes and margins that cv::dpm finds."""
    if not (shutil.which("g++") and (HEADERS / "opencv2/dpm.hpp").exists()):
        pytest.skip("Debian's g++ and libopencv-contrib-dev are not installed")
    program, source = tmp_path_factory.mktemp("cv") / "dpm", Path(__file__).with_name("cv_dpm.cpp")
    libraries = ["-lopencv_dpm", "-lopencv_core"]
    subprocess.run(["g++", f"-I{HEADERS}", source, "-o", program, *libraries], check=True)

    def detect(model, pixels):
        command = [program, model, *map(str, pixels.shape[1::-1])]
        printed = subprocess.check_output(command, input=pixels[..., ::-1].tobytes())
        rows = np.array(printed.split(), float).reshape(-1, 5)
        return rows[:, :4], rows[:, 4]

    return detect


def small_model(names=("thing",), parts=2, zoom=1.0, finest=3, **fields):
    random = np.random.default_rng(0)

    def weights(*shape):
        return random.normal(0, 0.02, (*shape, 32)).astype(np.float32)

    def class_model(name):
        own = tuple(Part(weights(3, 3), 2 * n, n, (0.1, 0.02, 0.2, -0.03)) for n in range(parts))
        star = Component(weights(4, 5), own, (-np.inf,) * finest + (-1.0,))
        return ClassModel(name, as_grammar([star], (4, 5)))

    detector = PartDetector(tuple(map(class_model, names)), Pyramid(interval=3, zoom=zoom), 0.3)
    return findling.Model("dpm", detector, **fields)


def picture():
    return np.asarray(scene(["roof", "left"], np.random.default_rng(1))[0])


def assert_same_finds(first, second, pixels, threshold=None):
    ours, theirs = (model.detect(pixels, threshold) for model in (first, second))
    assert len(ours)
    np.testing.assert_allclose(theirs.boxes, ours.boxes, atol=1e-3)
    np.testing.assert_allclose(theirs.scores, ours.scores, atol=1e-5)


@pytest.mark.parametrize("name", ["car", "inriaperson"])
def test_opencv_models_hold_what_their_matlab_twins_do(released, name):
    xml = findling.load(released / f"opencv-cascade/{name}.xml")
    mat = findling.load(released / f"models/{name}_final.mat")
    assert xml.classes == (name,)
    grammars = [model.detector.class_models[0].grammar for model in (xml, mat)]
    assert grammars[0].padding == grammars[1].padding
    for ours, theirs in zip(*map(as_stars, grammars), strict=True):
        np.testing.assert_allclose(ours.root, theirs.root, atol=1e-6)
        by_octave = [np.reshape(star.bias, (3, -1))[:, 0] for star in (ours, theirs)]
        np.testing.assert_allclose(*by_octave, atol=2e-6)
        for part, twin in zip(ours.parts, theirs.parts, strict=True):
            np.testing.assert_allclose(np.hstack(part[1:]), np.hstack(twin[1:]), atol=1e-6)
            np.testing.assert_allclose(part.weights, twin.weights, atol=1e-6)


@pytest.mark.parametrize("parts", [0, 2])
@pytest.mark.parametrize("suffix", [".xml", ".mat"])
def test_an_export_comes_back_as_the_same_model(tmp_path, suffix, parts):
    model = small_model(parts=parts)
    findling.export(model, path := tmp_path / f"thing{suffix}")
    back = findling.load(path)
    assert (back.classes, back.threshold) == (model.classes, pytest.approx(model.threshold))
    assert_same_finds(model, back, picture(), 0.2)


@pytest.mark.parametrize("name", ["inriaperson", "person_grammar"])
def test_released_models_come_back_from_mat_unchanged(released, tmp_path, caplog, name):
    model = findling.load(released / f"models/{name}_final.mat")
    findling.export(model, tmp_path / "x.mat")
    assert not caplog.text
    assert_same_finds(model, findling.load(tmp_path / "x.mat"), released / "images/crop_a.png", 0.1)


def forms(value, path=""):
    """The name, type and orientation of everything in a MATLAB value."""
    yield path, value.dtype.kind, tuple(min(side, 2) for side in value.shape) if value.size else ()
    for item in value.flat if value.dtype.hasobject else ():
        for name in value.dtype.names or [""]:
            yield from forms(item[name] if name else item, f"{path}.{name}")


def test_a_mat_export_has_the_fields_of_a_released_file(released, tmp_path):
    original = released / "models/inriaperson_final.mat"
    findling.export(findling.load(original), tmp_path / "x.mat")
    ours, theirs = (loadmat(p, mat_dtype=True)["model"] for p in (tmp_path / "x.mat", original))
    assert {f for f in {*forms(ours)} ^ {*forms(theirs)} if ".stats." not in f[0]} == set()
    for name in "class type start sbin interval maxsize minsize numfilters numsymbols".split():  # noqa: SIM905
        assert np.array_equal(ours[name].item(), theirs[name].item()), name


def assert_opencv_agrees(opencv, path, pixels, tolerance):
    """On the best object, which no difference in suppression can touch."""
    boxes, margins = opencv(path, pixels)
    ours = findling.load(path, cascade=False).detect(pixels)
    assert margins[0] == pytest.approx(logit(ours.scores[0]), abs=tolerance)
    assert iou(boxes[:1], ours.boxes[:1]) > 0.9
    return boxes


def test_opencv_detects_with_an_imported_model(opencv, released, tmp_path):
    model = findling.load(released / "models/inriaperson_final.mat")
    findling.export(model, tmp_path / "x.xml")
    pixels = as_pixels(released / "images/000061.png")[130:350, 400:540]
    boxes = assert_opencv_agrees(opencv, tmp_path / "x.xml", pixels, 0.15)
    assert iou(boxes[:1], model.detect(pixels).boxes[:1]) > 0.7


@pytest.mark.parametrize("parts", [0, 2])
def test_opencv_scores_as_we_do(opencv, tmp_path, parts):
    """Only at full size, since OpenCV shrinks pictures in another way."""
    model = small_model(parts=parts)
    star = as_stars(model.detector.class_models[0].grammar)[0]._replace(
        bias=(-np.inf, -1.0, -np.inf)
    )
    class_models = (ClassModel("thing", as_grammar([star], (4, 5))),)
    model = replace(model, detector=PartDetector(class_models, Pyramid(interval=1), 0.3))
    findling.export(model, tmp_path / "x.xml", threshold=0.1)
    boxes, margins = opencv(tmp_path / "x.xml", pixels := picture()[:128, :192])
    scorer, _, parses = model.detector.search(pixels, -3)[0]
    same = iou(boxes, scorer.boxes(parses.locations)).argmax(axis=1)
    assert len(same) > 5
    np.testing.assert_allclose(margins, parses.scores[same], atol=2e-3)


def test_opencv_detects_with_a_model_that_we_trained(opencv, tmp_path):
    model = findling.load(STORED / "dpm-2.findling")
    name = model.classes[0]
    findling.export(model, tmp_path / "x.xml", only=name)
    image, truth = scene([name], np.random.default_rng(3))
    boxes = assert_opencv_agrees(opencv, tmp_path / "x.xml", np.asarray(image), 1.0)
    assert iou(boxes[:1], np.array(truth)) > 0.5


@pytest.mark.parametrize(
    ("zoom", "suffix", "pyramid", "said"),
    [
        (2.0, ".xml", Pyramid(4, 3), "does not scale pictures by 2.00"),
        (2.0, ".mat", Pyramid(8, 3, True), "does not scale pictures by 2.00"),
        (4.0, ".xml", Pyramid(4, 3), "enlarge pictures 2 times"),
        (0.25, ".mat", Pyramid(8, 3), "from 72 pixels across, and the model from 143. Drop"),
    ],
)
def test_zoom_becomes_a_cell_size_and_is_reported(tmp_path, caplog, zoom, suffix, pyramid, said):
    findling.export(small_model(zoom=zoom), path := tmp_path / f"x{suffix}")
    assert findling.load(path).detector.pyramid == pyramid
    assert said in caplog.text


def test_calibration_is_folded_into_the_threshold_of_each_class(tmp_path, caplog):
    calibration = Calibration(0.6, pivot=-1, level=0.5, slope=2, offsets={"a": 0.4, "b": -0.4})
    model = small_model("ab", calibration=calibration, read=PictureReader((1,)))
    for name in "ab":
        with caplog.at_level(logging.WARNING):
            findling.export(model, path := tmp_path / f"{name}.mat", only=name)
        back = findling.load(path)
        assert back.classes == (name,)
        chance = calibration.probabilities(np.array([back.threshold]), np.array([name]))
        assert chance == pytest.approx(0.6, abs=1e-3)
    assert all(word in caplog.text for word in ("raw margins", "channels", "other classes"))


def test_what_cannot_be_exported_is_refused(released, tmp_path):
    grammar = findling.load(released / "models/person_grammar_final.mat")
    (labels := tmp_path / "labels.xml").write_text("<annotation/>")
    savemat(boxes := tmp_path / "boxes.mat", {"boxes": np.eye(4)})
    for model, path, options, message in [
        (small_model(), boxes, {}, "exists and is not a model"),
        (grammar, tmp_path / "x.xml", {}, "only star models"),
        (small_model("ab"), tmp_path / "x.mat", {}, "--class and one of: a, b"),
        (small_model(), tmp_path / "x.mat", {"only": "think"}, "Did you mean 'thing'"),
        (
            findling.load(STORED / "darknet-2.findling"),
            tmp_path / "x.xml",
            {},
            "End the name in .onnx",
        ),
        (small_model(), labels, {}, "exists and is not a model"),
    ]:
        with pytest.raises(FindlingError, match=message):
            findling.export(model, path, **options)
    assert set(tmp_path.iterdir()) == {labels, boxes}


@pytest.mark.parametrize("name", ["x.xml", "x.mat"])
def test_an_export_replaces_an_earlier_one(tmp_path, name):
    for threshold in (0.25, 0.75):
        findling.export(small_model(), tmp_path / name, threshold=threshold)
    assert findling.load(tmp_path / name).threshold == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("pattern", "replacement", "message"),
    [
        ("<SBin>8", "<SBin>0", "<SBin> has 0"),
        ("<SBin>8", "<SBin>5", "cannot be halved"),
        (r"<Anchor>\s*<_>0", "<Anchor><_>90", "<Anchor> has 90"),
        ("<NumComponents>1", "<NumComponents>2", "<NumParts> has 1 numbers where 2"),
        (r"<Bias>[^<]*", "<Bias>nan", "not finite"),
        (r"<Bias>[^<]*", "<Bias>-1,5", "in <Bias>"),
        (r"<Anchor>\s*<_>0", "<Anchor><_>-9", "<Anchor> has -9"),
        ("<rows>4", "<rows>3", "<RootFilters> has 640 numbers"),
        ("Interval>", "Other>", "0 of <Interval>"),
        ("RootFilters>", "Stages>", "not a model of OpenCV's dpm"),
        ("</opencv_storage>", "", "not valid XML"),
    ],
)
def test_a_faulty_xml_file_is_refused_with_its_fault(tmp_path, pattern, replacement, message):
    findling.export(small_model(parts=1), path := tmp_path / "x.xml")
    path.write_text(re.sub(pattern, replacement, path.read_text()))
    with pytest.raises(FindlingError, match=message):
        findling.load(path)
