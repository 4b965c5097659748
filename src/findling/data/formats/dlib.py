"""dlib's imglab XML: one file, with boxes as left, top, width and height in whole pixels."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from findling.data.masks import shapes
from findling.data.parsing.json_xml import (
    add_child,
    add_texts,
    element,
    parse_xml,
    root_tag,
    text_of,
    xml_text,
)
from findling.data.parsing.text import read_bytes
from findling.data.parsing.values import flag, numbers
from findling.data.reading.background import UNREVIEWED, is_usable, with_background
from findling.data.reading.diagnostics import MASKS_LOST, WITHOUT_AREA, Diagnostics
from findling.data.reading.entries import RawRecord, listed_entries, one_set_each
from findling.data.reading.locate_images import ImageLocator
from findling.data.reading.records import NAMELESS, Annotation, Labels, LabelSet, stated_size
from findling.data.splits import split_named
from findling.data.writing.records import ImageAnnotations, text_output

NAME = "dlib"
SUFFIXES = (".xml",)


def recognises(path: Path, start: bytes) -> bool:
    return b"<images" in start and root_tag(start) == b"dataset"


def discover(files: Sequence[Path], layout: ImageLocator) -> list[LabelSet]:
    return one_set_each(_read, files, layout)


def _read(path: Path, layout: ImageLocator) -> Labels:
    # imglab declares ISO-8859-1 whatever it writes, and writes names as the system spells them.
    images = parse_xml(read_bytes(path), path, declaration=False).findall("images/image")
    stated = layout.notes.parse_each(partial(_image, path, layout.notes), images, path, "image {}")
    if any(mark.label != NAMELESS for picture in stated for mark in picture.marks):
        for picture in stated:
            picture.marks[:] = map(_for_every_class, picture.marks)
    return with_background(listed_entries(stated, path, layout), path, layout.notes)


def _for_every_class(mark: Annotation) -> Annotation:
    """Among named boxes, one that is ignored and has no name is a region to ignore."""
    return mark._replace(label="ignore") if mark.difficult and mark.label == NAMELESS else mark


def _image(path: Path, notes: Diagnostics, image: Element) -> RawRecord | None:
    name, size = image.attrib["file"], stated_size(image.get("width"), image.get("height"))
    marks = notes.parse_each(_mark, image.findall("box"), path, f"box {{}} of {name}")
    notes.add(WITHOUT_AREA, f"part of a box of {name} in {path}", len(image.findall("box/part")))
    if not is_usable(marks, path, notes, name, unreviewed=flag(image.get(UNREVIEWED))):
        return None
    return RawRecord(name, marks, size, split=split_named(image.get("split", "")))


def _mark(box: Element) -> Annotation:
    extent = numbers([box.attrib[name] for name in ("left", "top", "width", "height")])
    difficult, ignored, crowd = (flag(box.get(name)) for name in ("difficult", "ignore", "crowd"))
    label = text_of(box, "label") or NAMELESS
    return Annotation(shapes.rectangle(*extent), label, difficult or (ignored and not crowd), crowd)


def write(
    pages: Iterable[ImageAnnotations], classes: Sequence[str], path: Path | None, notes: Diagnostics
) -> None:
    """dlib's trainers heed only `ignore`, so crowds and difficult objects get that as well."""
    with text_output(path) as file:
        file.write("<?xml version='1.0' encoding='utf-8'?>\n<dataset>\n<images>\n")
        for page in pages:
            size = {"width": page.width, "height": page.height}
            image = element("image", file=page.seen_from(path), **size, split=page.split)
            if page.is_unreviewed:
                image.set(UNREVIEWED, "1")
            for mark in page.marks:
                notes.add(MASKS_LOST, page.source.path, mark.mask is not None)
                x1, y1, x2, y2 = shapes.whole_pixels(mark.box, page.width, page.height, least=1)
                flags = dict.fromkeys([*mark.flags(), "ignore"] if mark.flags() else [], 1)
                extent = {"top": y1, "left": x1, "width": x2 - x1, "height": y2 - y1}
                box = add_child(image, "box", **extent, **flags, detection_score=mark.score)
                add_texts(box, label=mark.label)
            file.write(xml_text(image))
        file.write("</images>\n</dataset>\n")
