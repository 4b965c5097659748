"""How files and folders name the train, val and test splits."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from findling.media.sources import PICTURE_SUFFIXES

_SPELLINGS = {
    "train": "train",
    "training": "train",
    "trainval": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "minival": "val",
    "test": "test",
    "testing": "test",
}
_WEAK_SPELLINGS = {"eval": "val", "evaluation": "val"}  # As in `test_eval`, another word wins.
_FILLERS = {
    *("set", "sets", "split", "subset", "data", "dataset", "dev", "final", "part", "obj"),
    *("image", "images", "img", "imgs", "pictures", "photos", "frames", "list", "files"),
    *("label", "labels", "annotation", "annotations", "xml", "xmls", "coco", "voc", "yolo"),
    *("holdout", "hold", "held", "heldout", "out", "unseen", "external", "new", "easy", "hard"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_ANY_SPELLING = "|".join(_SPELLINGS | _WEAK_SPELLINGS)
_JOINED = re.compile(rf"\b({_ANY_SPELLING})({'|'.join(sorted(_FILLERS))})\b")
_LIST = re.compile(rf"(\d{{4}}_|autosplit_)?({_ANY_SPELLING})(\d{{4}}|_?list|_files)?\.txt")


def split_named(*names: str) -> str | None:
    """The split that the last telling name speaks of, as `valid` or `instances_val2017` do."""
    return next(filter(None, map(_split_in, reversed(names))), None)


def plain_split(*names: str) -> str | None:
    """As `split_named`, for names that say nothing else: `test_images`, but not `test_tube`."""
    return split_named(*(name for name in names if not _subject(name)))


def folder_split(name: str, siblings: Iterable[str]) -> str | None:
    """The split of a folder whose name has other words too, if those beside it bear that out.

    `cells_test` is a split beside `cells` or another split. `test_tube` beside `flask` is none.
    """
    split = _split_in(name)
    others = (other for other in siblings if _split_in(other) != split)
    paired = any(_split_in(other) or _subject(other) == _subject(name) for other in others)
    return split if paired else None


def _words(name: str) -> list[str]:
    """In lower case, with `testset` as two."""
    return _JOINED.sub(r"\1 \2", " ".join(_WORD.findall(name)).lower()).split()


@lru_cache(maxsize=1024)
def _split_in(name: str) -> str | None:
    words = _words(name)
    for spellings in (_SPELLINGS, _WEAK_SPELLINGS):
        if splits := {spellings[word] for word in words if word in spellings}:
            return splits.pop() if len(splits) == 1 else None
    return None


@lru_cache(maxsize=1024)
def _subject(name: str) -> tuple[str, ...]:
    """The words of a name that are about neither splits nor files. One letter is only an index."""
    known = _SPELLINGS.keys() | _WEAK_SPELLINGS.keys() | _FILLERS
    return tuple(word for word in _words(name) if word not in known and len(word) > 1)


def without_split(name: str) -> str:
    """What `boxes_train.csv` and `boxes_val.csv` have in common."""
    return _WORD.sub(lambda word: "" if word[0].lower() in _SPELLINGS else word[0], name)


def splits_meant(request: str) -> set[str]:
    """The splits that a user asks for by a name."""
    name = request.strip().lower()
    return {"train", "val"} if name == "trainval" else {plain_split(name) or name}


def is_list(path: Path) -> bool:
    """Whether this is a list of a split's pictures, as VOC and Darknet keep."""
    return bool(_LIST.fullmatch(path.name.lower()))


def bare_name(name: str) -> str:
    """A picture's name with no folders, in either system's spelling, and no extension."""
    last = name.replace("\\", "/").rpartition("/")[2]
    return last.removesuffix(picture_suffix(last))


def picture_suffix(name: str) -> str:
    """The extension if it is a picture's, or else nothing."""
    suffix = name[name.rfind(".") :]
    return suffix if suffix.lower() in PICTURE_SUFFIXES else ""
