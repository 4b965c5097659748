"""Lists of each split's pictures, as VOC and Darknet keep them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from findling.data.parsing.text import read_lines
from findling.data.reading.diagnostics import Diagnostics
from findling.data.reading.locate_images import folded
from findling.data.reading.records import ImageRecord
from findling.data.splits import bare_name, split_named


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
            exact = {
                at for at in found if last in (records[at].picture.name, records[at].origin.stem)
            }
            return exact or found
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
                notes.add(
                    "Lines of a split's list that name no labelled picture", f"{line} in {path}"
                )
    trainval = members.pop("trainval", set())
    members["train"] = members["train"] or trainval - members["val"] or trainval
    return members


def _endings(folders: Sequence[str], stem: str) -> list[tuple[str, ...]]:
    """The longest first."""
    parts = tuple(map(folded, (*folders, stem)))
    return [parts[start:] for start in range(len(parts))]
