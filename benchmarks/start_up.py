"""What a user waits for: help, the first run's compiling, and whole commands.

FINDLING_DATA=... python benchmarks/start_up.py
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measuring import FINDLING, Run, data_folder, print_table, run
from PIL import Image


def measurements(folder: Path) -> Iterator[tuple[str, Run]]:
    findling = partial(run, FINDLING, NUMBA_CACHE_DIR=str(folder / "cache"))

    def median(*arguments: object) -> Run:
        return sorted((findling(*arguments) for _ in range(5)), key=lambda r: r.seconds)[2]

    car = data_folder() / "voc-release5/models/car_final.mat"
    photo = data_folder() / "voc-release5/images/000084.png"
    Image.open(photo).resize((1920, 1080)).save(large := folder / "large.jpg")
    cells, model = data_folder() / "few-shot/blood", folder / "cells.findling"
    yield "`findling --help`", median("--help")
    yield "the first `detect`, which compiles", findling("detect", car, photo)
    yield "`detect`, car model, 500 x 375", median("detect", car, photo)
    yield "`detect`, car model, 1920 x 1080", median("detect", car, large)
    yield (
        "`train` on `blood`, which compiles the rest",
        findling("train", cells / "train30.json", "-o", model, "--method", "dpm"),
    )
    yield (
        "`detect`, that model, one of its pictures",
        median("detect", model, min(cells.glob("images/*"))),
    )
    yield "`detect`, that model, 1920 x 1080", median("detect", model, large)
    clip = data_folder() / "tracking/single/David"
    track = ["track", clip / "video.mp4", "--truth", clip / "groundtruth_rect.txt"]
    fresh = partial(run, FINDLING, NUMBA_CACHE_DIR=str(folder / "second cache"))
    yield "the first `track`, which compiles", fresh(*track)
    yield "`track`, 471 frames of 320 x 240", fresh(*track)
    yield (
        "the first `train`, with a budget of 10 s",
        run(
            *(
                FINDLING,
                "train",
                cells / "train30.json",
                "-o",
                model,
                "--budget",
                10,
                "--method",
                "dpm",
            ),
            NUMBA_CACHE_DIR=str(folder / "third cache"),
        ),
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        runs = measurements(Path(name))
        rows = ([what, f"{r.seconds:.2f}", f"{r.megabytes:.0f}"] for what, r in runs)
        print_table(["command", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    main()
