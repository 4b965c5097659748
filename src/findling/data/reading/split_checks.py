"""Corrections to the splits that names gave, made once all the labels are read."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from findling.data.reading.locate_images import ImageLocator
from findling.data.reading.records import ImageRecord
from findling.data.splits import plain_split, split_named

_NO_SPLIT = "Folders not taken for a split (to make one a split, name it just train, val or test)"
_REPEATED_VAL = "Pictures read once, since the val split only repeats another"


def unsplit_classes(records: Sequence[ImageRecord], locator: ImageLocator) -> None:
    """Take away a split that came of a folder or file named after a class, such as `test_tube`.

    Where a folder has a split's word but is neither a split nor a class, that is noted.
    """
    by_names = defaultdict(list)
    for record in records:
        names = locator.folders_of(record.origin)
        labels_many = record.origin.stem not in (record.picture.stem, record.picture.name)
        by_names[(*names, record.origin.stem if labels_many else "")].append(record)
    classes = _classes_like_splits(records)
    undecided: dict[str, None] = {}
    for names, own in by_names.items():
        others = [classes.sub("", name) for name in names] if classes else list(names)
        by_name, by_others = split_named(*names), plain_split(*others) or split_named(*others)
        for record in own if others != list(names) else ():
            if record.split == by_name:
                record.split = by_others
        if not any(record.split for record in own):
            undecided |= dict.fromkeys(filter(split_named, others[:-1]))
    for name in undecided:
        locator.notes.add(_NO_SPLIT, name)


def _classes_like_splits(records: Sequence[ImageRecord]) -> re.Pattern[str] | None:
    """A pattern for the names of the classes that could be taken for a split's.

    A class named just `test` counts only if it fills the one split there is, and is nowhere else.
    """
    classes_of: dict[str | None, set[str]] = defaultdict(set)
    for record in records:
        classes_of[record.split].update(ann.label for ann in record.annotations)
    names = set().union(*classes_of.values())
    alike = {name for name in names if split_named(name) and not plain_split(name)}
    if len(classes_of) == 2 and None in classes_of:
        unsplit = classes_of.pop(None)
        ((split, own),) = classes_of.items()
        alike |= {name for name in own - unsplit if len(own) == 1 and plain_split(name) == split}
    patterns = (r"[\W_]*".join(re.findall(r"[^\W_]+", name)) for name in alike)
    return re.compile("|".join(sorted(patterns, reverse=True)), re.IGNORECASE) if alike else None


def drop_repeated_val(records: list[ImageRecord], locator: ImageLocator) -> list[ImageRecord]:
    """Trainers insist on a val split, so a data set that has none names another split twice."""
    pictures = defaultdict(set)
    for record in records:
        pictures[record.split].add(record.picture)
    if not (val := pictures.pop("val", None)) or val not in pictures.values():
        return records
    locator.notes.add(_REPEATED_VAL, locator.path, len(val))
    kept = [record for record in records if record.split != "val"]
    if pictures.keys() == {"train"} and not any(map(locator.split_of, val)):
        return [replace(record, split=None) for record in kept]
    return kept
