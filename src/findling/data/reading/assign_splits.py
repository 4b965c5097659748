"""The splits of records: from lists of each split's pictures, and corrections to those of names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from findling.data.parsing.text import read_lines
from findling.data.reading.diagnostics import Diagnostics
from findling.data.reading.locate_images import ImageLocator, folded
from findling.data.reading.records import ImageRecord
from findling.data.splits import bare_name, plain_split, split_named

_NOT_LABELLED = "Lines of a split's list that name no labelled picture"
_NO_SPLIT = "Folders not taken for a split (to make one a split, name it just train, val or test)"
_REPEATED_VAL = "Pictures read once, since the val split only repeats another"


def assign_splits(
    records: Sequence[ImageRecord], lists: Sequence[Path], notes: Diagnostics
) -> list[ImageRecord]:
    """Give the records that have no split yet that of each list which names them."""
    members = _members(records, lists, notes) if lists else {}
    assigned = []
    for at, record in enumerate(records):
        if record.split or not any(members.values()):
            assigned.append(record)
        elif splits := [split for split, own in members.items() if at in own]:
            assigned += [replace(record, split=split) for split in splits]
        else:
            notes.add("Label files left out because no list of a split names them", record.origin)
    return assigned


def _members(
    records: Sequence[ImageRecord], lists: Sequence[Path], notes: Diagnostics
) -> dict[str | None, set[int]]:
    """Folders often reuse names, so a line means the records whose paths end most like it."""
    by_ending = defaultdict(set)
    for at, record in enumerate(records):
        for ending in _endings(record.picture.parts[:-1], bare_name(record.origin.stem)):
            by_ending[ending].add(at)

    def meant(name: str) -> set[int]:
        endings = _endings(name.replace("\\", "/").split("/")[:-1], bare_name(name))
        found = next(filter(None, map(by_ending.get, endings)), set())
        if len(found) > 1:  # Case and extension count only where they tell pictures apart.
            last = name.replace("\\", "/").rpartition("/")[2]
            names = {at: (records[at].picture.name, records[at].origin.stem) for at in found}
            return {at for at in found if last in names[at]} or found
        return found

    members: dict[str | None, set[int]] = defaultdict(set)
    for path in lists:
        split = "trainval" if "trainval" in path.stem.lower() else split_named(path.stem.lower())
        for line in read_lines(path):
            # Some lists have a second column, though a name may also hold a space.
            first = re.split(r"[\s,;]", line)[0]
            named = meant(line.strip('"')) or meant(first.strip('"'))
            members[split] |= named
            if not named and not line.startswith("#"):
                notes.add(_NOT_LABELLED, f"{line} in {path}")
    trainval = members.pop("trainval", set())
    members["train"] = members["train"] or trainval - members["val"] or trainval
    return members


def _endings(folders: Sequence[str], stem: str) -> list[tuple[str, ...]]:
    """The longest first."""
    parts = tuple(map(folded, (*folders, stem)))
    return [parts[start:] for start in range(len(parts))]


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
