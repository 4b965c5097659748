"""Learning from 30 pictures: train on each set's `train30.json`, and score on its `test.json`.

pip install dlib-bin
FINDLING_DATA=... python benchmarks/few_shot.py [--budget SECONDS] [--dlib] [SET ...]
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
from measuring import FINDLING, data_folder, print_table, run

import findling

SETS = ["raccoon", "blood", "cards", "chess", "aquarium"]


def scored(model: findling.Model, folder: Path) -> list[float]:
    """AP50, AP50:95, and CPU milliseconds a picture."""
    test = findling.read_dataset(folder / "test.json")
    model.detect(test.samples[0].path)
    began = time.process_time()
    result = findling.evaluate(model, test)
    return [result.ap50, result.ap, (time.process_time() - began) / len(test) * 1000]


def with_findling(folder: Path, budget: float, seed: int) -> list[float]:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "model.findling")
        options = ["--method", "dpm", "--budget", budget, "--seed", seed]
        training = run(FINDLING, "train", folder / "train30.json", "-o", path, *options)
        return [*scored(findling.load(path), folder), training.seconds, training.megabytes]


def with_dlib(folder: Path) -> list[float]:
    from dlib_peer import train_dlib

    began = time.perf_counter()
    detector = train_dlib(findling.read_dataset(folder / "train30.json"))
    seconds = time.perf_counter() - began
    return [*scored(findling.Model("dlib", cast(Any, detector)), folder), seconds]


def rows(options: argparse.Namespace) -> Iterator[list[str]]:
    def row(name: str, trainer: str, figures: list[float]) -> list[str]:
        cells = [f"{value:.{3 if column < 2 else 0}f}" for column, value in enumerate(figures)]
        return [name, trainer, *cells, ""][:7]

    trainers = {"Findling": lambda folder: with_findling(folder, options.budget, options.seed)}
    for trainer, measure in (trainers | {"dlib": with_dlib} if options.dlib else trainers).items():
        figures = []
        for name in options.sets:
            figures.append(measure(data_folder() / "few-shot" / name))
            yield row(name, trainer, figures[-1])
        yield row("mean", trainer, np.mean(figures, axis=0).tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dlib", action="store_true", help="train dlib's HOG detector too")
    header = ["set", "trainer", "AP50", "AP50:95", "detect, ms", "train, s", "train, peak MB"]
    print_table(header, rows(parser.parse_args()))


if __name__ == "__main__":
    main()
