"""The report's likely label mistakes: how many are right, and how many planted ones they find.

FINDLING_DATA=... python benchmarks/label_mistakes.py MODELS [--rate R] [--pictures N] [SET ...]

MODELS is a folder with a model `SET.findling` for each set, trained on its `train30.json`. Mistakes
are planted in `test.json`. A listed mistake is right only if it was planted, so the set's own
mistakes count against the list.
"""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from measuring import data_folder, print_table
from planted_mistakes import KINDS, plant

import findling
from findling.core.boxes import iou
from findling.workflow.evaluation.evaluate import evaluate_detections
from findling.workflow.evaluation.label_mistakes import likely_label_mistakes

SETS = ["pcb", "thermal", "chess", "aquarium", "pears", "nuclei", "cards", "raccoon", "blood"]
SEEDS = 5


def measure(
    model: findling.Model, data: findling.Dataset, found: Sequence[findling.Detections], rate: float
) -> list[object]:
    unchanged = likely_label_mistakes(evaluate_detections(model, data, found, "voc", 0))
    right: list[bool] = []
    caught: dict[str, list[bool]] = {kind: [] for kind in KINDS}
    for seed in range(SEEDS):
        spoilt, planted = plant(data, rate, seed)
        listed = likely_label_mistakes(evaluate_detections(model, spoilt, found, "voc", 0))
        for sample, mistakes in zip(spoilt, planted, strict=True):
            boxes = np.reshape([one.box.edges for one in listed if one.sample is sample], (-1, 4))
            same = iou(boxes, np.reshape([one.box for one in mistakes], (-1, 4))) >= 0.5
            right += same.any(axis=1).tolist()
            for mistake, is_caught in zip(mistakes, same.any(axis=0).tolist(), strict=True):
                caught[mistake.kind].append(is_caught)
    objects = sum(int(sample.usable.sum()) for sample in data)
    every = [flag for flags in caught.values() for flag in flags]
    counts = [f"{sum(flags)} of {len(flags)}" for flags in (right, every, *caught.values())]
    return [objects, len(unchanged), *counts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--rate", type=float, default=0.1, help="of objects with a mistake")
    parser.add_argument("--pictures", type=int, default=100, help="the most to take of a set")
    options = parser.parse_intermixed_args()
    logging.disable(logging.WARNING)

    def row(name: str) -> list[object]:
        model = findling.load(options.models / f"{name}.findling")
        data = findling.read_dataset(data_folder() / "few-shot" / name / "test.json")
        data = data[:: -(-len(data) // options.pictures)]
        found = list(findling.detect_each(model, data, threshold=0.01))
        return [name, *measure(model, data, found, options.rate)]

    header = ["set", "objects", "listed, none planted", "listed and right", "found", *KINDS]
    print_table(header, map(row, options.sets))


if __name__ == "__main__":
    main()
