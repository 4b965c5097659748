"""The steps of training, against slow twins and an outside solver."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import scenes
from scipy.optimize import approx_fprime
from sklearn.svm import SVC

from findling import read_dataset
from findling.core.boxes import clip, iou
from findling.dpm.parsing import find_locations
from findling.dpm.scoring import Scorer
from findling.dpm.training.class_state import ClassState, initial_state
from findling.dpm.training.images import ImageAugmenter
from findling.dpm.training.init.left_right import split_left_right
from findling.dpm.training.init.parts import place_parts, with_parts
from findling.dpm.training.init.warped_examples import initial_examples
from findling.dpm.training.mining.latent import GOOD_IOU
from findling.dpm.training.mining.miner import HARD_MARGIN, Miner, MiningOptions
from findling.dpm.training.mixture import Mixture, Star
from findling.dpm.training.sampler import ImageSampler
from findling.dpm.training.svm.cache import BYTE_SCALE, FeatureCache
from findling.dpm.training.svm.pruning import without_repeats
from findling.dpm.training.svm.solver import SvmObjective, SvmProblem, fit_by_working_set, fit_whole
from findling.features.pyramid import Pyramid
from findling.media.pictures.loading import as_pixels


def random_examples(star, count, random):
    positive = np.arange(count) % 3 == 0
    cells = random.integers(0, 100, (count, star.filter_length)) + 12 * positive[:, None]
    extras = np.zeros((count, len(star.weights) - star.filter_length), np.float32)
    extras[:, -1] = 1
    keys, boxes = random.permutation(10**6)[:count], np.zeros((count, 3, 4), np.float32)
    return FeatureCache(cells.astype(np.uint8), extras, positive, ~positive, keys, keys % 3, boxes)


def as_matrix(examples):
    return np.hstack([examples.cells / BYTE_SCALE, examples.extras])


@given(st.integers(0, 99), st.integers(0, 20), st.integers(1, 4))
def test_products_of_bytes(seed, count, cols):
    random, star = np.random.default_rng(seed), Star.blank(2, cols)
    examples = random_examples(star, count, random)
    weights, factors = random.normal(size=len(star.weights)), random.normal(size=count)
    np.testing.assert_allclose(examples.scores(weights), as_matrix(examples) @ weights, atol=1e-4)
    np.testing.assert_allclose(
        examples.weighted_sum(factors), factors @ as_matrix(examples), atol=1e-4
    )


@pytest.mark.parametrize("sharpness", [0, 5])
def test_the_gradient(sharpness):
    random, stars = np.random.default_rng(0), (Star.blank(1, 1), Star.blank(1, 2))
    cache = [random_examples(star, 30, random) for star in stars]
    cache = [replace(rows, keys=rows.keys % 20) for rows in cache]  # So that some share a key.
    problem = SvmProblem(
        ClassState("thing", Mixture(stars), np.zeros(0, int), cache),
        SvmObjective(0.3, 2, 0.5, sharpness, 0, 0),
    )
    point = random.normal(0, 0.2, 35 + 67)
    expected = approx_fprime(point, lambda at: problem.value(np.split(at, [35]))[0], 1e-3)
    gradient = np.concatenate(problem.value(np.split(point, [35]))[1])
    np.testing.assert_allclose(gradient, expected, atol=0.02)


def test_the_solver_reaches_the_optimum_of_libsvm():
    star = Star.blank(2, 2)
    examples = random_examples(star, 300, np.random.default_rng(0))
    problem = SvmProblem(state_of(examples, star), SvmObjective(0.1, 2, 0, 0, 1e-9, 1000))
    oracle = SVC(kernel="linear", C=0.1, class_weight={True: 2}, tol=1e-6)
    oracle.fit(as_matrix(examples)[:, :-1], examples.positive)
    best, _ = problem.value([np.append(oracle.coef_, oracle.intercept_)])
    reached, _ = problem.value(problem.solve(lambda: False).weights)
    assert reached == pytest.approx(best, rel=2e-3)


def state_of(examples, star):
    return ClassState("thing", Mixture((star,)), np.zeros(0, int), (examples,))


def test_a_working_set_reaches_the_optimum_of_the_whole_cache():
    star, objective = Star.blank(2, 2), SvmObjective(0.1, 2, 0, 0, 1e-9, 1000)
    examples = random_examples(star, 4000, np.random.default_rng(0))
    state = state_of(examples[~examples.positive | (np.arange(4000) < 100)], star)
    problem = SvmProblem(state, objective)
    whole, screened = (
        problem.value(fit(state, objective, lambda: False).weights)[0]
        for fit in (fit_whole, fit_by_working_set)
    )
    assert screened == pytest.approx(whole, rel=5e-3)


def test_a_vector_that_is_mined_again_is_kept_once():
    random, star = np.random.default_rng(0), Star.blank(2, 2)
    star.weights[:] = random.normal(size=len(star.weights))
    first = random_examples(star, 9, random)
    again = first[~first.positive]
    alternatives = replace(again, cells=again.cells + 1)
    [kept] = without_repeats(state_of(FeatureCache.join([first, again, alternatives]), star)).cache
    np.testing.assert_array_equal(kept.cells, np.vstack([first.cells, alternatives.cells]))


def test_held_out_pictures_catch_up_on_the_variants_that_they_missed(tmp_path):
    sampler = ImageSampler(read_dataset(scenes(tmp_path, [["roof"]] * 3)).samples, seed=0)
    assert sampler.catch_up({1}, 3, False) == [(1, 0)]
    assert sampler.catch_up({1}, 21, False) == [(1, 0), (1, 12), (1, 10), (1, 8), (1, 6)]


@pytest.mark.parametrize("sides", [(45, 50), (110, 120), (190, 200)])
def test_a_search_for_positives_skips_no_octave_that_matters(tmp_path, sides):
    random = np.random.default_rng(0)
    data = read_dataset(scenes(tmp_path, [["right"]], sides=sides))
    star = with_parts(Star.blank(5, 5), 3, 4, random)
    star.weights[: star.filter_length] = random.normal(0, 0.05, star.filter_length)
    star.weights[-3:] = 0.1, -0.1, -0.9
    state = initial_state(data, "right", Mixture((star,)), np.zeros(1, int))
    whole = ImageAugmenter(data.samples, 1, 0, as_pixels).augment(0, 0)
    image = whole.cropped()
    left, top = (whole.boxes - image.boxes)[0, :2].astype(int)
    rows, cols = image.planes.shape[1:]
    np.testing.assert_array_equal(image.planes, whole.planes[:, top:, left:][:, :rows, :cols])
    alone, with_negatives = (
        Miner([state], 1, MiningOptions(interval=4, positives=True, negatives=limit))(image)[0][0]
        for limit in (0, 5)
    )
    assert len(alone) == 1
    for name, column in vars(with_negatives[with_negatives.positive]).items():
        np.testing.assert_array_equal(getattr(alone, name), column)


def test_augmentation_moves_the_box_with_the_object(tmp_path):
    augmenter = ImageAugmenter(read_dataset(scenes(tmp_path, [["right"]])).samples, 1, 0, as_pixels)
    sizes = set()
    for variation in range(8):
        image = augmenter.augment(0, variation)
        on_arrow = (np.abs(image.planes.T - (230, 220, 200)) < 5).all(axis=2)
        x, y = np.nonzero(on_arrow)
        assert iou(np.array([[x.min(), y.min(), x.max() + 1.0, y.max() + 1]]), image.boxes) > 0.75
        points_left = np.mean(x < image.boxes[0, ::2].mean()) > 0.5
        assert image.mirrored == points_left == variation % 2
        sizes.add(image.planes.shape)
    assert len(sizes) > 4


def test_the_left_right_split_makes_the_positives_face_one_way(tmp_path):
    data = read_dataset(scenes(tmp_path, [["left", "right"] * 4], rename=lambda *_: "arrow"))
    state = initial_state(data, "arrow", Mixture((Star.blank(5, 5),)), np.zeros(8, int))
    image = ImageAugmenter(data.samples, 1, 0, as_pixels).augment(0, 0)
    state = state.extended(initial_examples([state], Pyramid(), 0, 0, image))
    split = split_left_right(state, None, np.random.default_rng(0), lambda: False)
    flipped = (split.cache[0].cells != state.cache[0].cells).any(axis=1)
    assert split.mixture.mirrored
    assert flipped.tolist() in ([True, False] * 4, [False, True] * 4)


def test_parts_cover_the_energy():
    energy = np.zeros((10, 12))
    energy[1:4, 2:5], energy[6:9, 8:11] = 2, 1
    assert sorted(place_parts(energy, 2, 3, np.random.default_rng(0)).tolist()) == [[1, 2], [6, 8]]


@pytest.fixture
def search(tmp_path):
    """A random mirrored model with parts, an image, and every placement's window and score."""
    random = np.random.default_rng(0)
    data = read_dataset(scenes(tmp_path, [["right"]]))
    star = with_parts(Star.blank(5, 5), 3, 4, random)
    star.weights[: star.filter_length] = random.normal(0, 0.05, star.filter_length)
    star.costs[:] = 0.02, 0.03, 0.01, -0.02
    star.weights[-3:] = 0.1, -0.1, -0.9
    state = initial_state(data, "right", Mixture((star,)), np.zeros(1, int))
    image, pyramid = (
        ImageAugmenter(data.samples, 1, 0, as_pixels).augment(0, 0),
        Pyramid(interval=4),
    )
    scorer = Scorer([state.mixture.grammar(4)], pyramid)
    windows, scores = [], []
    for first in range(4):
        maps = scorer.score(pyramid.chain(image.planes, first), first)
        parses = scorer.parse(maps, first, find_locations(maps, scorer.goals, -np.inf, False))
        windows.append(clip(scorer.boxes(parses.locations), *image.planes.shape[:0:-1]))
        scores.append(parses.scores)
    [[found]] = Miner([state], 1, MiningOptions(interval=4, positives=True, negatives=50))(image)
    return found, star, iou(np.vstack(windows), image.boxes)[:, 0], np.concatenate(scores)


def test_the_latent_positive_is_the_best_good_window(search):
    found, star, overlaps, scores = search
    [score] = found[found.positive].scores(star.weights)
    assert score == pytest.approx(scores[overlaps >= GOOD_IOU].max(), abs=0.01)


def test_mined_vectors_score_as_the_hardest_windows_do(search):
    found, star, overlaps, scores = search
    expected = np.sort(scores[(overlaps <= 0.35) & (scores > HARD_MARGIN)])[-50:]
    assert len(expected) == 50
    mined = np.sort(found[~found.positive].scores(star.weights))
    np.testing.assert_allclose(mined, expected, atol=0.01)
