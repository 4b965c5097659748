import numpy as np
import pytest
from scipy import ndimage

from findling.features.descriptors import gradient_histograms, patches
from findling.features.keypoints import hessian_laplace
from findling.features.scale_space import LEVELS, STEPS, scale_space


def coloured(grey):
    return np.dstack([np.rint(grey).astype(np.uint8)] * 3)


def level(space, octave, step):
    start, rows, cols = space.layout[octave, step]
    return space.values[start : start + rows * cols].reshape(rows, cols).astype(float)


def blob(scale, height):
    y, x = np.mgrid[:120, :131] + 0.5
    return coloured(128 + height * np.exp(-((x - 60.3) ** 2 + (y - 70.6) ** 2) / 2 / scale**2))


@pytest.fixture(scope="module")
def texture():
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(83, 101)), 1.5)
    return np.rint(128 + noise / np.abs(noise).max() * 60)


def test_levels_have_their_blur(texture):
    space = scale_space(coloured(texture))
    for octave, step in np.ndindex(2, LEVELS):
        blur = 2 ** (octave + step / STEPS)
        expected = ndimage.gaussian_filter(texture, np.sqrt(blur**2 - 0.25), mode="nearest")
        gaps = level(space, octave, step) - expected[:: 2**octave, :: 2**octave]
        assert np.abs(gaps[6:-6, 6:-6]).max() < 0.15


def test_keypoints_are_those_of_the_obvious_search(texture):
    space, expected = scale_space(coloured(texture)), []
    for octave in range(len(space.layout)):
        levels = [level(space, octave, step) for step in range(LEVELS)]
        laplacians = [abs(ndimage.laplace(v)) * 4 ** (k / STEPS) for k, v in enumerate(levels)]
        for k in range(1, STEPS + 1):
            xx, yy = (ndimage.correlate1d(levels[k], [1, -2, 1], axis) for axis in (1, 0))
            xy = np.gradient(np.gradient(levels[k], axis=0), axis=1)
            strength = (xx * yy - xy**2) * 16 ** (k / STEPS)
            peaks = (strength == ndimage.maximum_filter(strength, 3)) & (strength > 1)
            peaks &= laplacians[k] > np.maximum(laplacians[k - 1], laplacians[k + 1])
            expected += [(octave, x + 2, y + 2, k) for y, x in np.argwhere(peaks[2:-2, 2:-2])]
    found = hessian_laplace(space, 4)
    assert len(found) == len(expected) > 50
    for (x, y, scale), (octave, *place) in zip(found, expected, strict=True):
        own = (x - 0.5) / 2**octave, (y - 0.5) / 2**octave, (np.log2(scale) - octave) * STEPS
        assert own == pytest.approx(place, abs=0.501)


@pytest.mark.parametrize("scale", [1.6, 2.3, 3, 4.6, 7, 12])
@pytest.mark.parametrize("height", [100, -100])
def test_a_blob_is_found_at_its_position_and_scale(scale, height):
    found = hessian_laplace(scale_space(blob(scale, height)), 10)
    assert len(found)
    assert np.abs(found[:, :2] - (60.3, 70.6)).max() < 0.05 * scale
    assert found[:, 2] == pytest.approx(scale, rel=0.12)


def test_contrast_is_a_blobs_height():
    space = scale_space(blob(4, 40))
    assert [len(hessian_laplace(space, contrast)) for contrast in (35, 45)] == [1, 0]


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 2), (4, 4), (50, 60)])
def test_a_flat_picture_has_no_keypoints_and_blank_descriptors(shape):
    space = scale_space(coloured(np.full(shape, 77)))
    assert hessian_laplace(space, 0.1).shape == (0, 3)
    for describe in (patches, gradient_histograms):
        assert not describe(space, np.float32([[0.5, 0.5, 3]]), 3).any()


@pytest.mark.parametrize(
    ("point", "octave", "step"),
    [((40.2, 30.7, 2.0), 0, 0), ((3.0, 80.0, 6.0), 0, 2), ((50.5, 41.1, 12.0), 1, 2)],
)
def test_descriptors_match_a_slow_reference(texture, point, octave, step):
    space, (x, y, scale) = scale_space(coloured(texture)), point
    offsets = (np.arange(18) - 8.5) * 6 * scale / 16
    places = np.array(np.meshgrid(y + offsets, x + offsets, indexing="ij"))
    source = level(space, octave, step)
    grid = ndimage.map_coordinates(source, (places - 0.5) / 2**octave, order=1, mode="nearest")
    patch = (grid[1:-1, 1:-1] - grid[1:-1, 1:-1].mean()).ravel()
    assert patches(space, np.float32([point]), 3)[0] == pytest.approx(
        patch / np.linalg.norm(patch), abs=1e-4
    )

    dy, dx = (slope[1:-1, 1:-1] for slope in np.gradient(grid))
    gaps = np.arctan2(dy, dx)[..., None] - np.arange(8) * np.pi / 4
    votes = np.hypot(dx, dy)[..., None] * (np.cos(gaps) - np.cos(np.pi / 4)).clip(min=0)
    shares = (1 - abs((np.arange(16)[:, None] + 0.5) / 4 - 0.5 - np.arange(4))).clip(min=0)
    cells = np.einsum("yxd,yr,xc->rcd", votes, shares, shares).ravel()
    squares = gradient_histograms(space, np.float32([point]), 3)[0] ** 2
    assert squares == pytest.approx(cells / cells.sum(), abs=1e-5)


@pytest.mark.parametrize("describe", [patches, gradient_histograms])
def test_descriptors_survive_enlarging_and_fading(texture, describe):
    space = scale_space(coloured(texture))
    points = hessian_laplace(space, 4)
    points = points[points[:, 2] > 2]
    larger = ndimage.zoom(texture, 2, grid_mode=True, mode="nearest") / 2 + 20
    likeness = describe(space, points, 3) @ describe(scale_space(coloured(larger)), 2 * points, 3).T
    assert (likeness.argmax(axis=1) == np.arange(len(points))).mean() > 0.95
    assert np.median(likeness.diagonal()) > 0.97
