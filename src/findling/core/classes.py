"""Keeping some classes and renaming others, in labels and in detections alike."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np

from findling.arrays import Flags, Names
from findling.core.arguments import check_type
from findling.core.detections import Detections
from findling.errors import FindlingError, unknown_name

ClassList: TypeAlias = str | Sequence[str] | None
Renaming: TypeAlias = Mapping[str, str] | str | Sequence[str] | None

_ALL = "*"
_MERGED_NMS_IOU = 0.5


@dataclass(frozen=True)
class ClassSelection:
    """The arguments `classes` and `rename`. It is false if they ask for nothing."""

    kept: tuple[str, ...] = ()
    renamed: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, classes: ClassList, rename: Renaming) -> Self:
        if isinstance(rename, Mapping):
            pairs = list(
                zip(_texts("rename", rename), _texts("rename", rename.values()), strict=True)
            )
        else:
            pairs = [text.rpartition("=")[::2] for text in _texts("rename", rename)]
        if not all(old.strip() and new.strip() for old, new in pairs):
            raise FindlingError("Give each renaming as OLD=NEW, such as kitten=cat or '*=animal'.")
        renamed = tuple((old.strip(), new.strip()) for old, new in pairs)
        return cls(tuple(_texts("classes", classes)), renamed)

    def __bool__(self) -> bool:
        return bool(self.kept or self.renamed)

    def new_names(self, known: Iterable[str]) -> dict[str, str]:
        """The new name of each class that is kept, which may be asked for by either name."""
        known, renamed = list(dict.fromkeys(known)), dict[str, str]()
        for text, new in self.renamed:
            for old in [_ALL] if text == _ALL else _known_names(text, known):
                if renamed.setdefault(old, new) != new:
                    raise FindlingError(
                        f"{old} is renamed to both {renamed[old]} and {new}. Pick one."
                    )
        names = {old: renamed.get(old, renamed.get(_ALL, old)) for old in known}
        either = list(dict.fromkeys([*known, *names.values()]))
        kept = {name for text in self.kept for name in _known_names(text, either)}
        return {old: new for old, new in names.items() if not kept or {old, new} & kept}


def relabel(labels: Names, new_names: Mapping[str, str]) -> tuple[Flags, Names]:
    """Which of the labels are kept, and the new names of those."""
    kept = np.isin(labels, list(new_names))
    return kept, np.array([new_names[name] for name in labels[kept].tolist()], np.str_)


def relabel_detections(found: Detections, new_names: Mapping[str, str]) -> Detections:
    """The kept detections, given best first. An object found in two merged classes counts once."""
    kept, labels = relabel(found.labels, new_names)
    found, kept = found[kept], np.ones(len(labels), np.bool_)
    if len(set(new_names.values())) < len(new_names):
        from findling.core.nms import nms

        old_ids = np.unique(found.labels, return_inverse=True)[1]
        for own in (labels == name for name in np.unique(labels)):
            kept[own] = nms(found.boxes[own], _MERGED_NMS_IOU, groups=old_ids[own])
    return found.replace(labels=labels)[kept]


def _texts(argument: str, value: Iterable[str] | None) -> list[str]:
    check_type("class names", Iterable | None, **{argument: value})
    texts = [value] if isinstance(value, str) else list(() if value is None else value)
    for text in texts:
        check_type("class names as text", str, **{f"An item of {argument}": text})
    return [unicodedata.normalize("NFC", " ".join(text.split())) for text in texts]


def _known_names(text: str, known: Sequence[str]) -> list[str]:
    """The names between the commas, unless the whole text is one."""
    names = [text] if text in known else [name.strip() for name in text.strip(",").split(",")]
    for name in names:
        if name not in known:
            raise unknown_name("class", name, known)
    return names
