"""Where the files of a data set are, and which picture a label means."""

import os
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from findling.core.errors import FindlingError
from findling.data.labels import Notes
from findling.data.splits import bare_name, split_named
from findling.media.sources import absolute, is_picture, shared_length, walk

_LABEL_FOLDERS = {"annotations", "annotation", "annots", "anns", "ann", "labels", "label", "xmls"}
_PICTURE_FOLDERS = {"images", "image", "imgs", "img", "jpegimages", "pngimages", "pictures"}

Group = frozenset[str]
"""The folder names that `labels/day1` and `images/day1` have in common."""

MISSING = "Labelled pictures left out because they were not found"
UNLABELLED = "Pictures left out because they have no labels"


class Layout:
    """The surroundings of the file or folder that the user named.

    Attributes:
        root: that folder, or the folder of that file.
        top: the folder of the whole data set, which is above `root` when that holds only labels.
    """

    def __init__(self, path: Path, images: Path | None) -> None:
        self.path = absolute(path)
        self.images = images and absolute(images)
        self.root = self.path if path.is_dir() else self.path.parent
        self.top = self.root
        for folder in (self.root, self.root.parent):
            if folder.name.lower() in _LABEL_FOLDERS:
                self.top = folder.parent
        self.notes = Notes()

    @cached_property
    def files(self) -> list[Path]:
        """Every file below `root`."""
        return list(walk(self.root))

    def candidates(self, *suffixes: str) -> list[Path]:
        """The files with these suffixes that the user may have meant."""
        files = self.files if self.path == self.root else [self.path]
        return [file for file in files if file.suffix.lower() in suffixes]

    def split_of(self, file: Path) -> str | None:
        """The split that a file's folders name. Those above the data set say nothing."""
        return split_named(*self._folders(file))

    def locate(self, name: str, label_file: Path, split: str | None) -> Path | None:
        """The picture that a label file calls `name`, or None.

        The name may lack its extension, or have the folders of another machine. Among pictures
        of that name, the one wins whose folders best mirror those of the name and the label file.
        """
        stated = Path(name.strip().replace("\\", "/"))
        for base in self._bases(stated, label_file) if is_picture(stated) else ():
            if os.path.isfile(base / stated):  # noqa: PTH113 (Path.is_file raises on long names)
                return absolute(base / stated)
        found = self._namesakes(stated, label_file, split)
        if len(found) < 2:
            return found[0] if found else None
        fits = {picture: self._fit(picture, stated, label_file) for picture in found}
        best, second = sorted(found, key=fits.__getitem__, reverse=True)[:2]
        if fits[best] == fits[second]:
            raise FindlingError(
                f"{label_file} labels {name!r}, which could be {best} or {second}. "
                "Name the right folder with --images, or rename one."
            )
        return best

    def _bases(self, stated: Path, label_file: Path) -> list[Path]:
        """The folders in which a name, taken as it is written, leaves no doubt."""
        if len(stated.parts) > 1:
            return [self.images] if self.images else list(label_file.parents[:2])
        if self.images:
            return [self.images.joinpath(*self._folders(label_file))]
        return [label_file.parent]

    def _namesakes(self, stated: Path, label_file: Path, split: str | None) -> list[Path]:
        """Folders often reuse names, so a missing picture must not be replaced from next door."""
        by_group = self._pictures.get(_folded(bare_name(stated.name)), {})
        group = self._group(label_file)
        if group and group in by_group and len(stated.parts) == 1:
            return by_group[group]
        least = group if group in self._picture_groups else frozenset()
        found = [file for own, files in by_group.items() if least <= own for file in files]
        split = split_named(*stated.parts[-3:-1]) or split
        if split and split in self._picture_splits:
            return [picture for picture in found if self.split_of(picture) in (split, None)]
        return found

    @cached_property
    def _pictures(self) -> dict[str, dict[Group, list[Path]]]:
        """By name, then by group."""
        folder = self.images or self.top
        index: dict[str, dict[Group, list[Path]]] = defaultdict(dict)
        for file in filter(is_picture, self.files if folder == self.root else walk(folder)):
            index[_folded(file.stem)].setdefault(self._group(file), []).append(file)
        return index

    @cached_property
    def _picture_groups(self) -> set[Group]:
        return {group for by_group in self._pictures.values() for group in by_group}

    @cached_property
    def _picture_splits(self) -> set[str | None]:
        return {split_named(name) for group in self._picture_groups for name in group}

    def _group(self, file: Path) -> Group:
        return frozenset(map(str.lower, self._folders(file))) - _LABEL_FOLDERS - _PICTURE_FOLDERS

    def _folders(self, file: Path) -> tuple[str, ...]:
        for base in filter(None, (self.top, self.images)):
            if file.parts[: len(base.parts)] == base.parts:
                return file.parts[len(base.parts) : -1]
        return ()

    def _fit(self, picture: Path, stated: Path, label_file: Path) -> tuple[int, ...]:
        """Reasons to believe that `picture` is the one meant, the strongest first."""
        return (
            shared_length(picture.parts[-2::-1], stated.parts[-2::-1]),
            self.split_of(picture) == split_named(*self._folders(label_file), label_file.stem),
            -len(self._group(picture) ^ self._group(label_file)),
            _folded(picture.name) == _folded(stated.name),
            picture.parent == label_file.parent,
            picture.stem == bare_name(stated.name),
        )


def _folded(name: str) -> str:
    """The same for names that differ only in case, or in how accents and spaces are coded."""
    return unicodedata.normalize("NFKC", name).casefold()
