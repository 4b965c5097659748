"""Exact detection with the VOC2007 car model, beside OpenCV's DPM cascade.

    apt install g++ libopencv-contrib-dev
    FINDLING_DATA=... python benchmarks/dpm_speed.py [--peer NAME=COMMAND]

A further peer is a command that takes a JPEG file as its last argument and prints the milliseconds
that detection took. All take turns, and each one's best time counts. Loading the model and
decoding the picture are left out for all.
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
from measuring import data_folder, print_table, run
from PIL import Image
from threadpoolctl import threadpool_limits

import findling

SIZES = [(320, 240), (500, 375), (640, 480), (1280, 720), (1920, 1080)]
Timer = Callable[[Path], float]


def time_findling(model: findling.Model, threads: int, picture: Path) -> float:
    os.environ["FINDLING_THREADS"] = str(threads)
    pixels = np.array(Image.open(picture))
    began = time.perf_counter()
    model.detect(pixels)
    return (time.perf_counter() - began) * 1000


def time_command(command: list[str], picture: Path) -> float:
    return float(run(*command, picture, OMP_NUM_THREADS="1").output)


def opencv_command(folder: Path) -> list[str]:
    model = (data_folder() / "voc-release5/opencv-cascade/car.xml").read_text()
    (folder / "car.xml").write_text(re.sub(r"(?<=<ScoreThreshold>)[^<]*", "-0.5", model))
    source = Path(__file__).with_name("cv_dpm.cpp")
    libraries = [f"-lopencv_{name}" for name in ("dpm", "imgcodecs", "core")]
    run("g++", "-O2", "-I/usr/include/opencv4", source, "-o", folder / "cv_dpm", *libraries)
    return [str(folder / "cv_dpm"), str(folder / "car.xml")]


def rows(timers: list[Timer], folder: Path, repeats: int) -> Iterator[list[str]]:
    photo = Image.open(data_folder() / "voc-release5/images/000084.png")
    for size in SIZES:
        photo.resize(size).save(picture := folder / "picture.jpg", quality=95)
        one, two, *peers = np.min([[t(picture) for t in timers] for _ in range(repeats)], axis=0)
        ours = [f"{size[0]} x {size[1]}", f"{one:.0f}", f"{two:.0f} ({one / two:.2f}x)"]
        yield ours + [f"{peer:.0f} ({peer / one:.1f}x)" for peer in peers]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=COMMAND")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    model = findling.load(data_folder() / "voc-release5/models/car_final.mat")
    with tempfile.TemporaryDirectory() as name, threadpool_limits(1):
        peers = {"cv::dpm": opencv_command(Path(name))}
        peers |= {key: shlex.split(line) for key, line in (p.split("=", 1) for p in options.peer)}
        timers: list[Timer] = [partial(time_findling, model, threads) for threads in (1, 2)]
        timers += [partial(time_command, command) for command in peers.values()]
        header = ["picture", "Findling, ms", "on two threads", *peers]
        print_table(header, rows(timers, Path(name), options.repeats))


if __name__ == "__main__":
    main()
