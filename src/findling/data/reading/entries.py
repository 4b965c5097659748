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
    annotations: list[Annotation]
    size: Size | None = None
    fractions: bool = False
    split: str | None = None
    pseudo_labelled: bool = False


def one_set_each(
    read: Callable[[Path, ImageLocator], Labels], files: Sequence[Path], locator: ImageLocator
) -> list[LabelSet]:
    """For formats of one file. A split whose file is too damaged to recognise is not forgotten."""
    patterns = {without_split(file.name) for file in files}
    present = {None, *(split_of_file(file, locator) for file in files)}
    damaged = [
        file
        for file in (locator.unrecognised if files else ())
        if without_split(file.name) in patterns and split_of_file(file, locator) not in present
    ]
    return [
        LabelSet(file, partial(read, file, locator), split_of_file(file, locator))
        for file in (*files, *damaged)
    ]


def listed_records(
    pictures: Iterable[RawRecord], path: Path, locator: ImageLocator
) -> list[ImageRecord]:
    """The records of a file that lists many pictures."""
    records, of_file = [], split_of_file(path, locator)
    for name, anns, size, fractions, own, pseudo_labelled in pictures:
        split = of_file if of_file == "test" else own or of_file
        with locator.notes.going_on():
            if picture := locator.locate(name, path, split):
                records.append(
                    ImageRecord(picture, path, anns, size, fractions, split, pseudo_labelled)
                )
            else:
                locator.notes.add(MISSING, f"{name} in {path}")
    if not any(record.split for record in records):
        _split_by_folder(records, locator)
    return records


def _split_by_folder(records: Sequence[ImageRecord], locator: ImageLocator) -> None:
    """One folder with `test` in its name may be chance. Folders of several splits are not."""
    splits = [locator.split_of(record.picture) for record in records]
    if len(set(splits) - {None}) > 1:
        for record, split in zip(records, splits, strict=True):
            record.split = split


def one_set_of_all(
    read: Callable[[Sequence[Path], ImageLocator], Labels],
    files: Sequence[Path],
    locator: ImageLocator,
) -> list[LabelSet]:
    """For formats with a file a picture. One that is empty or damaged is known by its name."""

    def read_all() -> Labels:
        strays = locator.strays(files[0].suffix.lower())
        named = [file for file in strays if has_picture(file, "", locator)]
        return read(locator.with_strays(files, named), locator)

    return [LabelSet(files[0].parent, read_all)] if files else []


def paired_records(
    parse: Callable[[bytes, Path, ImageLocator], RawRecord | None],
    files: Iterable[Path],
    locator: ImageLocator,
) -> list[ImageRecord]:
    """The records of files that label a picture each. `parse` gives None for another's file."""
    records = []
    for path in files:
        with locator.notes.going_on():
            if (content := read_bytes(path)).strip(b"\xef\xbb\xbf \t\r\n"):
                stated = parse(content, path, locator)
            else:
                stated = RawRecord("", [])
            if stated is None:
                continue
            split = locator.split_of(path)
            if picture := _picture_of(path, stated.name, locator, split):
                records.append(
                    ImageRecord(picture, path, stated.annotations, stated.size, split=split)
                )
            else:
                locator.notes.add(MISSING, path)
    return records


def has_picture(path: Path, name: str, locator: ImageLocator) -> bool:
    """Whether there is a picture for a label file that calls its picture `name`."""
    return any(locator.locate(one, path, locator.split_of(path)) for one in (name, path.stem))


def _picture_of(path: Path, name: str, locator: ImageLocator, split: str | None) -> Path | None:
    """The label file's own name counts first: the one inside goes stale when a pair is renamed."""
    if bare_name(name) == (stem := path.stem):
        return locator.locate(name, path, split) or locator.locate(stem, path, split)
    same_named = locator.locate(stem + picture_suffix(name), path, split)
    if name and not same_named:
        return locator.locate(name, path, split)
    if name:
        locator.notes.add("Label files matched by their own name, not by the one inside", path)
    return same_named


def split_of_file(path: Path, locator: ImageLocator) -> str | None:
    return split_named(path.stem) or locator.split_of(path)
