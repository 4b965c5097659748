"""Wall time against the budget, and resident memory over time, of `train` on many pictures.

The pictures are random crops of few-shot sets, each zoomed and tinted. A --folder keeps them for
the next run. It needs Linux, for /proc.

Usage: python benchmarks/many_pictures.py [--method NAME] [--budget SECONDS] [--help]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import FINDLING, data_folder, print_table
from PIL import Image

from findling.core import boxes as geometry
from findling.data.reading.api import read_dataset
from findling.data.selection import merge

ROWS = 12


def make_set(sources: list[str], count: int, labels: Path) -> None:
    data = merge(read_dataset(data_folder() / "few-shot" / name / "train.json") for name in sources)
    random, images, annotations = np.random.default_rng(0), [], []
    for number in range(count):
        sample = data.samples[number % len(data)]
        size = np.array([sample.width, sample.height])
        share = random.uniform(0.7, 1)
        corner = random.uniform(0, size * (1 - share))
        with Image.open(sample.path) as whole:
            crop = whole.convert("RGB").resize(tuple(size), box=(*corner, *(corner + share * size)))
        tint = np.column_stack([np.diag(random.uniform(0.85, 1.15, 3)), np.zeros(3)])
        name = f"{number}.jpg"
        crop.convert("RGB", tuple(tint.ravel())).save(labels.with_name(name), quality=90)
        images.append(
            {"id": number, "file_name": name, "width": sample.width, "height": sample.height}
        )
        boxes = (sample.boxes - np.tile(corner, 2)) / share
        kept = sample.usable & (geometry.fractions_inside(boxes, *size) > 0.5)
        for box, label in zip(geometry.clip(boxes[kept], *size), sample.labels[kept], strict=True):
            bbox, category = [*box[:2], *geometry.sizes(box)], data.classes.index(label)
            annotations.append(
                {"id": len(annotations), "image_id": number, "category_id": category, "bbox": bbox}
            )
    categories = [{"id": number, "name": name} for number, name in enumerate(data.classes)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    labels.write_text(json.dumps(coco, default=float))


def watch(*command: object) -> None:
    began, readings = time.perf_counter(), []
    process = subprocess.Popen([str(word) for word in command])
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        pages = int(Path(f"/proc/{process.pid}/statm").read_text().split()[1])
        readings.append((time.perf_counter() - began, pages * os.sysconf("SC_PAGE_SIZE") / 1e6))
        time.sleep(0.1)
    seconds, (_, status, usage) = time.perf_counter() - began, ended
    spans = np.array_split(readings, min(ROWS, len(readings)))
    rows = ([f"{figure:.0f}" for figure in span.max(axis=0)] for span in spans)
    print_table(["up to, s", "most resident, MB"], rows)
    busy, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
    print(f"{seconds:.1f} s, {busy:.1f} s of processor time, and {peak:.0f} MB at the peak.")
    sys.exit(os.waitstatus_to_exitcode(status))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--budget", type=float, default=600)
    parser.add_argument("--pictures", type=int, default=3000)
    parser.add_argument("--sets", nargs="+", default=["aquarium"])
    parser.add_argument("--folder", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.folder or Path(scratch)) / f"{'-'.join(options.sets)}-{options.pictures}"
        if not (labels := folder / "train.json").exists():
            folder.mkdir(parents=True, exist_ok=True)
            make_set(options.sets, options.pictures, labels)
        print(f"{options.method}, {options.pictures} pictures, a budget of {options.budget:g} s:")
        choices = "--method", options.method, "--budget", options.budget
        watch(FINDLING, "train", labels, *choices, "-o", Path(scratch, "model.findling"))


if __name__ == "__main__":
    main()
