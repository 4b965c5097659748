"""The cascade against the exact search, which the golden tests hold to the original."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scenes import scenes

import findling
from findling.core.logistic import logistic
from findling.dpm.cascade import learning
from findling.dpm.cascade.derivation import dead_leaves
from findling.dpm.cascade.learning import learn_cascade
from findling.dpm.cascade.projection import fit_pca, project
from findling.dpm.cascade.stages import SparseScorer
from findling.dpm.detector import ClassModel, PartDetector, search_floor
from findling.dpm.grammar import Anchor, Deformation, Grammar, Structure
from findling.dpm.parsing import find_locations
from findling.dpm.scoring import Scorer
from findling.features.hog import OUTSIDE
from findling.features.pyramid import Pyramid
from findling.features.resample import to_planes
from findling.media.pictures.loading import as_pixels

STORED = Path(__file__).parents[1] / "stored"
USUAL = float(logistic(-0.5))


def random_stars(random, parts=3):
    filters, rules, components = [], [], []
    for _ in range(2):
        rows, cols = random.integers(2, 8, 2).tolist()
        children = [Anchor(len(filters))]
        filters.append(random.normal(0, 0.1, (rows, cols, 32)).astype(np.float32))
        for _ in range(parts):
            x, y = random.integers(0, (2 * cols, 2 * rows)).tolist()
            children.append(Anchor(2 * (1 + parts) + len(rules), x, y, 1))
            cost = random.uniform((0.01, -0.05, 0.01, -0.05), 0.05)
            rules.append((Deformation(len(filters), tuple(cost)),))
            filters.append(random.normal(0, 0.1, (*random.integers(1, 7, 2), 32)).astype("f"))
        components.append(Structure(tuple(children), (0.0,), (0, 0, cols, rows)))
    return Grammar(tuple(filters), tuple(rules), tuple(components), (7, 7))


def random_levels(random, rows, cols):
    levels = [random.random((rows * k, cols * k, 32), np.float32) for k in (2, 1)]
    return [level * (np.arange(32) != OUTSIDE) for level in levels]


def assert_alike(found, expected):
    assert found.labels.tolist() == expected.labels.tolist()
    for column in ("scores", "boxes", "parts"):
        np.testing.assert_allclose(getattr(found, column), getattr(expected, column), atol=1e-3)


@pytest.fixture
def never_gives_up(monkeypatch):
    """Pictures as small as these would be left to the exact search."""
    for name in ("_PCA_COST", "_EXACT_COST"):
        monkeypatch.setattr(f"findling.dpm.cascade.search.{name}", 1e-9)


@given(st.integers(0, 999), st.integers(0, 9), st.integers(0, 14))
def test_sparse_scoring_is_the_dense_search_at_every_place(seed, rows, cols):
    random = np.random.default_rng(seed)
    scorer = Scorer([random_stars(random)], Pyramid(interval=1))
    levels = random_levels(random, rows, cols)
    maps = scorer.score(levels, 0)
    expected = scorer.parse(maps, 0, find_locations(maps, scorer.goals, -1e9, False))
    trace = SparseScorer(scorer.graph).score(levels, expected.locations)
    np.testing.assert_allclose(trace.totals, expected.scores, atol=1e-4)
    assert (trace.leaves == expected.leaves).all(axis=2).mean() > 0.99  # Ties may go either way.


def test_pca_loses_nothing_of_filters_that_look_in_seven_directions():
    random = np.random.default_rng(0)
    level = random_levels(random, 10, 11)[1]
    weights = (random.normal(size=(50, 7)) @ random.normal(size=(7, 32))).astype(np.float32)
    weights[:, OUTSIDE] = random.normal(size=50)
    pca = fit_pca([level], [weights])
    (projected,) = project([level], pca, (0, 1))
    marker = np.arange(32) == OUTSIDE
    padded = np.pad(level - marker, [(5, 5), (6, 6), (0, 0)]) + marker
    expected = (padded - pca.mean) @ weights.T
    np.testing.assert_allclose(projected @ (weights @ pca.for_filters).T, expected, atol=0.02)


@pytest.mark.parametrize("peaks_only", [False, True])
def test_no_pruning_gives_the_exact_search(peaks_only, never_gives_up, monkeypatch):
    monkeypatch.setattr("findling.dpm.cascade.derivation.SLACK", 1e3)
    random = np.random.default_rng(1)
    class_models = tuple(ClassModel(name, random_stars(random)) for name in "ab")
    exact = PartDetector(class_models, Pyramid(interval=2), 0.5, peaks_only)
    cascade = replace(exact.with_cascade(True).cascade, lowest=-9, highest=-9)
    picture = np.ascontiguousarray(dead_leaves(random)[:90, :100])
    ours, theirs = replace(exact, cascade=cascade).search(picture, -9), exact.search(picture, -9)
    for (scorer, _, found), (*_, expected) in zip(ours, theirs, strict=True):
        # In the padding, equal scores leave the peaks to rounding.
        boxes = [scorer.boxes(parses.locations) for parses in (found, expected)]
        inside = [((own >= 0) & (own <= 90)).all(axis=1) for own in boxes]
        found, expected = found[inside[0]], expected[inside[1]]
        assert len(expected.scores) > 3
        assert sorted(found.locations.tolist()) == sorted(expected.locations.tolist())
        np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)


@pytest.fixture(scope="module")
def golden(real_data):
    return real_data / "voc-release5"


@pytest.fixture(scope="module")
def car(golden):
    return findling.load(golden / "models/car_final.mat", cascade=True)


@pytest.mark.parametrize(
    ("name", "photo"), [("car", "000034"), ("bicycle", "000084"), ("inriaperson", "000061")]
)
def test_an_imported_model_finds_the_same_objects_with_little_cost(golden, name, photo):
    exact = findling.load(golden / f"models/{name}_final.mat").detector
    pruned, picture = exact.with_cascade(True), np.array(Image.open(golden / f"images/{photo}.png"))
    assert exact.cascade is None
    assert pruned.searcher.cost(to_planes(picture), -0.5) < 0.35
    expected = exact.detect(picture, USUAL)
    assert len(expected) > 0
    assert_alike(pruned.detect(picture, USUAL), expected)


def test_a_threshold_only_filters_above_the_highest_margin(car, golden):
    street = golden / "images/000034.png"
    found = car.detect(street, float(logistic(car.detector.cascade.highest + 1e-4)))
    assert_alike(car.detect(street, float(found.scores[0])), found[:1])


def test_it_is_off_below_the_lowest_margin(car, golden):
    picture, cascade = as_pixels(golden / "images/crop_a.png"), car.detector.cascade
    shut = [[g._replace(stages=g.stages - np.float32([0, 0, 99])) for g in cascade.pruning[0]]]
    detector = replace(car.detector, cascade=replace(cascade, pruning=shut, lowest=-2.0))
    assert_alike(detector.detect(picture, 0.1), detector.with_cascade(False).detect(picture, 0.1))
    assert len(detector.search(picture, -2.0)[0][2].scores) == 0
    assert len(detector.search(picture, -2.001)[0][2].scores) > 0


def test_it_is_saved_with_the_model_and_can_be_turned_off(car, golden, tmp_path):
    car.save(path := tmp_path / "car.findling")
    stored, street = findling.load(path), golden / "images/000034.png"
    assert stored.detector.cascade.lowest == car.detector.cascade.lowest
    assert_alike(stored.detect(street, USUAL), car.detect(street, USUAL))
    np.testing.assert_equal(stored.detector.cascade.pruning, car.detector.cascade.pruning)
    assert findling.load(path, cascade=False).detector.cascade is None


@pytest.mark.parametrize("shape", [(1, 1), (3, 500), (500, 3), (20, 20), (41, 41)])
def test_tiny_pictures(car, shape):
    picture = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    expected = car.detector.with_cascade(False).detect(picture, 0.3)
    assert_alike(car.detector.detect(picture, 0.3), expected)


def test_a_grammar_model_is_refused(golden):
    with pytest.raises(findling.FindlingError, match="needs a star model"):
        findling.load(golden / "models/person_grammar_final.mat", cascade=True)


def test_roots_alone_have_nothing_to_prune():
    roots = ClassModel("a", random_stars(np.random.default_rng(0), parts=0))
    detector = PartDetector((roots,), Pyramid(), 0.5)
    assert detector.with_cascade(True) is detector
    assert learn_cascade(detector, [], as_pixels, lambda: False) is detector


@pytest.fixture(scope="module")
def roofs(tmp_path_factory):
    labels = scenes(tmp_path_factory.mktemp("roofs"), [["roof", "roof"]] * 4, seed=2)
    return findling.load(STORED / "dpm-2.findling").detector, findling.read_dataset(labels).samples


def test_a_learned_cascade_keeps_what_training_finds(roofs, never_gives_up, monkeypatch):
    monkeypatch.setattr(learning, "SLACK", -50.0)  # So that the pictures alone set the slack.
    exact, samples = roofs
    pruned = learn_cascade(exact, samples, as_pixels, lambda: False)
    assert pruned.cascade.lowest < search_floor(exact.threshold) < pruned.cascade.highest
    for picture in (as_pixels(sample.path) for sample in samples):
        expected = exact.detect(picture, exact.threshold)
        assert len(expected) >= 2
        assert_alike(pruned.detect(picture, exact.threshold), expected)


def test_nothing_is_learned_without_time_or_gain(roofs):
    exact, samples = roofs
    assert learn_cascade(exact, samples, as_pixels, lambda: True) is exact
    lax = replace(exact, threshold=1e-5)
    assert learn_cascade(lax, samples, as_pixels, lambda: False) is lax
