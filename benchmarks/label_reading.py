"""Reading COCO, VOC and YOLO labels, beside supervision, at two sizes.

python benchmarks/label_reading.py [--pictures 1000 10000] [--runs 3]

The pictures are 320 x 240 JPEGs, every other one with EXIF, and each has ten boxes. They are
small because supervision decodes those of a VOC set. Each reading has a process of its own, and
is timed in CPU seconds from after the imports, with the files in the system's cache.
"""

import argparse
import io
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from measuring import print_table, run
from PIL import Image

SIZE, BOXES = (320, 240), 10
CLASSES = tuple(f"class{key}" for key in range(20))
PICTURE_FOLDERS = {"coco": "images", "voc": "JPEGImages", "yolo": "images/train"}
LABEL_FOLDERS = ("voc/Annotations", "yolo/labels/train")
VOC_FILE = """<annotation>
  <filename>{}</filename>
  <size>
    <width>{}</width>
    <height>{}</height>
    <depth>3</depth>
  </size>
{}</annotation>
"""
VOC_OBJECT = """  <object>
    <name>{}</name>
    <difficult>0</difficult>
    <bndbox>
      <xmin>{:.0f}</xmin>
      <ymin>{:.0f}</ymin>
      <xmax>{:.0f}</xmax>
      <ymax>{:.0f}</ymax>
    </bndbox>
  </object>
"""


def make_pictures(folder: Path, names: list[str]) -> None:
    pixels = np.random.default_rng(0).integers(0, 255, (30, 40, 3), np.uint8)
    picture = Image.fromarray(pixels).resize(SIZE)
    (exif := Image.Exif()).update({271: "Maker", 272: "Camera", 274: 1})
    contents = io.BytesIO(), io.BytesIO()
    picture.save(contents[0], "JPEG")
    picture.save(contents[1], "JPEG", exif=exif)
    first, *others = places = [folder / to / place for to, place in PICTURE_FOLDERS.items()]
    for place in places:
        place.mkdir(parents=True)
    for key, name in enumerate(names):
        (first / name).write_bytes(contents[key % 2].getvalue())
        for place in others:
            (place / name).hardlink_to(first / name)


def make(folder: Path, count: int) -> None:
    """Written here, since Findling's writers wait for each file to reach the disk."""
    names = [f"{key:06d}.jpg" for key in range(count)]
    make_pictures(folder, names)
    for place in LABEL_FOLDERS:
        (folder / place).mkdir(parents=True)
    random, (width, height) = np.random.default_rng(0), SIZE
    boxes = random.uniform((1, 1, 10, 10), (150, 150, 90, 90), (count, BOXES, 4)).round(2).tolist()
    kinds = random.integers(len(CLASSES), size=(count, BOXES)).tolist()
    images, annotations = [], []
    for key, name in enumerate(names):
        images.append({"id": key, "file_name": name, "width": width, "height": height})
        objects = rows = ""
        for kind, (x, y, w, h) in zip(kinds[key], boxes[key], strict=True):
            record = {"id": len(annotations), "image_id": key, "category_id": kind, "iscrowd": 0}
            annotations.append(record | {"bbox": [x, y, w, h], "area": round(w * h, 2)})
            objects += VOC_OBJECT.format(CLASSES[kind], x + 1, y + 1, x + w, y + h)
            shares = (x + w / 2) / width, (y + h / 2) / height, w / width, h / height
            rows += "{} {:.7f} {:.7f} {:.7f} {:.7f}\n".format(kind, *shares)
        voc, yolo = (folder / place / name for place in LABEL_FOLDERS)
        voc.with_suffix(".xml").write_text(VOC_FILE.format(name, *SIZE, objects))
        yolo.with_suffix(".txt").write_text(rows)
    categories = [{"id": key, "name": name} for key, name in enumerate(CLASSES)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "coco/labels.json").write_text(json.dumps(document))
    (folder / "yolo/data.yaml").write_text(f"train: images/train\nnames: {list(CLASSES)}\n")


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
    began = time.process_time()
    print(read(), time.process_time() - began)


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
        cases = product(PICTURE_FOLDERS, folders.items())
        rows = (row(to, at, count, options.runs) for to, (count, at) in cases)
        header = ["format", "pictures", "boxes", "Findling, s", "supervision, s", "times as fast"]
        return print_table(header, rows)


if __name__ == "__main__":
    main()
