"""The packaged person model beside OpenCV 4's HOG people detector: INRIA's APs, and speed.

    python -m venv cv4 && cv4/bin/pip install opencv-python-headless==4.14.0.94
    FINDLING_DATA=... python benchmarks/person.py --opencv cv4/bin/python

Both look for people of the same smallest height, on one thread. HOG is timed at its own defaults.
For its AP it gets a border, a low threshold, and greedy suppression in place of its grouping; how
its windows are trimmed to the person, and how far they may overlap, is fitted on training data.
"""

import argparse
import json
import os
import tempfile
import timeit
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from inria_scores import precisions
from measuring import data_folder, print_table, run
from PIL import Image
from threadpoolctl import threadpool_limits

import findling
from findling.arrays import Doubles
from findling.core import boxes as geometry
from findling.core.logistic import logistic
from findling.core.nms import nms
from findling.data.dataset import Sample
from findling.dpm.detector import PartDetector

HOG_PERSON = 96  # The height of a person in HOG's window of 64 x 128.
HOG_STEP = 1.05
TRIMS = list(product((0.5, 0.56, 0.62), (0.72, 0.76, 0.8), (0.3, 0.45, 0.6)))
TUNING_PICTURES = 60


def smallest_height(detector: PartDetector) -> float:
    return min(
        rule.window[3]
        * float(detector.pyramid.cell_sizes(np.flatnonzero(np.isfinite(rule.bias)))[0])
        for rule in detector.class_models[0].grammar.components
    )


def trimmed(windows: Doubles, width: float, height: float, covered: float) -> findling.Detections:
    windows = windows[np.argsort(-windows[:, 4])]
    corners, sides, margins = windows[:, :2], windows[:, 2:4], windows[:, 4]
    boxes = geometry.from_centres(corners + sides / 2, sides * (width, height))
    found = findling.Detections(boxes, logistic(margins), ["person"] * len(boxes))
    return found[nms(boxes, nms_ioa=covered)]


def hog_precisions(
    command: Sequence[object], tuning: Sequence[Sample], test: Sequence[Sample]
) -> tuple[float, float]:
    lines = run(*command, *(sample.path for sample in (*tuning, *test))).output.splitlines()
    windows = [np.reshape(json.loads(line), (-1, 5)) for line in lines]
    seen, unseen = windows[: len(tuning)], windows[len(tuning) :]
    best = max(TRIMS, key=lambda trim: precisions([trimmed(w, *trim) for w in seen], tuning)[0])
    return precisions([trimmed(own, *best) for own in unseen], test)


def rows(opencv: str, repeats: int, picture: Path) -> Iterator[list[str]]:
    model, inria = findling.load("person"), data_folder() / "inria"
    assert isinstance(model.detector, PartDetector)
    test = findling.read_dataset(inria / "test.json").samples
    tuning = [sample for sample in findling.read_dataset(inria / "train.json") if len(sample.boxes)]
    tuning = tuning[:: len(tuning) // TUNING_PICTURES]
    zoom = HOG_PERSON / smallest_height(model.detector)
    steps = HOG_STEP, 2 ** (1 / model.detector.pyramid.interval)
    peer = opencv, Path(__file__).with_name("opencv_hog.py")

    Image.open(data_folder() / "voc-release5/images/000061.png").resize((640, 480)).save(picture)
    detect = partial(model.detect, np.array(Image.open(picture)))

    def turn() -> list[float]:
        peers = [float(run(*peer, "time", zoom, step, picture).output) for step in steps]
        return [min(timeit.repeat(detect, number=1, repeat=3)) * 1000, *peers]

    ours, *theirs = np.min([turn() for _ in range(repeats)], axis=0)
    scores = precisions([model.detect(sample.path, 0) for sample in test], test)
    name = f"`person`, from {HOG_PERSON / zoom:.0f} px tall"
    yield [name, *(f"{score:.3f}" for score in scores), f"{ours:.0f}"]
    for step, time in zip(steps, theirs, strict=True):
        scores = hog_precisions([*peer, "windows", zoom, step], tuning, test)
        name = f"OpenCV HOG, scales {step:.2f} apart"
        yield [name, *(f"{score:.3f}" for score in scores), f"{time:.0f} ({time / ours:.1f}x)"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--opencv", metavar="PYTHON", required=True, help="one that has OpenCV 4")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    os.environ["FINDLING_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        table = rows(options.opencv, options.repeats, Path(folder) / "picture.png")
        print_table(["detector", "AP50", "AP50:95", "640 x 480, ms"], table)


if __name__ == "__main__":
    main()
