"""The folder of crops: their names, and the removal of those that an earlier run left."""

import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from PIL import Image

from findling.arrays import Pixels
from findling.core.outputs import (
    LABELS,
    OutputKind,
    check_not_inputs,
    check_writable,
    claim,
    has_mark,
    mark_of,
    remove_claimed,
)
from findling.data.writing.records import Result
from findling.media.addresses import is_camera
from findling.media.pictures.writing import save_picture
from findling.media.sources import Source

_NUMBER = re.compile(r"-\d{3,}(?=-)")
_FRAME_NUMBER_LABEL = re.compile(r"(?:-\d{6,})?-\d{3,}-([\w-]*)\.png")


def crop_path(folder: Path, source: Source, frame: int | None, number: int, label: str) -> Path:
    stem = source.name if frame is None else f"{source.name}-{frame:06d}"
    return folder / f"{stem}-{number:03d}-{_harmless(label)}.png"


def save_crop(crop: Pixels, path: Path) -> None:
    save_picture(Image.fromarray(crop), path, _mark(path))


class EarlierCrops:
    """The crops that the folder already holds of a run's sources. Other sources' are left alone."""

    def __init__(self, folder: Path, sources: Sequence[Source], classes: Iterable[str]) -> None:
        self._folder, self._sources = folder, sources
        self._labels = {*map(_harmless, classes)}
        self._ours: set[str] = set()

    def claim(self, inputs: Iterable[Path], overwrite: bool) -> None:
        """The new names are not known yet, so any file that could take one is checked."""
        in_the_way = []
        for path, label, source in self._named_like_crops():
            if _is_crop(path):
                self._ours.add(str(path))
            if str(path) in self._ours or label in self._labels:
                in_the_way.append((str(path), is_camera(source.path)))
        read = chain(inputs, (source.path for source in self._sources))
        check_not_inputs((Path(name) for name, _ in in_the_way), read)
        for name, is_live in in_the_way:  # What a camera saw cannot be cropped again.
            claim(Path(name), LABELS if is_live else _CROP, overwrite)
        check_writable(self._folder / "crop.png")

    def keep(self, result: Result) -> None:
        """Spare the crops of a result from before the run was resumed."""
        for number, label in enumerate(result.found.labels, 1):
            for frame in (None, result.frame):
                self._ours.discard(
                    str(crop_path(self._folder, result.source, frame, number, label))
                )

    def remove_stale(self) -> None:
        """Delete those that no new crop has replaced."""
        for name in self._ours:
            remove_claimed(Path(name))

    def _named_like_crops(self) -> Iterator[tuple[Path, str, Source]]:
        """With the label and the source that the name gives."""
        if not self._folder.is_dir():
            return
        places = {str(source.name): at for at, source in enumerate(self._sources)}
        for parent in {source.name.parent for source in self._sources}:
            for path in filter(Path.is_file, (self._folder / parent).glob("*.png")):
                for cut in (number.start() for number in _NUMBER.finditer(path.name)):
                    at = places.get(str(parent / path.name[:cut]))
                    if at is not None and (rest := _FRAME_NUMBER_LABEL.fullmatch(path.name, cut)):
                        yield path, rest[1], self._sources[at]


def _harmless(label: str) -> str:
    """A class name can hold anything, so only some characters reach a file's name."""
    return re.sub(r"[^\w-]+", "_", label)[:40]


def _mark(path: Path) -> str:
    """It depends on the name, since a crop that someone has renamed is theirs."""
    return mark_of(f"crop {zlib.crc32(os.fsencode(path.name)):08x}")


def _is_crop(path: Path) -> bool:
    return has_mark(path, _mark(path))


_CROP = OutputKind("a crop", _is_crop)
