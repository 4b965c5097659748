"""Pictures of other sizes than the training pictures, and a count in 100 megapixels.

python benchmarks/large_pictures.py [--method M] [--budget SECONDS] [--only framing|count]
                                    [--models DIR]
"""

import argparse
import csv
import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from measuring import FINDLING, data_folder, print_table, run
from PIL import Image, ImageDraw
from scipy.spatial import KDTree

import findling
from findling.core.boxes import centres
from findling.data.dataset import Sample
from findling.media.pictures import as_pixels

SETS = ("blood", "chess", "cards", "aquarium", "raccoon")
TIMES = 4
SIDE, OBJECTS, SLOT = 10_000, 5000, 100


def enlarged(sample: Sample, folder: Path) -> Sample:
    size = sample.width * TIMES, sample.height * TIMES
    path = folder / f"large-{sample.path.stem}.bmp"
    Image.fromarray(as_pixels(sample.path)).resize(size, Image.Resampling.BICUBIC).save(path)
    return replace(sample, path=path, width=size[0], height=size[1], boxes=sample.boxes * TIMES)


def mosaic(samples: Sequence[Sample], folder: Path) -> Sample:
    cell = np.max([(sample.width, sample.height) for sample in samples], axis=0)
    sheet, boxes = Image.new("RGB", (cell * TIMES).tolist(), "grey"), []
    for place, sample in enumerate(samples):
        corner = cell * divmod(place, TIMES)
        sheet.paste(Image.fromarray(as_pixels(sample.path)), corner.tolist())
        boxes.append(sample.boxes + np.tile(corner, 2))
    sheet.save(path := folder / f"mosaic-{samples[0].path.stem}.bmp")
    names = ("labels", "difficult", "crowd")
    columns = (np.concatenate([getattr(sample, name) for sample in samples]) for name in names)
    return Sample(path, *sheet.size, np.concatenate(boxes), *columns)


def framing_row(model: findling.Model, name: str, folder: Path, mosaics: int = 2) -> list[str]:
    """AP50 of the same test pictures, as they are and reshaped."""
    data = findling.read_dataset(data_folder() / "few-shot" / name / "test.json")
    samples = data.samples[: min(len(data) // TIMES**2, mosaics) * TIMES**2]
    groups = [samples[at : at + TIMES**2] for at in range(0, len(samples), TIMES**2)]
    variants = samples, [enlarged(s, folder) for s in samples], [mosaic(g, folder) for g in groups]
    scores = (findling.evaluate(model, replace(data, samples=tuple(v))) for v in variants)
    return [name, *(f"{score.ap50:.3f}" for score in scores)]


def framing(method: str, budget: float, folder: Path, kept: Path | None) -> Iterator[list[str]]:
    for name in SETS:
        if kept:
            model = findling.load(kept / f"{method}-{name}.findling")
        else:
            labels = data_folder() / "few-shot" / name / "train30.json"
            model = findling.train(labels, method, budget)
        yield framing_row(model, name, folder)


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
    parser.add_argument("--only", choices=["framing", "count"])
    parser.add_argument("--models", type=Path, help="a folder that few_shot.py --keep filled")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        given = options.method, options.budget, Path(folder)
        # First, because a child's peak memory starts at that of its parent.
        if options.only != "framing":
            header = "objects", "found", "missed", "doubled", "false", "seconds", "peak MB"
            print_table(header, [count(*given)])
        if options.only != "count":
            header = "AP50", "as they are", f"enlarged {TIMES} times", f"{TIMES} x {TIMES} mosaic"
            print_table(header, framing(*given, options.models))


if __name__ == "__main__":
    main()
