"""Small label files in each format. Pictures are 100 x 80, and `BOX` is the usual object."""

import json

from patches import save_picture

BOX = [10, 20, 50, 60]
YOLO_ROW = "0.3 0.5 0.4 0.5"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def pictures(folder, *names):
    return [save_picture(folder / name) for name in names]


def coco_file(path, names=("a.png",), annotations=None, categories=None, size=(100, 80)):
    """By default each picture has one cat at `BOX`."""
    if annotations is None:
        annotations = [{"image_id": key} for key in range(1, len(names) + 1)]
    usual = {"image_id": 1, "category_id": 1, "bbox": [10, 20, 40, 40]}
    document = {
        "images": [
            {"id": key, "file_name": name, "width": size[0], "height": size[1]}
            for key, name in enumerate(names, 1)
        ],
        "annotations": [usual | fields for fields in annotations],
        "categories": categories or [{"id": 1, "name": "cat"}],
    }
    return write(path, json.dumps(document))


def voc_object(name="cat", edges=(11, 21, 50, 60), extra=""):
    box = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>".format(*edges)
    return f"<object><name>{name}</name>{extra}<bndbox>{box}</bndbox></object>"


def voc_file(path, objects=None, filename=None):
    return write(
        path,
        f"<annotation><filename>{filename or path.stem + '.png'}</filename>"
        "<size><width>100</width><height>80</height></size>"
        f"{voc_object() if objects is None else objects}</annotation>",
    )


def objects_of(dataset):
    return [
        (label, box)
        for sample in dataset
        for label, box in zip(sample.labels.tolist(), sample.boxes.round(3).tolist(), strict=True)
    ]


def splits_of(dataset):
    return sorted((sample.path.stem, sample.split) for sample in dataset)
