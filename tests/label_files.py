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


def labelme_file(path, *shapes, **fields):
    """By default there is one cat at `BOX`."""
    usual = {"label": "cat", "shape_type": "rectangle", "points": [BOX[:2], BOX[2:]]}
    document = {
        "shapes": [usual | shape for shape in shapes or [{}]],
        "imagePath": f"{path.stem}.png",
        "imageData": None,
        "imageWidth": 100,
        "imageHeight": 80,
    }
    return write(path, json.dumps(document | fields))


CVAT_BOX = 'xtl="10" ytl="20" xbr="50" ybr="60"'


def cvat_file(path, shapes=f'<box label="cat" {CVAT_BOX}/>', image='name="a.png"'):
    return write(
        path, f'<annotations><image {image} width="100" height="80">{shapes}</image></annotations>'
    )


def studio_region(**value):
    usual = {"x": 10, "y": 25, "width": 40, "height": 50, "rectanglelabels": ["cat"]}
    size = {"original_width": 100, "original_height": 80}
    return {
        "from_name": "label",
        **size,
        "value": value if "labels" in str(value) else usual | value,
    }


def studio_file(path, *regions, image="a.png"):
    result = list(regions) or [studio_region()]
    return write(
        path, json.dumps([{"data": {"image": image}, "annotations": [{"result": result}]}])
    )


PASCAL_TEXT = """# Compatible with PASCAL Annotation Version 1.00
Image filename : "Pets/PNGImages/a.png"
Image size (X x Y x C) : 100 x 80 x 3
Objects with ground truth : 1 { "PAScatSitting" }
# Top left pixel co-ordinates : (1, 1)
Bounding box for object 1 "PAScatSitting" (Xmin, Ymin) - (Xmax, Ymax) : (11, 21) - (50, 60)
"""

TEXTS = {
    "dlib": (
        "labels.xml",
        "<dataset><images><image file='a.png'><box top='20' left='10' width='40' height='40'>"
        "<label>cat</label></box></image></images></dataset>",
    ),
    "csv": ("labels.csv", "source,label,x1,y1,x2,y2\na.png,cat,10,20,50,60\n"),
    "open images": (
        "labels.csv",
        "ImageID,Source,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,xclick,cat,0.1,0.5,0.25,0.75,-1\n",
    ),
    "yolo": ("a.txt", f"cat {YOLO_ROW}\n"),
    "pascal": ("a.txt", PASCAL_TEXT),
    "bbgt": ("a.txt", "% bbGt version=3\ncat 11 21 40 40 0 0 0 0 0 0 0\n"),
    "mot": ("gt/gt.txt", "1,1,11,21,40,40,1,1,1\n"),
    "cvat video": (
        "labels.xml",
        f'<annotations><track label="cat"><box frame="0" {CVAT_BOX}/></track></annotations>',
    ),
}
MAKERS = {
    "coco": ("labels.json", coco_file),
    "voc": ("a.xml", voc_file),
    "labelme": ("a.json", labelme_file),
    "cvat": ("labels.xml", cvat_file),
    "labelstudio": ("labels.json", studio_file),
}
FORMATS = [*MAKERS, *TEXTS]


def one_cat(folder, name):
    """The label file of a data set that has one cat at `BOX` in a.png, in any of `FORMATS`."""
    pictures(folder, "a.png")
    if name == "mot":
        write(folder / "gt/labels.txt", "cat")
    if name in MAKERS:
        return MAKERS[name][1](folder / MAKERS[name][0])
    return write(folder / TEXTS[name][0], TEXTS[name][1])
