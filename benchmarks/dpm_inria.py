"""Training a DPM on INRIA Person, beside the model that voc-release5 ships for it.

FINDLING_DATA=... python benchmarks/dpm_inria.py [--set NAME=VALUE]
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

from measuring import FINDLING, data_folder, print_table, run

import findling


def rows(settings: list[str], scratch: Path) -> Iterator[list[str]]:
    inria, trained = data_folder() / "inria", scratch / "person.findling"
    test = findling.read_dataset(inria / "test.json")

    def scored(model: findling.Model) -> list[str]:
        result = findling.evaluate(model, test)
        return [f"{result.ap50:.3f}", f"{result.ap:.3f}"]

    given = [word for setting in settings for word in ("--set", setting)]
    cost = run(FINDLING, "train", inria / "train.json", "--method", "dpm", "-o", trained, *given)
    yield ["`dpm`", *scored(findling.load(trained)), f"{cost.seconds:.0f}", f"{cost.megabytes:.0f}"]
    released = findling.load(data_folder() / "voc-release5/models/inriaperson_final.mat")
    yield ["`inriaperson_final.mat`", *scored(released), "", ""]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", action="append", default=[], metavar="NAME=VALUE")
    header = ["model", "AP50", "AP50:95", "train, s", "train, peak MB"]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(header, rows(parser.parse_args().set, Path(scratch)))


if __name__ == "__main__":
    main()
