"""The verdict's diagnoses: train on cases that are made to have each fault, and see what it says.

FINDLING_DATA=... python benchmarks/diagnoses.py [--budget S] [--cases CASE ...] [SET ...]
"""

import argparse
from dataclasses import replace
from itertools import product

import numpy as np
from measuring import data_folder, print_table
from PIL import Image
from planted_mistakes import plant

import findling

CASES = ["unchanged", "undertraining", "too few labels", "small objects", "label noise"]
FEW_STEPS, FEW_PICTURES, SMALL_SIZE, NOISE = 40, 15, 7, 0.3


def shrunk(data: findling.Dataset) -> findling.Dataset:
    """The data at a resolution at which the median object has `SMALL_SIZE` pixels a side."""
    boxes = np.vstack([sample.boxes[sample.usable] for sample in data])
    zoom = SMALL_SIZE / np.median(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1)))
    pictures = []
    for sample in data:
        size = round(sample.width * zoom), round(sample.height * zoom)
        with Image.open(sample.path) as picture:
            pictures.append(np.array(picture.convert("RGB").resize(size)))
    return findling.Dataset.from_arrays(
        pictures, [s.boxes[s.usable] * zoom for s in data], [s.labels[s.usable] for s in data]
    )


def train(name: str, case: str, options: argparse.Namespace) -> findling.Verdict:
    data = findling.read_dataset(data_folder() / "few-shot" / name / "train30.json")
    if case == "too few labels":
        data = replace(data, samples=data.samples[:FEW_PICTURES])
    elif case == "small objects":
        data = shrunk(data)
    elif case == "label noise":
        data, _ = plant(data, NOISE, options.seed)
    settings = {"steps": FEW_STEPS} if case == "undertraining" else {}
    verdict = findling.train(data, options.method, options.budget, options.seed, **settings).verdict
    assert verdict
    return verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["pcb", "pears"])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--method", default="finder")
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    def row(name: str, case: str) -> list[object]:
        verdict = train(name, case, options)
        advice = " ".join(verdict.advice.splitlines())
        return [name, case, f"{verdict.ap50 or 0:.2f}", ", ".join(verdict.diagnoses), advice]

    rows = (row(name, case) for name, case in product(options.sets, options.cases))
    print_table(["set", "case", "AP50", "diagnoses", "advice"], rows)


if __name__ == "__main__":
    main()
