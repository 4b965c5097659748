"""PASCAL VOC: an XML file for each picture, with boxes as first and last pixel, counted from 1."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

from findling.data import splits
from findling.data.masks import shapes
from findling.data.masks.mask import Corners, Polygons
from findling.data.parsing.json_xml import add_texts, parse_xml, root_tag, text_of, xml_text
from findling.data.parsing.values import CROWD, DIFFICULT, flag, number, numbers
from findling.data.reading.background import UNREVIEWED, is_usable, with_background
from findling.data.reading.diagnostics import MASKS_LOST, WITHOUT_AREA, Diagnostics, within
from findling.data.reading.entries import RawRecord, paired_entries
from findling.data.reading.locate_images import ImageLocator
from findling.data.reading.records import Annotation, Labels, LabelSet, stated_size
from findling.data.reading.split_lists import assign_splits
from findling.data.writing.records import Arrangement, ImageAnnotations, text_output
from findling.media.sources import Source

NAME = "PASCAL VOC"
SUFFIXES = (".xml",)

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_WITHOUT_AREA = {"point", "points", "keypoints", "line"}


def recognises(path: Path, start: bytes) -> bool:
    return root_tag(start) == b"annotation"


def discover(files: Sequence[Path], layout: ImageLocator) -> list[LabelSet]:
    return [LabelSet(files[0].parent, partial(_read, files, layout))] if files else []


def _read(files: Sequence[Path], layout: ImageLocator) -> Labels:
    entries = paired_entries(_parse, layout.with_strays(files, layout.strays(".xml")), layout)
    lists = _split_lists(layout) if layout.is_folder else []
    return with_background(assign_splits(entries, lists, layout.notes), layout.path, layout.notes)


def _split_lists(layout: ImageLocator) -> list[Path]:
    """Those for detection, which are in `ImageSets/Main`, or directly in `ImageSets` or on top."""
    files = (
        layout.strays(".txt")
        if layout.top == layout.root
        else layout.top.glob("ImageSets/**/*.txt")
    )
    lists = list(filter(splits.is_list, files))
    for folder in ("main", "imagesets", layout.top.name.lower()):
        if found := [file for file in lists if file.parent.name.lower() == folder]:
            return found
    return []


def _parse(content: bytes, path: Path, layout: ImageLocator) -> RawRecord | None:
    if (root := parse_xml(content, path)).tag != "annotation":
        layout.notes.add("XML files passed over because they are not VOC labels", path)
        return None
    with within(path, "<size>"):
        sides = next(iter(root.findall("size")), root)
        size = stated_size(text_of(sides, "width"), text_of(sides, "height"))
    notes = layout.notes
    objects = [item for item in root.iter("object") if text_of(item, "deleted") != "1"]
    parsed = notes.parse_each(partial(_marks, path, notes), objects, path, "object {}")
    marks, unreviewed = [*chain.from_iterable(parsed)], text_of(root, UNREVIEWED) == "1"
    if not is_usable(marks, path, notes, shapes=len(objects), unreviewed=unreviewed):
        return None
    name = text_of(root, "filename")
    if splits.bare_name(name) == path.stem:  # Its folders are those of another machine.
        name = path.stem + splits.picture_suffix(name)
    return RawRecord(name, marks, size)


def _marks(path: Path, notes: Diagnostics, element: Element) -> list[Annotation]:
    """One for each of the object's own boxes, and none for those of its `<part>`s."""
    if not (name := text_of(element, "name")):
        raise KeyError("name")
    fields = {child.tag: child.text for child in element}
    for attribute in element.iterfind("attributes/attribute"):  # As CVAT writes them.
        fields[text_of(attribute, "name").lower()] = text_of(attribute, "value")
    if "part" in fields:
        notes.add("Parts of objects left out", path, len(element.findall("part")))
    crowd = any(flag(fields.get(key)) for key in CROWD)
    difficult = not crowd and any(flag(fields.get(key)) for key in DIFFICULT)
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


def targets(sources: Iterable[Source], folder: Path) -> list[Path]:
    return [folder / source.name.with_suffix(".xml") for source in sources]


def write(
    pages: Iterable[ImageAnnotations], classes: Sequence[str], folder: Path, notes: Diagnostics
) -> None:
    """Boxes are rounded to whole pixels, which is all that many VOC tools read."""
    for page in pages:
        root = add_texts(Element("annotation"), filename=page.source.path.name)
        add_texts(SubElement(root, "size"), width=page.width, height=page.height, depth=3)
        add_texts(root, **{UNREVIEWED: int(page.is_unreviewed) or None})
        for mark in page.marks:
            notes.add(MASKS_LOST, page.source.path, mark.mask is not None)
            _add_object(root, mark, page)
        with text_output(*targets([page.source], folder)) as file:
            file.write(xml_text(root))


def _add_object(root: Element, mark: Annotation, page: ImageAnnotations) -> None:
    """Detectron2 needs `pose` and `truncated`. Other tools spare a crowd only if difficult."""
    # With one pixel a side, both edges would be the same number.
    x1, y1, x2, y2 = shapes.whole_pixels(mark.box, page.width, page.height, least=2)
    element = add_texts(
        SubElement(root, "object"),
        name=mark.label,
        pose="Unspecified",
        truncated=int(x1 == 0 or y1 == 0 or x2 == page.width or y2 == page.height),
        difficult=int(mark.difficult or mark.crowd),
        iscrowd=int(mark.crowd) or None,
        score=mark.score,
    )
    add_texts(SubElement(element, "bndbox"), xmin=x1 + 1, ymin=y1 + 1, xmax=x2, ymax=y2)


def _image_sets(pages: Sequence[ImageAnnotations], classes: Sequence[str]) -> dict[str, str]:
    lists = defaultdict(list)
    for page in filter(lambda page: page.split, pages):
        lists[page.split].append(f"{page.source.name.with_suffix('').as_posix()}\n")
    return {f"ImageSets/Main/{split}.txt": "".join(lines) for split, lines in lists.items()}


ARRANGEMENT = Arrangement("Annotations", "JPEGImages", False, _image_sets)
