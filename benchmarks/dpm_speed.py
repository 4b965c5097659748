"""Detection with the VOC2007 car model, exact and by the cascade, beside OpenCV's DPM cascade.

    apt install g++ libopencv-contrib-dev
    FINDLING_DATA=... python benchmarks/dpm_speed.py [--peer NAME=COMMAND] [--only speed|loss]

A further peer is a command that takes a JPEG file as its last argument and prints the milliseconds
that detection took. All take turns, and each one's best time counts. Loading the model and
decoding the picture are left out for all. Both cascades run at a margin of -0.5.

The second table is what the cascade loses with `inriaperson_final.mat` on INRIA's test pictures.
`findling evaluate` cannot tell, since a threshold of 0 turns the cascade off. Here the ranked lists
of both searches end at the same margin, and the cascade prunes for that margin.
"""

import argparse
import os
import re
import shlex
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from inria_scores import precisions
from measuring import build_cv_dpm, data_folder, print_table, run
from PIL import Image
from threadpoolctl import threadpool_limits

import findling
from findling.core.logistic import logistic

SIZES = [(320, 240), (500, 375), (640, 480), (1280, 720), (1920, 1080)]
MARGIN, LOW_MARGIN = -0.5, -0.8
Timer = Callable[[Path], float]


def time_findling(
    model: findling.Model, threshold: float | None, threads: int, picture: Path
) -> float:
    os.environ["FINDLING_THREADS"] = str(threads)
    pixels = np.array(Image.open(picture))
    began = time.perf_counter()
    model.detect(pixels, threshold)
    return (time.perf_counter() - began) * 1000


def time_command(command: list[str], picture: Path) -> float:
    return float(run(*command, picture, OMP_NUM_THREADS="1").output.split()[-1])


def opencv_command(cascade: Path, folder: Path) -> list[str]:
    warm_up = data_folder() / "voc-release5/images/000034.png"
    return [str(build_cv_dpm(folder)), str(cascade), "1", str(warm_up)]


def car_cascade(folder: Path) -> Path:
    model = (data_folder() / "voc-release5/opencv-cascade/car.xml").read_text()
    (folder / "car.xml").write_text(re.sub(r"(?<=<ScoreThreshold>)[^<]*", str(MARGIN), model))
    return folder / "car.xml"


def rows(timers: list[Timer], folder: Path, repeats: int) -> Iterator[list[str]]:
    photo = Image.open(data_folder() / "voc-release5/images/000084.png")
    for size in SIZES:
        photo.resize(size).save(picture := folder / "picture.jpg", quality=95)
        times = np.min([[timer(picture) for timer in timers] for _ in range(repeats)], axis=0)
        exact, exact_two, pruned, pruned_two, *peers = times
        ours = [f"{exact:.0f}", f"{exact_two:.0f}", f"{pruned:.0f}", f"{pruned_two:.0f}"]
        theirs = [f"{peer:.0f} ({peer / exact:.1f}x, {peer / pruned:.1f}x)" for peer in peers]
        yield [f"{size[0]} x {size[1]}", *ours, *theirs]


def print_speed(further_peers: list[str], repeats: int) -> None:
    path = data_folder() / "voc-release5/models/car_final.mat"
    models = (findling.load(path), None), (findling.load(path, cascade=True), logistic(MARGIN))
    timers: list[Timer] = [
        partial(time_findling, model, threshold, threads)
        for model, threshold in models
        for threads in (1, 2)
    ]
    with tempfile.TemporaryDirectory() as name:
        peers = {"cv::dpm": opencv_command(car_cascade(Path(name)), Path(name))}
        peers |= {key: shlex.split(line) for key, line in (p.split("=", 1) for p in further_peers)}
        timers += [partial(time_command, command) for command in peers.values()]
        header = ["picture", "exact, ms", "on two threads", "cascade", "on two threads", *peers]
        print_table(header, rows(timers, Path(name), repeats))


def loss_rows() -> Iterator[list[str]]:
    path = data_folder() / "voc-release5/models/inriaperson_final.mat"
    exact, pruned = findling.load(path), findling.load(path, cascade=True)
    test = findling.read_dataset(data_folder() / "inria/test.json").samples

    def search(model: findling.Model, margin: float) -> tuple[list[findling.Detections], float]:
        began = time.process_time()
        found = [model.detect(sample.path, float(logistic(margin))) for sample in test]
        return found, (time.process_time() - began) / len(test) * 1000

    everything, exact_time = search(exact, LOW_MARGIN)
    for margin in (MARGIN, LOW_MARGIN):
        whole = [found.at_least(float(logistic(margin))) for found in everything]
        for name, found, cost in (
            ("exact", whole, exact_time),
            ("cascade", *search(pruned, margin)),
        ):
            scores = [f"{score:.4f}" for score in precisions(found, test)]
            yield [f"{margin}", name, str(sum(map(len, found))), *scores, f"{cost:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=COMMAND")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--only", choices=["speed", "loss"])
    options = parser.parse_args()
    with threadpool_limits(1):
        if options.only != "loss":
            print_speed(options.peer, options.repeats)
        if options.only != "speed":
            header = ["margin", "search", "boxes", "AP50", "AP50:95", "CPU ms a picture"]
            print_table(header, loss_rows())


if __name__ == "__main__":
    main()
