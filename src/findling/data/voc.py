"""PASCAL VOC: an XML file for each picture, with boxes as first and last pixel, counted from 1."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError, SubElement, indent, tostring

import numpy as np
from defusedxml.ElementTree import fromstring

from findling.data import labels as stated
from findling.data import splits
from findling.data.labels import Corners, Entry, Labels, LabelSet, Mark
from findling.data.layout import MISSING, Layout
from findling.data.results import Result, shortest, text_output
from findling.data.text import flag, number, opening, read_bytes
from findling.media.sources import Source, is_picture

_ROOT = re.compile(rb"<(\w+:)?annotation[\s>/]", re.IGNORECASE)
_EDGES = ("xmin", "ymin", "xmax", "ymax")


def discover(layout: Layout) -> list[LabelSet]:
    files = layout.candidates(".xml")
    if first := next((file for file in files if _ROOT.search(opening(file))), None):
        return [LabelSet(f"{first.parent} (VOC)", partial(_read, files, layout))]
    return []


def _read(files: Sequence[Path], layout: Layout) -> Labels:
    lists = _split_lists(layout) if layout.path.is_dir() else []
    return Labels(splits.assign(list(_entries(files, layout)), lists, layout.notes))


def _split_lists(layout: Layout) -> list[Path]:
    """Those for detection, which are in `ImageSets/Main`, or directly in `ImageSets` or on top."""
    files = layout.files if layout.top == layout.root else layout.top.glob("ImageSets/**/*.txt")
    lists = list(filter(splits.is_list, files))
    for folder in ("main", "imagesets", layout.top.name.lower()):
        if found := [file for file in lists if file.parent.name.lower() == folder]:
            return found
    return []


def _entries(files: Sequence[Path], layout: Layout) -> Iterator[Entry]:
    for path in files:
        root = _parse(path)
        if root is None:
            layout.notes.add("Empty XML files taken as background", path)
            root = Element("annotation")
        if root.tag != "annotation":
            layout.notes.add("XML files passed over because they are not VOC labels", path)
            continue
        marks: list[Mark] = []
        place = "<size>"
        try:
            size = stated.stated_size(_text(root, "size/width"), _text(root, "size/height"))
            for element in root.findall("object") + root.findall("objects/object"):
                place = f"object {len(marks) + 1}"
                marks.append(_mark(element))
        except stated.MALFORMED as error:
            raise stated.malformed(path, place, error) from error
        split = layout.split_of(path)
        if picture := _picture(path, _text(root, "filename"), layout, split):
            yield Entry(picture, path, marks, size, split=split)
        else:
            layout.notes.add(MISSING, path)


def _parse(path: Path) -> Element | None:
    """The tree, with its tags in lower case and free of namespaces. None for an empty file."""
    if not (content := read_bytes(path).lstrip()):
        return None
    with stated.parsing(path, "XML", ParseError, LookupError):
        root: Element = fromstring(content)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


def _picture(path: Path, filename: str, layout: Layout, split: str | None) -> Path | None:
    """The label file's own name counts first: `<filename>` goes stale when a pair is renamed."""
    suffix = Path(filename).suffix if is_picture(Path(filename)) else ""
    namesake = layout.locate(path.stem + suffix, path, split)
    if not filename or splits.bare_name(filename) == path.stem:
        return namesake
    if not namesake:
        return layout.locate(filename, path, split)
    layout.notes.add("Label files matched by their own name, not by their <filename>", path)
    return namesake


def _mark(element: Element) -> Mark:
    if not (name := _text(element, "name")):
        raise KeyError("name")
    difficult, crowd = (flag(_text(element, tag)) for tag in ("difficult", "iscrowd"))
    return Mark(_box(element), name, difficult, crowd)


def _box(element: Element) -> Corners:
    """The object's own box, never that of one of its `<part>`s."""
    if element.find("robndbox") is not None:
        return stated.around_rotated(*_numbers(element, "robndbox", "cx", "cy", "w", "h", "angle"))
    x1, y1, x2, y2 = _numbers(element, "bndbox", *_EDGES)
    # The lower edge moves out, whichever it is. Equal edges are a stray click, and stay empty.
    return x1 - (x1 < x2), y1 - (y1 < y2), x2 - (x2 < x1), y2 - (y2 < y1)


def _numbers(element: Element, group: str, *tags: str) -> list[float]:
    if (parent := element.find(group)) is None:
        raise KeyError(group)
    texts = {child.tag: child.text or "" for child in parent}
    return [number(texts[tag]) for tag in tags]


def _text(element: Element, path: str) -> str:
    return element.findtext(path, "").strip()


def targets(sources: Iterable[Source], folder: Path) -> list[Path]:
    return [_target(source, folder) for source in sources]


def write(results: Iterable[Result], classes: Sequence[str], folder: Path) -> None:
    """Boxes are rounded to whole pixels, which is all that many VOC tools read."""
    for result in results:
        root = _fill(Element("annotation"), filename=result.source.path.name)
        _fill(SubElement(root, "size"), width=result.width, height=result.height, depth=3)
        found = result.found
        boxes = np.rint(found.boxes).astype(int) + np.array([1, 1, 0, 0])
        for box, label, score in zip(boxes, found.labels, shortest(found.scores), strict=True):
            element = _fill(SubElement(root, "object"), name=label, difficult=0, score=score)
            _fill(SubElement(element, "bndbox"), **dict(zip(_EDGES, box, strict=True)))
        indent(root)
        with text_output(_target(result.source, folder)) as file:
            print(tostring(root, "unicode"), file=file)


def _target(source: Source, folder: Path) -> Path:
    return folder / source.name.with_suffix(".xml")


def _fill(element: Element, **children: object) -> Element:
    for tag, value in children.items():
        SubElement(element, tag).text = str(value)
    return element
