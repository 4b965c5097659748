"""Crops of detected objects: cutting, naming and saving them, and removing stale ones."""

import math
import os
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from PIL import Image

from findling.arrays import Names, Pixels
from findling.core.boxes import clip
from findling.core.detections import Detections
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
from findling.media.addresses import is_camera
from findling.media.pictures.writing import save_picture
from findling.media.sources import Source

_MAX_LABEL_LENGTH = 40
_NUMBER = re.compile(r"-\d{3,}(?=-)")
_FRAME_NUMBER_LABEL = re.compile(r"(?:-\d{6,})?-\d{3,}-([\w-]*)\.png")


def cut_crops(pixels: Pixels, found: Detections) -> list[Pixels]:
    """The pixels in each detection's box."""
    boxes = clip(found.boxes, pixels.shape[1], pixels.shape[0])
    return [pixels[int(y1) : math.ceil(y2), int(x1) : math.ceil(x2)] for x1, y1, x2, y2 in boxes]


def save_crops(
    folder: Path, source: Source, frame: int | None, crops: Sequence[Pixels], labels: Names
) -> None:
    """Save the crops of a picture, or of one `frame` of a video, unless they are empty."""
    for crop, path in zip(crops, _crop_paths(folder, source, frame, labels), strict=True):
        if crop.size:
            save_picture(Image.fromarray(crop), path, _mark(path))


class EarlierCrops:
    """The crops that the folder already holds of a run's sources. Other sources' are left alone."""

    def __init__(self, folder: Path, sources: Sequence[Source], classes: Iterable[str]) -> None:
        self._folder, self._sources = folder, sources
        self._labels = {*map(_safe_label, classes)}
        self._ours: set[str] = set()

    def claim(self, inputs: Iterable[Path], overwrite: bool) -> None:
        """Claim every file that a new crop could replace, since the names are not known yet."""
        at_risk = []
        for path, label, source in self._named_like_crops():
            if _is_crop(path):
                self._ours.add(str(path))
            if str(path) in self._ours or label in self._labels:
                at_risk.append((str(path), is_camera(source.path)))
        read = chain(inputs, (source.path for source in self._sources))
        check_not_inputs((Path(name) for name, _ in at_risk), read)
        for name, is_live in at_risk:  # What a camera saw cannot be cropped again.
            claim(Path(name), LABELS if is_live else _CROP, overwrite)
        check_writable(self._folder / "crop.png")

    def keep(self, source: Source, frame: int, labels: Names) -> None:
        """Spare the crops of a result from before the run was resumed."""
        for index in (None, frame):
            self._ours.difference_update(map(str, _crop_paths(self._folder, source, index, labels)))

    def remove_stale(self) -> None:
        """Delete those that no new crop has replaced."""
        for name in self._ours:
            remove_claimed(Path(name))

    def _named_like_crops(self) -> Iterator[tuple[Path, str, Source]]:
        """The files whose names could be those of crops, each with its label and source."""
        if not self._folder.is_dir():
            return
        places = {str(source.name): at for at, source in enumerate(self._sources)}
        for parent in {source.name.parent for source in self._sources}:
            for path in filter(Path.is_file, (self._folder / parent).glob("*.png")):
                for cut in (number.start() for number in _NUMBER.finditer(path.name)):
                    at = places.get(str(parent / path.name[:cut]))
                    if at is not None and (rest := _FRAME_NUMBER_LABEL.fullmatch(path.name, cut)):
                        yield path, rest[1], self._sources[at]


def _crop_paths(folder: Path, source: Source, frame: int | None, labels: Names) -> Iterator[Path]:
    stem = source.name if frame is None else f"{source.name}-{frame:06d}"
    for number, label in enumerate(labels, 1):
        yield folder / f"{stem}-{number:03d}-{_safe_label(label)}.png"


def _safe_label(label: str) -> str:
    """A class name in characters that are safe in a file's name."""
    return re.sub(r"[^\w-]+", "_", label)[:_MAX_LABEL_LENGTH]


def _mark(path: Path) -> str:
    """A crop's mark. It depends on the name, since a crop that someone has renamed is theirs."""
    return mark_of(f"crop {zlib.crc32(os.fsencode(path.name)):08x}")


def _is_crop(path: Path) -> bool:
    return has_mark(path, _mark(path))


_CROP = OutputKind("a crop", _is_crop)
