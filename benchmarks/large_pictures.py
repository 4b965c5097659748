"""Pictures of other sizes than the training pictures, and a count in 100 megapixels.

python benchmarks/large_pictures.py [--method M] [--budget SECONDS] [--only scales|count]
                                    [--models DIR] [--sets A,B] [--alone]
"""

import argparse
import csv
import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from measuring import FINDLING, data_folder, print_table, run
from PIL import Image, ImageDraw
from scipy.spatial import KDTree

import findling
from findling.core.boxes import centres
from findling.media.pictures.loading import as_pixels

SETS = "nuclei,pears,blood,aquarium,raccoon,pcb,thermal,cards,chess"
TIMES, PICTURES = 3, 36
SIDE, OBJECTS, SLOT = 10_000, 5000, 100


def enlarged(picture: np.ndarray) -> np.ndarray:
    size = picture.shape[1] * TIMES, picture.shape[0] * TIMES
    return np.array(Image.fromarray(picture).resize(size, Image.Resampling.BICUBIC))


def mosaic(pictures: Sequence[np.ndarray]) -> np.ndarray:
    cell = np.max([picture.shape[1::-1] for picture in pictures], axis=0)
    sheet = Image.new("RGB", (cell * TIMES).tolist(), "grey")
    for place, picture in enumerate(pictures):
        sheet.paste(Image.fromarray(picture), (cell * divmod(place, TIMES)).tolist())
    return np.array(sheet)


def counts(model: findling.Model, pictures: list[np.ndarray], alone: bool) -> np.ndarray:
    found = map(model.detect, pictures) if alone else findling.detect_each(model, pictures)
    return np.array([len(one) for one in found])


def pictures_of(name: str, labels: str) -> list[np.ndarray]:
    data = findling.read_dataset(data_folder() / "few-shot" / name / labels)
    return [as_pixels(sample.path) for sample in data.samples[:PICTURES]]


def scale_row(model: findling.Model, name: str, alone: bool) -> list[object]:
    """The count on some test pictures, and how far it is off once they are reshaped."""
    pictures = pictures_of(name, "test.json")
    mosaics = [mosaic(pictures[at : at + TIMES**2]) for at in range(0, PICTURES, TIMES**2)]
    variants = pictures, [*map(enlarged, pictures)], mosaics
    original, *others = (counts(model, variant, alone).sum() for variant in variants)
    return [name, original, *(f"{count / original - 1:+.0%}" for count in others)]


def slide_errors(model: findling.Model, alone: bool) -> np.ndarray:
    """Of the count on each whole slide of nuclei, against that on its four quarters."""
    slides = pictures_of("nuclei", "test-whole.json")
    quarters = [
        part for slide in slides for half in np.vsplit(slide, 2) for part in np.hsplit(half, 2)
    ]
    by_quarters = counts(model, quarters, alone=False).reshape(-1, 4).sum(axis=1)
    return counts(model, slides, alone) / by_quarters - 1


def scales(options: argparse.Namespace) -> Iterator[list[object]]:
    for name in options.sets.split(","):
        if options.models:
            model = findling.load(options.models / f"{options.method}-{name}.findling")
        else:
            labels = data_folder() / "few-shot" / name / "train30.json"
            model = findling.train(labels, options.method, options.budget)
        yield scale_row(model, name, options.alone)
        if name == "nuclei":
            errors = slide_errors(model, options.alone)
            yield ["whole slides", "", "", f"{errors.min():+.0%} to {errors.max():+.0%}"]


def plate(side: int, count: int, path: Path, random: np.random.Generator) -> np.ndarray:
    """Draw ringed colonies among scratches, and return their boxes."""
    picture = Image.fromarray(random.integers(100, 120, (side, side), np.uint8)).convert("RGB")
    pen, slots = ImageDraw.Draw(picture), side // SLOT
    for start in random.uniform(0, side, (2 * count, 2)):
        pen.line([*start, *(start + random.uniform(-60, 60, 2))], (170, 160, 150), 2)
    places = np.column_stack(divmod(random.choice(slots**2, count, replace=False), slots))
    sizes = random.integers(36, 52, (count, 1))
    corners = places * SLOT + random.integers(2, SLOT - sizes - 2, (count, 2))
    boxes = np.hstack([corners, corners + sizes])
    for box in boxes.tolist():
        pen.ellipse(box, (220, 200, 150), (90, 50, 40), 4)
    picture.save(path, quality=90)
    return boxes


def training_plates(folder: Path, random: np.random.Generator) -> Path:
    images, marks = [], []
    for key in range(20):
        boxes = plate(5 * SLOT, 12, folder / f"{key}.jpg", random)
        images.append({"id": key, "file_name": f"{key}.jpg"})
        for x1, y1, x2, y2 in boxes.tolist():
            marks.append({"image_id": key, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]})
    labels = {"images": images, "annotations": marks, "categories": [{"id": 1, "name": "colony"}]}
    (path := folder / "plates.json").write_text(json.dumps(labels))
    return path


def count(method: str, budget: float, folder: Path) -> list[object]:
    random, model = np.random.default_rng(0), folder / "plates.findling"
    labels = training_plates(folder, random)
    run(FINDLING, "train", labels, "-o", model, "--method", method, "--budget", budget)
    truth = plate(SIDE, OBJECTS, picture := folder / "plate.jpg", random)
    result = run(FINDLING, "detect", model, picture)
    rows = list(csv.reader(result.output.splitlines()))[1:]
    found = np.array([row[-4:] for row in rows], float).reshape(-1, 4)
    gaps, nearest = KDTree(centres(truth)).query(centres(found))
    hits = np.bincount(nearest[gaps < SLOT / 5], minlength=OBJECTS)
    errors = (hits == 0).sum(), (hits - 1).clip(min=0).sum(), len(found) - hits.sum()
    return [OBJECTS, len(found), *errors, f"{result.seconds:.1f}", f"{result.megabytes:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--budget", type=float, default=60)
    parser.add_argument("--only", choices=["scales", "count"])
    parser.add_argument("--sets", default=SETS)
    parser.add_argument("--alone", action="store_true", help="give the model one picture a call")
    parser.add_argument("--models", type=Path, help="a folder that few_shot.py --keep filled")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        given = options.method, options.budget, Path(folder)
        # First, because a child's peak memory starts at that of its parent.
        if options.only != "scales":
            header = "objects", "found", "missed", "doubled", "false", "seconds", "peak MB"
            print_table(header, [count(*given)])
        if options.only != "count":
            header = "set", "count", f"enlarged {TIMES} times", f"{TIMES} x {TIMES} mosaics"
            print_table(header, scales(options))


if __name__ == "__main__":
    main()
