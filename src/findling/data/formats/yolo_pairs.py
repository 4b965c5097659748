"""From the places that `data.yaml` names to their pictures, and to each picture's label file."""
# ruff: noqa: PTH110, PTH112, PTH118, PTH208 (`os.path` is quicker, and bears any name)

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from findling.data.formats.yolo_config import Config
from findling.data.parsing.text import read_lines
from findling.data.reading.diagnostics import MISSING, UNLABELLED, Diagnostics
from findling.data.reading.locate_images import folded
from findling.data.splits import picture_suffix, split_named
from findling.media.sources import absolute, is_picture, walk

_PICTURE_FOLDER = re.compile(r"(?:jpeg)?images|^(?:image|imgs?)$", re.IGNORECASE)


class Pair(NamedTuple):
    picture: Path
    label_file: Path
    split: str | None


class Pairing:
    """The pictures and label files of one `data.yaml`.

    Names are matched whatever their case, as on the Windows or macOS that may have written them.

    Attributes:
        reached: the label files that `pairs` found a picture for.
    """

    def __init__(self, config: Config, notes: Diagnostics) -> None:
        self.config, self.notes = config, notes
        self._listing = cache(_listing)
        self._label_folders = cache(self._find_label_folders)
        self._roots = _roots(config)
        self._searched: set[Path] = set()
        self.reached: set[Path] = set()

    def pairs(self) -> list[Pair]:
        """Each picture of the splits that has a label file."""
        pairs = []
        for picture, split in self._pictures():
            label_files = self._label_files(picture)
            self.notes.add(UNLABELLED, picture, not label_files)
            self.reached.update(label_files)
            pairs += [Pair(picture, file, split) for file in label_files]
        return self._unambiguous(pairs)

    def text_files(self) -> Iterator[Path]:
        """Those in the folders where `pairs` looked for labels."""
        for folder in sorted(self._searched):
            for key, names in self._listing(folder).items():
                if key.endswith(".txt") and not key.startswith("."):
                    yield from (folder / name for name in names)

    def _pictures(self) -> Iterable[tuple[Path, str | None]]:
        found: dict[tuple[Path, str | None], None] = {}
        for split, name in self.config.splits:
            if place := self._find(name, self._roots):
                found |= dict.fromkeys((picture, split) for picture in self._pictures_at(place))
            else:
                self.notes.add(MISSING, f"everything at {name} in {self.config.path}")
        # Another key may name a subset, as CVAT's do, or a folder that holds the splits.
        for split, name in self.config.other_places:
            places = (root / name.replace("\\", "/") for root in self._roots)
            place = next(filter(os.path.exists, places), None)
            if not place and (split or name.lower().endswith(".txt")):
                place = self._find(name, self._roots)
            if place:
                taken = {picture for picture, _ in found}
                pictures = self._pictures_at(absolute(place), certain=False)
                new = (at for at in pictures if split or at not in taken)
                found |= dict.fromkeys((at, split) for at in new if self._label_files(at))
        return found

    def _pictures_at(self, place: Path, certain: bool = True) -> Iterator[Path]:
        """Those in a folder or a list. A file that is not `certain` may list something else."""
        if place.is_dir():
            yield from filter(is_picture, walk(place))
        elif certain or place.suffix.lower() == ".txt":
            for name in dict.fromkeys(line.strip('"') for line in read_lines(place)):
                if name.startswith("#") and not picture_suffix(name):
                    continue
                if picture_suffix(name) and (at := self._find(name, [place.parent, *self._roots])):
                    yield at
                elif certain or picture_suffix(name):
                    self.notes.add(MISSING, f"{name} in {place}")

    def _find(self, name: str, roots: Sequence[Path]) -> Path | None:
        """A path as written or, failing that, without the leading folders of another machine."""
        parts = Path(name.replace("\\", "/")).parts or (".",)
        # Cutting off the split's own folder, as in train/images/a.jpg, would lead into another.
        own = [at for at, part in enumerate(parts) if split_named(part) and at >= len(parts) - 3]
        last = max(own, default=len(parts) - 1)
        tails = [(root, parts[start:]) for start in range(last + 1) for root in roots]
        tails += [(root, parts[last + 1 :]) for root in roots if root.name == parts[last]]
        for root, tail in tails:
            if os.path.exists(path := os.path.join(root, *tail)):
                return absolute(Path(path))
        return next(filter(None, (self._in_any_case(root, tail) for root, tail in tails)), None)

    def _in_any_case(self, folder: Path, parts: Sequence[str]) -> Path | None:
        for part in parts:
            if len(names := self._named(folder, part)) != 1:
                return None
            folder /= names[0]
        return folder

    def _named(self, folder: Path, name: str) -> list[str]:
        """The exact name if it is in the folder, or else those that differ only in case."""
        names = self._listing(folder).get(folded(name), [])
        return [name] if name in names else names

    def _label_files(self, picture: Path) -> list[Path]:
        """`a.txt` and `a.jpg.txt`, from the first folder that has either."""
        parent, _, name = str(picture).rpartition(os.sep)
        for folder in self._label_folders(parent + os.sep):
            stems = name.rpartition(".")[0], name
            if found := [own for stem in stems for own in self._named(folder, f"{stem}.txt")]:
                return [folder / own for own in found]
        return []

    def _find_label_folders(self, pictures: str) -> list[Path]:
        """Where labels may be: with `labels` for the last `images`, or beside their pictures."""
        parts, mirrors = Path(pictures).parts, []
        for at in reversed(range(len(parts))):
            if (name := _PICTURE_FOLDER.sub("labels", parts[at])) != parts[at]:
                mirrors.append(self._in_any_case(Path(*parts[:at]), [name, *parts[at + 1 :]]))
        own = Path(pictures)
        folders = [*filter(None, [*mirrors, own, self._in_any_case(own, ["labels"])])]
        self._searched.update(folders)
        return folders

    def _unambiguous(self, pairs: Sequence[Pair]) -> list[Pair]:
        owners: dict[Path, Path] = {}
        shared = set()
        for picture, file, _ in pairs:
            if (other := owners.setdefault(file, picture)) != picture and file not in shared:
                shared.add(file)
                self.notes.excluded_stems.add(picture.stem)
                self.notes.refuse(
                    f"{file} labels one picture, which could be {other} or {picture}. "
                    "Rename the other picture, or move it out."
                )
        return [pair for pair in pairs if pair.label_file not in shared]


def _roots(config: Config) -> list[Path]:
    """Where the places may start: at `path:`, at its end if it is another machine's, or here."""
    here = config.path.parent
    parts = Path(config.base.replace("\\", "/")).parts
    roots = [here.joinpath(*parts[start:]) for start in range(len(parts) + 1)]
    roots += [above for above in here.parents if above.name in parts[-1:]][:1]
    return list(dict.fromkeys(absolute(root) for root in roots if os.path.isdir(root)))


def _listing(folder: Path) -> dict[str, list[str]]:
    """A folder's names by their folded form. What cannot be listed has none."""
    names = defaultdict(list)
    with suppress(OSError):
        for name in sorted(os.listdir(folder)):
            names[folded(name)].append(name)
    return dict(names)
