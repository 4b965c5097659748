"""Learning from a few pictures: train on each set, and score on its `test.json`.

FINDLING_DATA=... python benchmarks/few_shot.py [--method M] [--budget S] [--pictures N] [SET ...]

`--method dlib` is the peer, and needs `pip install dlib-bin`.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
from measuring import FINDLING, data_folder, print_table, run

import findling

SETS = ["raccoon", "blood", "cards", "chess", "aquarium"]
DIGITS = {
    "AP50": 3,
    "AP50:95": 3,
    "F1": 3,
    "best F1": 3,
    "ranges that hold, of 3": 1,
    "detect, ms": 0,
    "train, s": 0,
    "train, peak MB": 0,
}


def labels_of(folder: Path, pictures: int, scratch: Path) -> Path:
    """Fewer than 30 pictures are taken evenly from `train30.json`, and more from `train.json`."""
    labels = json.loads((folder / ("train30.json" if pictures <= 30 else "train.json")).read_text())
    every = labels["images"]
    labels["images"] = [every[n * len(every) // pictures] for n in range(min(pictures, len(every)))]
    kept = {image["id"] for image in labels["images"]}
    labels["annotations"] = [mark for mark in labels["annotations"] if mark["image_id"] in kept]
    (path := scratch / "labels.json").write_text(json.dumps(labels))
    return path


def scored(model: findling.Model, folder: Path) -> list[float]:
    test = findling.read_dataset(folder / "test.json")
    findling.evaluate(model, findling.Dataset(test.samples[:2], test.classes))
    began = time.process_time()
    result = findling.evaluate(model, test)
    milliseconds = (time.process_time() - began) / len(test) * 1000
    held = 0
    for name in ("precision", "recall", "count_error"):
        estimate, value = getattr(model.verdict, name, None), getattr(result, name)
        held += bool(estimate and value is not None and estimate.low <= value <= estimate.high)
    return [result.ap50, result.ap, result.f1, result.best_f1, held, milliseconds]


def measure(name: str, options: argparse.Namespace, scratch: Path) -> list[float]:
    folder = data_folder() / "few-shot" / name
    labels = labels_of(folder, options.pictures, scratch)
    if options.method == "dlib":
        from dlib_peer import train_dlib

        began = time.perf_counter()
        detector = train_dlib(findling.read_dataset(labels, images=folder))
        seconds = time.perf_counter() - began
        return [*scored(findling.Model("dlib", cast(Any, detector)), folder), seconds, np.nan]
    path = (options.keep or scratch) / f"{options.method}-{name}.findling"
    given = ["--method", options.method, "--budget", options.budget, "--seed", options.seed]
    training = run(FINDLING, "train", labels, "--images", folder, "-o", path, *given)
    return [*scored(findling.load(path), folder), training.seconds, training.megabytes]


def rows(options: argparse.Namespace, scratch: Path) -> Iterator[list[str]]:
    def row(name: str, figures: list[float]) -> list[str]:
        return [
            name,
            *(f"{v:.{digits}f}" for v, digits in zip(figures, DIGITS.values(), strict=True)),
        ]

    figures = []
    for name in options.sets:
        figures.append(measure(name, options, scratch))
        yield row(name, figures[-1])
    yield row("mean", np.mean(figures, axis=0).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--pictures", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the models")
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["set", *DIGITS], rows(parser.parse_args(), Path(scratch)))


if __name__ == "__main__":
    main()
