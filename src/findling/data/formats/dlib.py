"""dlib's imglab XML: one file, with boxes as left, top, width and height in whole pixels."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from findling.data.masks import shapes
from findling.data.parsing import json_xml
from findling.data.parsing.json_xml import add_child, add_texts, element, text_of, xml_text
from findling.data.parsing.text import read_bytes
from findling.data.parsing.values import flag, numbers
from findling.data.reading.diagnostics import WITHOUT_AREA, Diagnostics
from findling.data.reading.entries import (
    UNREVIEWED,
    RawRecord,
    is_usable,
    listed_labels,
    one_set_each,
)
from findling.data.reading.locate_images import ImageLocator
from findling.data.reading.records import NAMELESS, Annotation, Labels, stated_size
from findling.data.splits import split_named
from findling.data.writing.records import Images, text_output

NAME = "dlib"
SUFFIXES = (".xml",)


def recognises(path: Path, start: bytes) -> bool:
    return b"<images" in start and json_xml.root_tag(start) == b"dataset"


def _read(path: Path, locator: ImageLocator) -> Labels:
    # imglab declares ISO-8859-1 whatever it writes, and writes names as the system spells them.
    root = json_xml.parse_xml(read_bytes(path), path, declaration=False)
    images, notes = root.findall("images/image"), locator.notes
    stated = notes.parse_each(partial(_image, path, notes), images, path, "image {}")
    if any(ann.label != NAMELESS for picture in stated for ann in picture.annotations):
        for picture in stated:
            picture.annotations[:] = map(_for_every_class, picture.annotations)
    return listed_labels(stated, path, locator)


discover = partial(one_set_each, _read)


def _for_every_class(ann: Annotation) -> Annotation:
    """Among named boxes, one that is ignored and has no name is a region to ignore."""
    return ann._replace(label="ignore") if ann.difficult and ann.label == NAMELESS else ann


def _image(path: Path, notes: Diagnostics, image: Element) -> RawRecord | None:
    name, size = image.attrib["file"], stated_size(image.get("width"), image.get("height"))
    anns = notes.parse_each(_annotation, image.findall("box"), path, f"box {{}} of {name}")
    notes.add(WITHOUT_AREA, f"part of a box of {name} in {path}", len(image.findall("box/part")))
    if not is_usable(anns, path, notes, name, unreviewed=flag(image.get(UNREVIEWED))):
        return None
    return RawRecord(name, anns, size, split=split_named(image.get("split", "")))


def _annotation(box: Element) -> Annotation:
    extent = numbers([box.attrib[name] for name in ("left", "top", "width", "height")])
    difficult, ignored, crowd = (flag(box.get(name)) for name in ("difficult", "ignore", "crowd"))
    label = text_of(box, "label") or NAMELESS
    return Annotation(shapes.rectangle(*extent), label, difficult or (ignored and not crowd), crowd)


def write(images: Images, classes: Sequence[str], path: Path | None, notes: Diagnostics) -> None:
    """dlib's trainers heed only `ignore`, so crowds and difficult objects get that as well."""
    with text_output(path) as file:
        file.write("<?xml version='1.0' encoding='utf-8'?>\n<dataset>\n<images>\n")
        for image in images:
            size = {"width": image.width, "height": image.height}
            node = element("image", file=image.seen_from(path), **size, split=image.split)
            if image.is_unreviewed:
                node.set(UNREVIEWED, "1")
            for ann in image.annotations:
                x1, y1, x2, y2 = shapes.whole_pixels(ann.box, image.width, image.height, min_side=1)
                flags = dict.fromkeys([*ann.flags(), "ignore"] if ann.flags() else [], 1)
                extent = {"top": y1, "left": x1, "width": x2 - x1, "height": y2 - y1}
                box = add_child(node, "box", **extent, **flags, detection_score=ann.score)
                add_texts(box, label=ann.label)
            file.write(xml_text(node))
        file.write("</images>\n</dataset>\n")
