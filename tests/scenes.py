"""Small pictures of shapes among clutter, with their labels, that train in a moment."""

import json

import numpy as np
from PIL import Image, ImageDraw

_ARROW = np.array([(0, 0.35), (0.5, 0.35), (0.5, 0), (1, 0.5), (0.5, 1), (0.5, 0.65), (0, 0.65)])
_OUTLINES = {
    "right": _ARROW,
    "left": (1, 0) + (-1, 1) * _ARROW,
    "roof": np.array([(0, 1), (0.5, 0), (1, 1)]),
}


def scene(names, random, sides=(44, 56), stretch=1.0):
    """A picture with the named shapes in a row, and their boxes."""
    slot = int(sides[1] * 1.3)
    width, height = int(slot * stretch) * (len(names) + 1), 2 * slot
    picture = Image.fromarray(random.integers(90, 120, (height, width, 3), np.uint8))
    pen = ImageDraw.Draw(picture)
    for ends in random.uniform(0, (width, height), (6, 2, 2)):
        pen.line(ends.ravel().tolist(), tuple(random.integers(0, 255, 3).tolist()), 2)
    boxes = []
    for place, name in zip(random.permutation(len(names) + 1), names, strict=False):
        size = random.uniform(*sides) * np.array([stretch, 1])
        corner = np.array([(place + 0.1) * slot * stretch, random.uniform(2, height - size[1] - 2)])
        pen.polygon((corner + size * _OUTLINES[name]).ravel().tolist(), (230, 220, 200))
        boxes.append([*corner, *(corner + size)])
    return picture, boxes


def scenes(folder, contents, seed=0, rename=None, **options):
    """Write a picture for each list of shapes, and return their COCO file.

    `rename` gives a shape another class name, or with None leaves it unlabelled.
    """
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    images, annotations, classes = [], [], {}
    for key, names in enumerate(contents):
        picture, boxes = scene(names, random, **options)
        picture.save(folder / f"{key}.png")
        width, height = picture.size
        images.append({"id": key, "file_name": f"{key}.png", "width": width, "height": height})
        for place, (shape, (x1, y1, x2, y2)) in enumerate(zip(names, boxes, strict=True)):
            if name := rename(place, shape) if rename else shape:
                category, box = classes.setdefault(name, len(classes)), [x1, y1, x2 - x1, y2 - y1]
                annotations.append({"image_id": key, "category_id": category, "bbox": box})
    categories = [{"id": key, "name": name} for name, key in classes.items()]
    labels = folder / "labels.json"
    document = {"images": images, "annotations": annotations, "categories": categories}
    labels.write_text(json.dumps(document))
    return labels
