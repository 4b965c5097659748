"""PASCAL VOC: an XML file for each picture, with boxes as first and last pixel, counted from 1."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from findling.data import splits
from findling.data.masks import shapes
from findling.data.masks.mask import Corners, Polygons
from findling.data.parsing.json_xml import add_texts, parse_xml, root_tag, text_of, xml_text
from findling.data.parsing.values import number, numbers, object_flags
from findling.data.reading.assign_splits import assign_splits
from findling.data.reading.diagnostics import WITHOUT_AREA, Diagnostics, parsing_at
from findling.data.reading.entries import (
    UNREVIEWED,
    RawRecord,
    is_usable,
    paired_records,
    with_background,
)
from findling.data.reading.locate_images import ImageLocator
from findling.data.reading.records import Annotation, Labels, LabelSet, stated_size
from findling.data.writing.records import Arrangement, ImageAnnotations, Images, text_output

NAME = "PASCAL VOC"
SUFFIXES = (".xml",)

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_WITHOUT_AREA = {"point", "points", "keypoints", "line"}


def recognises(path: Path, start: bytes) -> bool:
    return root_tag(start) == b"annotation"


def discover(files: Sequence[Path], locator: ImageLocator) -> list[LabelSet]:
    return [LabelSet(files[0].parent, partial(_read, files, locator))] if files else []


def _read(files: Sequence[Path], locator: ImageLocator) -> Labels:
    files = locator.in_folder_order(files, locator.unrecognised_with(".xml"))
    records = paired_records(_parse, files, locator)
    lists = _split_lists(locator) if locator.is_folder else []
    records = assign_splits(records, lists, locator.notes)
    return with_background(records, locator.path, locator.notes)


def _split_lists(locator: ImageLocator) -> list[Path]:
    """Those for detection, which are in `ImageSets/Main`, or directly in `ImageSets` or on top."""
    on_top = locator.top == locator.root
    files = locator.unrecognised_with(".txt") if on_top else locator.top.glob("ImageSets/**/*.txt")
    lists = list(filter(splits.is_list, files))
    for folder in ("main", "imagesets", locator.top.name.lower()):
        if found := [file for file in lists if file.parent.name.lower() == folder]:
            return found
    return []


def _parse(content: bytes, path: Path, locator: ImageLocator) -> RawRecord | None:
    if (root := parse_xml(content, path)).tag != "annotation":
        locator.notes.add("XML files passed over because they are not VOC labels", path)
        return None
    with parsing_at(path, "<size>"):
        sides = next(iter(root.findall("size")), root)
        size = stated_size(text_of(sides, "width"), text_of(sides, "height"))
    notes = locator.notes
    objects = [item for item in root.iter("object") if text_of(item, "deleted") != "1"]
    parsed = notes.parse_each(partial(_annotations, path, notes), objects, path, "object {}")
    anns, unreviewed = [*chain.from_iterable(parsed)], text_of(root, UNREVIEWED) == "1"
    if not is_usable(anns, path, notes, shapes=len(objects), unreviewed=unreviewed):
        return None
    name = text_of(root, "filename")
    if splits.bare_name(name) == path.stem:  # Its folders are those of another machine.
        name = path.stem + splits.picture_suffix(name)
    return RawRecord(name, anns, size)


def _annotations(path: Path, notes: Diagnostics, element: Element) -> list[Annotation]:
    """One for each of the object's own boxes, and none for those of its `<part>`s."""
    if not (name := text_of(element, "name")):
        raise KeyError("name")
    fields = {child.tag: child.text for child in element}
    for attribute in element.iterfind("attributes/attribute"):  # As CVAT writes them.
        fields[text_of(attribute, "name").lower()] = text_of(attribute, "value")
    if "part" in fields:
        notes.add("Parts of objects left out", path, len(element.findall("part")))
    difficult, crowd = object_flags(fields)
    difficult &= not crowd
    mask = None if (outline := element.find("polygon")) is None else _polygon(outline)
    degrees = number(fields.get("rotation") or 0)
    boxes = [*map(_rotated_box, element.findall("robndbox"))] or [
        shapes.rotated(_box(box), degrees) for box in element.findall("bndbox")
    ]
    if not boxes and mask:
        boxes = [mask.bounds()]
    elif not boxes:
        if not fields.keys() & _WITHOUT_AREA:
            raise KeyError("bndbox")
        notes.add(WITHOUT_AREA, f"{name} in {path}")
    return [
        Annotation(box, name, difficult, crowd, mask if len(boxes) == 1 else None) for box in boxes
    ]


def _box(element: Element) -> Corners:
    x1, y1, x2, y2 = _numbers(element, _EDGES)
    # The lower edge moves out, whichever it is. Equal edges are a stray click, and stay empty.
    return x1 - (x1 < x2), y1 - (y1 < y2), x2 - (x2 < x1), y2 - (y2 < y1)


def _rotated_box(element: Element) -> Corners:
    return shapes.around_rotated(*_numbers(element, ("cx", "cy", "w", "h", "angle")))


def _polygon(element: Element) -> Polygons | None:
    """The pixels of an outline, as `<x1>`, `<y1>`, `<x2>`... or as the web LabelMe's `<pt>`s."""
    if points := element.findall("pt"):
        pixels = [value for point in points for value in _numbers(point, ("x", "y"))]
    elif len(element) >= 6 and len(element) % 2 == 0 and element[1].tag == "y1":
        pixels = numbers([at.text for at in element])
    else:
        return None
    return shapes.polygons([[pixel - 0.5 for pixel in pixels]])


def _numbers(element: Element, tags: Sequence[str]) -> list[float]:
    if None in (texts := [*map(element.findtext, tags)]):
        raise KeyError(tags[texts.index(None)])
    return numbers(texts)


def write(images: Images, classes: Sequence[str], folder: Path, notes: Diagnostics) -> None:
    """Boxes are rounded to whole pixels, which is all that many VOC tools read."""
    for image in images:
        root = add_texts(Element("annotation"), filename=image.source.path.name)
        add_texts(SubElement(root, "size"), width=image.width, height=image.height, depth=3)
        add_texts(root, **{UNREVIEWED: int(image.is_unreviewed) or None})
        for ann in image.annotations:
            _add_object(root, ann, image)
        with text_output(folder / image.source.name.with_suffix(".xml")) as file:
            file.write(xml_text(root))


def _add_object(root: Element, ann: Annotation, image: ImageAnnotations) -> None:
    """Detectron2 needs `pose` and `truncated`. Other tools spare a crowd only if difficult."""
    # With one pixel a side, both edges would be the same number.
    x1, y1, x2, y2 = shapes.whole_pixels(ann.box, image.width, image.height, min_side=2)
    element = add_texts(
        SubElement(root, "object"),
        name=ann.label,
        pose="Unspecified",
        truncated=int(x1 == 0 or y1 == 0 or x2 == image.width or y2 == image.height),
        difficult=int(ann.difficult or ann.crowd),
        iscrowd=int(ann.crowd) or None,
        score=ann.score,
    )
    add_texts(SubElement(element, "bndbox"), xmin=x1 + 1, ymin=y1 + 1, xmax=x2, ymax=y2)


def _image_sets(images: Sequence[ImageAnnotations], classes: Sequence[str]) -> dict[str, str]:
    lists = defaultdict(list)
    for image in filter(lambda image: image.split, images):
        lists[image.split].append(f"{image.source.name.with_suffix('').as_posix()}\n")
    return {f"ImageSets/Main/{split}.txt": "".join(lines) for split, lines in lists.items()}


ARRANGEMENT = Arrangement("Annotations", "JPEGImages", False, _image_sets)
