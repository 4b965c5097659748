"""Reading COCO, VOC and YOLO labels, beside supervision, at two sizes.

python benchmarks/label_reading.py [--pictures 1000 10000] [--runs 3]

The pictures are 320 x 240 JPEGs, every other one with EXIF, and each has ten boxes. They are
small because supervision decodes those of a VOC set. Each reading has a process of its own, and
is timed from after the imports, with the files in the system's cache.
"""

import argparse
import io
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from measuring import print_table, run
from PIL import Image

SIZE, BOXES = (320, 240), 10
CLASSES = tuple(f"class{key}" for key in range(20))
TARGETS = {"coco": "coco/labels.json", "voc": "voc", "yolo": "yolo"}


def make(folder: Path, count: int) -> None:
    from findling.data.dataset import Dataset, Sample
    from findling.workflow.conversion import write_dataset

    random = np.random.default_rng(0)
    picture = Image.fromarray(random.integers(0, 255, (30, 40, 3), np.uint8)).resize(SIZE)
    (exif := Image.Exif()).update({271: "Maker", 272: "Camera", 274: 1})
    contents = io.BytesIO(), io.BytesIO()
    picture.save(contents[0], "JPEG")
    picture.save(contents[1], "JPEG", exif=exif)
    (pictures := folder / "pictures").mkdir(parents=True)
    samples, unmarked = [], np.zeros(BOXES, bool)
    for key in range(count):
        (path := pictures / f"{key:06d}.jpg").write_bytes(contents[key % 2].getvalue())
        corners = random.uniform(0, 150, (BOXES, 2))
        boxes = np.hstack([corners, corners + random.uniform(10, 90, (BOXES, 2))]).round(2)
        labels = random.choice(CLASSES, BOXES)
        samples.append(Sample(path, *SIZE, boxes, labels, unmarked, unmarked, "train"))
    for name, target in TARGETS.items():
        write_dataset(Dataset(tuple(samples), CLASSES), folder / target, name, [])
    for place in ("coco/images", "voc/JPEGImages", "yolo/images/train"):
        (folder / place).mkdir(parents=True)
        for sample in samples:
            (folder / place / sample.path.name).hardlink_to(sample.path)


def findling_reader(name: str, folder: Path) -> Callable[[], int]:
    from findling import read_dataset

    path, images = {
        "coco": (folder / "labels.json", folder / "images"),
        "voc": (folder, None),
        "yolo": (folder / "data.yaml", None),
    }[name]
    return lambda: sum(len(sample.boxes) for sample in read_dataset(path, images=images))


def supervision_reader(name: str, folder: Path) -> Callable[[], int]:
    from supervision import DetectionDataset

    load, *places = {
        "coco": (DetectionDataset.from_coco, "images", "labels.json"),
        "voc": (DetectionDataset.from_pascal_voc, "JPEGImages", "Annotations"),
        "yolo": (DetectionDataset.from_yolo, "images/train", "labels/train", "data.yaml"),
    }[name]
    read = partial(load, *(str(folder / place) for place in places))
    return lambda: sum(map(len, read().annotations.values()))


READERS = {"findling": findling_reader, "supervision": supervision_reader}


def time_one(tool: str, name: str, folder: str) -> None:
    read = READERS[tool](name, Path(folder, name))
    began = time.perf_counter()
    print(read(), time.perf_counter() - began)


def row(name: str, folder: Path, count: int, runs: int) -> list[object]:
    def seconds(tool: str) -> float:
        boxes, taken = run(sys.executable, __file__, "--one", tool, name, folder).output.split()
        assert int(boxes) == count * BOXES, f"{tool} read {boxes} boxes"
        return float(taken)

    ours, theirs = (statistics.median(seconds(tool) for _ in range(runs)) for tool in READERS)
    return [name, count, count * BOXES, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--one", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.one:
        return time_one(*options.one)
    with tempfile.TemporaryDirectory() as name:
        folders = {count: Path(name, str(count)) for count in options.pictures}
        for count, folder in folders.items():
            make(folder, count)
        rows = (row(to, at, count, options.runs) for to in TARGETS for count, at in folders.items())
        header = ["format", "pictures", "boxes", "Findling, s", "supervision, s", "times as fast"]
        return print_table(header, rows)


if __name__ == "__main__":
    main()
