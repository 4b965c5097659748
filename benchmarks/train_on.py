"""Training on from a model after ten more pictures, beside a fresh training on all of them.

FINDLING_DATA=... python benchmarks/train_on.py MODELS [SET ...]

MODELS is the folder that `few_shot.py --keep` filled.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from few_shot import as_coco, average_precisions, set_folders
from measuring import print_table

import findling

MORE_PICTURES, FRESH_BUDGET = 10, 80


def row(folder: Path, models: Path) -> list[str]:
    old, every = (findling.read_dataset(folder / name) for name in ("train30.json", "train.json"))
    known = {sample.path for sample in old}
    new = [sample for sample in every if sample.path not in known][:MORE_PICTURES]
    data = replace(every, samples=(*old.samples, *new))
    earlier = findling.load(models / f"auto-{folder.name}.findling")
    fresh = findling.train(data, budget=FRESH_BUDGET)
    continued = findling.train(data, budget=FRESH_BUDGET / 4, from_model=earlier)
    test, cells = findling.read_dataset(folder / "test.json"), [folder.name]
    for model in earlier, fresh, continued:
        found = {sample.path.resolve(): model.detect(sample.path, 0) for sample in test}
        figures = average_precisions(folder, as_coco(folder, found))
        cells.append(" / ".join(f"{value:.3f}" for value in figures.values()))
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("sets", nargs="*", default=["pcb", "cards"])
    options = parser.parse_args()
    header = ["set", "30 pictures", f"40, afresh in {FRESH_BUDGET} s", "40, in a quarter of that"]
    folders = (folder for name in options.sets for folder in set_folders(name))
    print_table(header, (row(folder, options.models) for folder in folders))


if __name__ == "__main__":
    main()
