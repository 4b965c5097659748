"""The two ways to keep labels: in one file for all the pictures, or in a file for each."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from findling.data.parsing.text import read_bytes
from findling.data.reading.diagnostics import MISSING
from findling.data.reading.locate_images import ImageLocator
from findling.data.reading.records import Annotation, ImageRecord, Labels, LabelSet, Size
from findling.data.splits import bare_name, picture_suffix, split_named, without_split


class RawRecord(NamedTuple):
    """What a file says of one picture, which has yet to be found. See `ImageRecord`."""

    name: str
    marks: list[Annotation]
    size: Size | None = None
    fractions: bool = False
    split: str | None = None
    tracked: bool = False


def one_set_each(
    read: Callable[[Path, ImageLocator], Labels], files: Sequence[Path], layout: ImageLocator
) -> list[LabelSet]:
    """For formats of one file. A split whose file is too damaged to recognise is not forgotten."""
    patterns = {without_split(file.name) for file in files}
    present = {None, *(split_of_file(file, layout) for file in files)}
    damaged = [
        file
        for file in (layout.unrecognised if files else ())
        if without_split(file.name) in patterns and split_of_file(file, layout) not in present
    ]
    return [
        LabelSet(file, partial(read, file, layout), split_of_file(file, layout))
        for file in (*files, *damaged)
    ]


def listed_entries(
    pictures: Iterable[RawRecord], path: Path, layout: ImageLocator
) -> list[ImageRecord]:
    """The entries of a file that lists many pictures."""
    entries, of_file = [], split_of_file(path, layout)
    for name, marks, size, fractions, own, tracked in pictures:
        split = of_file if of_file == "test" else own or of_file
        with layout.notes.going_on():
            if picture := layout.locate(name, path, split):
                entries.append(ImageRecord(picture, path, marks, size, fractions, split, tracked))
            else:
                layout.notes.add(MISSING, f"{name} in {path}")
    if not any(entry.split for entry in entries):
        _split_by_folder(entries, layout)
    return entries


def _split_by_folder(entries: Sequence[ImageRecord], layout: ImageLocator) -> None:
    """One folder with `test` in its name may be chance. Folders of several splits are not."""
    splits = [layout.split_of(entry.picture) for entry in entries]
    if len(set(splits) - {None}) > 1:
        for entry, split in zip(entries, splits, strict=True):
            entry.split = split


def one_set_of_all(
    read: Callable[[Sequence[Path], ImageLocator], Labels],
    files: Sequence[Path],
    layout: ImageLocator,
) -> list[LabelSet]:
    """For formats with a file a picture. One that is empty or damaged is known by its name."""

    def read_all() -> Labels:
        strays = layout.strays(files[0].suffix.lower())
        named = [file for file in strays if has_partner(file, "", layout)]
        return read(layout.with_strays(files, named), layout)

    return [LabelSet(files[0].parent, read_all)] if files else []


def paired_entries(
    parse: Callable[[bytes, Path, ImageLocator], RawRecord | None],
    files: Iterable[Path],
    layout: ImageLocator,
) -> list[ImageRecord]:
    """The entries of files that label a picture each. `parse` gives None for another's file."""
    entries = []
    for path in files:
        with layout.notes.going_on():
            if (content := read_bytes(path)).strip(b"\xef\xbb\xbf \t\r\n"):
                stated = parse(content, path, layout)
            else:
                stated = RawRecord("", [])
            if stated is None:
                continue
            split = layout.split_of(path)
            if picture := _partner(path, stated.name, layout, split):
                entries.append(ImageRecord(picture, path, stated.marks, stated.size, split=split))
            else:
                layout.notes.add(MISSING, path)
    return entries


def has_partner(path: Path, name: str, layout: ImageLocator) -> bool:
    """Whether there is a picture for a label file that calls its picture `name`."""
    return any(layout.locate(one, path, layout.split_of(path)) for one in (name, path.stem))


def _partner(path: Path, name: str, layout: ImageLocator, split: str | None) -> Path | None:
    """The label file's own name counts first: the one inside goes stale when a pair is renamed."""
    if bare_name(name) == (stem := path.stem):
        return layout.locate(name, path, split) or layout.locate(stem, path, split)
    namesake = layout.locate(stem + picture_suffix(name), path, split)
    if name and not namesake:
        return layout.locate(name, path, split)
    if name:
        layout.notes.add("Label files matched by their own name, not by the one inside", path)
    return namesake


def split_of_file(path: Path, layout: ImageLocator) -> str | None:
    return split_named(path.stem) or layout.split_of(path)
