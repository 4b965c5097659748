"""Keypoints and descriptors of 640 x 480 pictures on one thread, beside OpenCV's SIFT.

FINDLING_DATA=... python benchmarks/ism_keypoints.py

SIFT doubles a picture first and keeps fewer keypoints. So one row gives Findling a doubled picture
too, and as many keypoints as SIFT found.
"""

import time
from collections.abc import Callable, Iterator, Sequence, Sized
from functools import partial

import cv2
import numpy as np
from measuring import data_folder, print_table
from PIL import Image

from findling.features.descriptors import gradient_histograms, patches
from findling.features.keypoints import hessian_laplace
from findling.features.scale_space import scale_space

SETS = ["raccoon", "blood", "cards", "chess", "aquarium"]
CONTRAST, RADIUS = 4.0, 3.0


def pictures() -> Iterator[np.ndarray]:
    for name in SETS:
        for path in sorted((data_folder() / "few-shot" / name / "images").iterdir())[:2]:
            yield np.array(Image.open(path).convert("RGB").resize((640, 480)))


def ours(picture: np.ndarray, describe: Callable[..., np.ndarray]) -> np.ndarray:
    space = scale_space(picture)
    return describe(space, hessian_laplace(space, CONTRAST), RADIUS)


def ours_doubled(picture: np.ndarray, count: int) -> np.ndarray:
    space = scale_space(cv2.resize(picture, None, fx=2, fy=2))
    return gradient_histograms(space, hessian_laplace(space, CONTRAST)[:count], RADIUS)


def sift(picture: np.ndarray) -> Sized:
    return cv2.SIFT.create().detectAndCompute(cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY), None)[0]


def timed(works: Sequence[Callable[[], Sized]]) -> tuple[float, float]:
    """The means of the keypoints, and of the best of three times."""
    counts, seconds = [], np.empty((len(works), 3))
    for place, run in np.ndindex(seconds.shape):
        began = time.perf_counter()
        counts.append(len(works[place]()))
        seconds[place, run] = time.perf_counter() - began
    return float(np.mean(counts)), float(seconds.min(axis=1).mean() * 1000)


def main() -> None:
    cv2.setNumThreads(1)
    shown = list(pictures())
    works = {
        f"OpenCV {cv2.__version__}, SIFT": [partial(sift, picture) for picture in shown],
        "gradient histograms": [partial(ours, picture, gradient_histograms) for picture in shown],
        "patches": [partial(ours, picture, patches) for picture in shown],
        "gradient histograms, doubled": [partial(ours_doubled, p, len(sift(p))) for p in shown],
    }
    figures = {name: timed(own) for name, own in works.items()}
    _, peer = next(iter(figures.values()))
    print_table(
        ["", "keypoints", "ms", "against SIFT"],
        [[name, f"{n:.0f}", f"{ms:.1f}", f"{peer / ms:.1f}x"] for name, (n, ms) in figures.items()],
    )


if __name__ == "__main__":
    main()
