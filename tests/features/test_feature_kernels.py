"""Each kernel against a slow, obvious reference."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from scipy.ndimage import map_coordinates

from findling.features.fourier import COMPLEX, POINTS, fft16
from findling.features.hog import hog, mirror
from findling.features.resample import (
    resample,
    resize,
    sample_upright,
    sample_windows,
    shrink,
    to_planes,
)

seeds = st.integers(0, 1000)


def noise(seed, *shape):
    return np.random.default_rng(seed).uniform(0, 255, shape).astype(np.float32)


def slow_hog(planes, cell):
    _, height, width = planes.shape
    rows, cols = int(height / cell + 0.5), int(width / cell + 0.5)
    angles = np.arange(18) * np.pi / 9
    directions = np.column_stack([np.cos(angles), np.sin(angles)]).round(4)
    counts = np.zeros((rows, cols, 18))
    for y in range(1, rows * cell - 1):
        for x in range(1, cols * cell - 1):
            v, u = min(y, height - 2), min(x, width - 2)
            slopes = [(p[v, u + 1] - p[v, u - 1], p[v + 1, u] - p[v - 1, u]) for p in planes]
            slope = max(slopes, key=lambda pair: np.hypot(*pair))
            down = (1 - abs((y + 0.5) / cell - 0.5 - np.arange(rows))).clip(0)
            across = (1 - abs((x + 0.5) / cell - 0.5 - np.arange(cols))).clip(0)
            counts[..., (directions @ slope).argmax()] += np.outer(down, across) * np.hypot(*slope)
    unsigned = counts[..., :9] + counts[..., 9:]
    energy = (unsigned**2).sum(axis=2)
    features = np.zeros((max(rows - 2, 0), max(cols - 2, 0), 32))
    for y, x in np.ndindex(features.shape[:2]):
        for block, (top, left) in enumerate([(y + 1, x + 1), (y, x + 1), (y + 1, x), (y, x)]):
            norm = np.sqrt(energy[top : top + 2, left : left + 2].sum() + 1e-4)
            capped = (np.append(counts[y + 1, x + 1], unsigned[y + 1, x + 1]) / norm).clip(max=0.2)
            features[y, x, :27] += capped / 2
            features[y, x, 27 + block] = 0.2357 * capped[:18].sum()
    return features


@given(seeds, st.sampled_from([1, 3]), st.integers(1, 30), st.integers(1, 45), st.integers(2, 8))
def test_hog(seed, channels, height, width, cell):
    planes = noise(seed, channels, height, width)
    np.testing.assert_allclose(hog(planes, cell), slow_hog(planes, cell), atol=2e-5)


@given(seeds)
def test_the_hog_of_a_mirror_image_is_the_mirrored_hog(seed):
    planes = noise(seed, 3, 32, 40)
    flipped = hog(np.ascontiguousarray(planes[..., ::-1]), 8)
    np.testing.assert_allclose(flipped, mirror(hog(planes, 8)), atol=1e-5)


@given(seeds, st.integers(1, 30), st.integers(1, 30), st.floats(0.1, 1))
def test_shrinking_averages_areas(seed, height, width, scale):
    planes = noise(seed, 3, height, width)
    small = resize(planes, scale)
    _, rows, cols = small.shape
    fine = planes.astype(float).repeat(rows, axis=1).repeat(cols, axis=2)
    expected = fine.reshape(3, rows, height, cols, width).mean(axis=(2, 4))
    np.testing.assert_allclose(small, expected, atol=1e-2)


@given(seeds, st.floats(-5, 10), st.floats(-5, 10), st.integers(12, 30))
def test_enlarging_is_bilinear_and_repeats_the_edges(seed, left, top, side):
    planes = noise(seed, 1, 14, 17)
    y, x = (np.mgrid[:side, :side] + 0.5) * 12 / side - 0.5
    expected = map_coordinates(planes[0], [y + top, x + left], order=1, mode="nearest")
    enlarged = resample(planes, (left, top, left + 12, top + 12), side, side)
    np.testing.assert_allclose(enlarged[0], expected, atol=1e-2)


@given(seeds, st.sampled_from([1, 3]))
def test_rotated_windows(seed, channels):
    picture = noise(seed, 20, 23, channels).astype(np.uint8)
    grid = np.random.default_rng(seed).uniform(-1, 1, (3, 2)) * [[20], [1.5], [1.5]]
    down, across = np.mgrid[:9, :11] + 0.5
    x, y = (corner + across * a + down * b - 0.5 for corner, a, b in grid.T)
    expected = [map_coordinates(p, [y, x], order=1, mode="nearest") for p in to_planes(picture)]
    window = sample_windows(picture, grid[None], 9, 11, 1)
    np.testing.assert_allclose(window, np.broadcast_to(expected, window.shape), atol=1e-2)


@given(seeds, st.integers(1, 4), st.integers(1, 19), st.integers(1, 19))
def test_an_upright_window_is_sampled_as_any_other(seed, taps, rows, cols):
    picture, random = noise(seed, 20, 23, 3).astype(np.uint8), np.random.default_rng(seed)
    corner, steps = random.uniform(-5, 25, 2), random.uniform(0.1, 4, 2)
    expected = sample_windows(picture, np.array([[corner, *np.diag(steps)]]), rows, cols, taps)
    window = sample_upright(picture, corner, steps, rows, cols, taps)
    np.testing.assert_allclose(window, expected, atol=1e-2)


@given(seeds, st.integers(0, 9), st.integers(0, 9), st.integers(1, 12), st.integers(1, 12))
def test_shrinking_bytes_rounds_the_averages_of_areas(seed, left, top, rows, cols):
    picture = noise(seed, 22, 25, 3).astype(np.uint8)
    fine = picture[top : top + 13, left : left + 16].repeat(rows, axis=0).repeat(cols, axis=1)
    expected = fine.reshape(rows, 13, cols, 16, 3).mean(axis=(1, 3))
    small = shrink(picture, (left, top, left + 16, top + 13), rows, cols)
    np.testing.assert_allclose(small, expected, atol=0.51)


def test_fft16():
    values = noise(0, POINTS, 2, COMPLEX // 2)
    expected = np.fft.fft(values[:, 0] + 1j * values[:, 1], axis=0)
    njit(lambda work: fft16(work, 0, COMPLEX, work, 0, COMPLEX))(values)
    np.testing.assert_allclose(values[:, 0] + 1j * values[:, 1], expected, atol=2e-3)
