"""The Implicit Shape Model on the UIUC cars, by that set's own rule.

FINDLING_DATA=... python benchmarks/ism_cars.py [SETTING ...]

Each setting, such as `preset=paper`, is one row. Training uses every core, and detection one.
"""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest.mock import patch

from measuring import FINDLING, data_folder, print_table, run
from threadpoolctl import threadpool_limits

import findling

SETTINGS = ["preset=default", "verify=false", "preset=paper"]


def milliseconds(model: findling.Model, test: findling.Dataset) -> float:
    pictures = [model.read(sample.path) for sample in test]
    with patch.dict(os.environ, FINDLING_THREADS="1"), threadpool_limits(1):
        model.search(pictures[0])
        began = time.process_time()
        for picture in pictures:
            model.search(picture)
    return (time.process_time() - began) / len(pictures) * 1000


def rows(settings: list[str], path: Path) -> Iterator[list[str]]:
    folder = data_folder() / "uiuc-cars"
    tests = [
        findling.read_dataset(folder / name)
        for name in ("trueLocations.txt", "trueLocations_Scale.txt")
    ]
    for setting in settings:
        training = run(FINDLING, "train", folder, "--method", "ism", "--set", setting, "-o", path)
        model = findling.load(path)
        rates = [findling.evaluate(model, test, "uiuc").equal_error for test in tests]
        yield [
            f"`{setting}`",
            *(f"{rate:.1%}" for rate in rates),
            f"{milliseconds(model, tests[0]):.1f}",
            f"{training.seconds:.0f}",
            f"{training.megabytes:.0f}",
        ]


def main() -> None:
    header = ["setting", "single scale", "multi-scale", "detect, ms", "train, s", "train, peak MB"]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(header, rows(sys.argv[1:] or SETTINGS, Path(scratch) / "cars.findling"))


if __name__ == "__main__":
    main()
