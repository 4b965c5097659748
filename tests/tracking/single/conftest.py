import numpy as np
import pytest
from scipy import ndimage


def texture(seed, rows, cols, grain, tint):
    noise = np.random.default_rng(seed).normal(size=(rows, cols, 3)) * [1, 0.3, 0.3]
    smooth = ndimage.gaussian_filter(noise, (grain, grain, 0))
    smooth *= 40 / smooth[..., 0].std()
    return (smooth @ [[1, 1, 1], [1, -1, 0], [0, 1, -1]] + tint).clip(0, 255)


class Stage:
    """A textured thing on a textured ground, drawn at any fractional place, size and angle."""

    def __init__(self, width=320, height=240):
        self.ground = texture(1, height, width, 3, (110, 125, 115)).astype(np.uint8)
        self.thing = texture(2, 64, 64, 3, (160, 110, 100))

    def frame(self, x, y, width=40, height=40, angle=0.0):
        picture = self.ground.copy()
        reach = np.hypot(width, height)
        rows, cols = np.indices(picture.shape[:2], sparse=True)
        rows, cols = np.nonzero((abs(rows - y) < reach) & (abs(cols - x) < reach))
        local = (cols + 0.5 - x + 1j * (rows + 0.5 - y)) * np.exp(-1j * angle)
        places = np.array([local.imag / height, local.real / width])
        inside = (abs(places) < 0.5).all(axis=0)
        for channel in range(3):
            picture[rows[inside], cols[inside], channel] = ndimage.map_coordinates(
                self.thing[..., channel], places[:, inside] * 64 + 31.5, order=1, mode="nearest"
            )
        return picture

    @staticmethod
    def box(x, y, width=40, height=40):
        return np.array([x - width / 2, y - height / 2, x + width / 2, y + height / 2])


@pytest.fixture(scope="session")
def stage():
    return Stage()


@pytest.fixture(scope="session")
def wide_stage():
    return Stage(1280, 720)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
