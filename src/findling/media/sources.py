"""Finding the pictures and videos in the files and folders that a user names."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, filterfalse, takewhile
from pathlib import Path
from typing import NamedTuple, overload

from findling.errors import FindlingError
from findling.media.addresses import Address, is_camera, public_name, url_of

log = logging.getLogger(__name__)

# HEIC is listed though it cannot be read, so that a phone's pictures are not silently skipped.
PICTURE_SUFFIXES = frozenset(
    f".{suffix}"
    for family in ("jpg jpeg jpe jfif jp2", "png bmp gif tif tiff", "pbm pgm ppm pnm", "webp avif")
    for suffix in family.split()
) | {".heic", ".heif"}

_CONTAINERS = (
    "3g2 3gp asf avi dav divx dv f4v flv ivf m2t m2ts m4v mj2 mkv mov mp4 mpe mpeg mpg mts mxf "
    "nut ogm ogv qt rm rmvb tod ts vob webm wmv"
)
_BARE_STREAMS = "264 265 avc h263 h264 h265 hevc m1v m2v mjpeg mjpg mpv obu vc1 y4m"
VIDEO_SUFFIXES = frozenset(f".{suffix}" for suffix in f"{_CONTAINERS} {_BARE_STREAMS}".split())

# Labels, notes, models and thumbnails, which nobody expects to be searched.
_SIDECARS = (
    "aae cfg checkpoint csv db findling geojson html ini jgw json log mat md names onnx pgw prj py "
    "srt tfw thm toml tsv txt unfinished weights xls xlsx xml xmp yaml yml"
)
_SIDECAR_SUFFIXES = frozenset(f".{suffix}" for suffix in _SIDECARS.split())

_SYSTEM_NAMES = {"__macosx", "$recycle.bin", "system volume information", "@eadir", "lost+found"}
_DIGITS = re.compile(r"(\d+)")


class Source(NamedTuple):
    """A file to read, and the relative path that its results take inside an output folder."""

    path: Path
    name: Path


class Sources(Sequence[Source]):
    """A list of sources, kept as text in a tenth of the memory. An `Address` is kept as it is."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._packed = [
            source if isinstance(source.path, Address) else f"{source.path}\0{source.name}"
            for source in sources
        ]

    def __len__(self) -> int:
        return len(self._packed)

    @overload
    def __getitem__(self, which: int) -> Source: ...
    @overload
    def __getitem__(self, which: slice) -> "Sources": ...
    def __getitem__(self, which: int | slice) -> "Source | Sources":
        if isinstance(which, slice):
            part = Sources(())
            part._packed = self._packed[which]
            return part
        packed = self._packed[which]
        return Source(*map(Path, packed.split("\0"))) if isinstance(packed, str) else packed


def expand_sources(
    paths: Sequence[Path],
    suffixes: Collection[str] = PICTURE_SUFFIXES,
    holds_frames: Callable[[Path], bool] = lambda folder: False,
) -> Sources:
    """The files named, whatever their suffix, and those in the folders named, each once.

    Names are relative to the deepest folder that holds all the paths, so none is used twice.
    A folder that `holds_frames` is one source. Cameras come last, as they may never end.
    """
    groups: list[Iterable[Path]] = []
    folders = []
    for path in filterfalse(is_camera, paths):
        if path.is_dir() and not holds_frames(path):
            files = _with_suffixes(path, suffixes)
            if (first := next(files, None)) is None:
                wanted = "pictures" if ".png" in suffixes else "videos or frames"
                raise FindlingError(f"There are no {wanted} in {path} or below it. Check the path.")
            groups.append(chain([first], files))
            folders.append(absolute(path).parts)
        elif path.exists():
            groups.append([path])
            folders.append(absolute(path).parent.parts)
        else:
            raise FindlingError(f"There is no file or folder at {path}. Check the path.")
    depth = max(shared_length(*folders), 1)  # Different drives share nothing.
    return Sources(chain(_each_once(groups, depth), _cameras(filter(is_camera, paths))))


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def is_sidecar(path: Path) -> bool:
    """Whether a file's suffix is that of labels, notes or the like, which lie beside pictures."""
    return path.suffix.lower() in _SIDECAR_SUFFIXES


def natural_key(name: str) -> str:
    """A sort key that puts `frame2` before `frame10`, whatever the case."""
    tokens = _DIGITS.split(name.casefold())
    numbers = (str(int(token)) for token in tokens[1::2])
    tokens[1::2] = (f"\0{chr(len(number))}{number}" for number in numbers)
    return f"{''.join(tokens)}\0\0{name}"


def absolute(path: Path) -> Path:
    """The absolute path with no `..`. Links are kept, so files have the names the user sees."""
    return Path(os.path.normpath(path.absolute()))


def shared_length(*paths: Sequence[str]) -> int:
    """How many leading parts the paths have in common."""
    agreements = (len(set(parts)) == 1 for parts in zip(*paths, strict=False))
    return sum(takewhile(bool, agreements))


def _with_suffixes(folder: Path, suffixes: Collection[str]) -> Iterator[Path]:
    """The wanted files below a folder. Others that may be pictures or videos are reported."""
    skipped: Counter[str] = Counter()
    for file in walk(folder):
        if file.suffix.lower() in suffixes:
            yield file
        elif not is_sidecar(file):
            if not skipped:
                first = file
            skipped[file.suffix.lower() or "no extension"] += 1
    if skipped:
        summary = ", ".join(f"{suffix} {count}" for suffix, count in skipped.most_common(5))
        log.warning(
            "Files in %s that were skipped because of their extensions: %d (%s; first: %s).",
            *(folder, skipped.total(), summary, first),
        )


def _cameras(paths: Iterable[Path]) -> Iterator[Source]:
    hosts: Counter[str] = Counter()
    for number, path in enumerate(paths):
        if url := url_of(path):
            hosts[public_name(url)] += 1
            path = Address.of(url, hosts[public_name(url)])
        yield Source(path, Path(f"camera-{number}"))


def _each_once(groups: Sequence[Iterable[Path]], depth: int) -> Iterator[Source]:
    """The files without repeats. No group has any within it, so the last is not remembered."""
    seen = set()
    for number, files in enumerate(groups, 1):
        for file in files:
            if str(full := absolute(file)) not in seen:
                if number < len(groups):
                    seen.add(str(full))
                yield Source(file, Path(*full.parts[depth:]))


def walk(folder: Path, ancestors: frozenset[str] = frozenset()) -> Iterator[Path]:
    """Every file below a folder in natural order, but for hidden ones. Links are followed."""
    real_path = os.path.realpath(folder)
    if real_path in ancestors:
        return
    try:
        with os.scandir(folder) as listing:
            kept = (e for e in listing if e.is_symlink() or e.is_file() or e.is_dir())
            is_folder = {entry.name: entry.is_dir() for entry in kept}
    except OSError as error:
        raise FindlingError(f"Cannot list {folder}: {error.strerror}. Check the path.") from error
    for name in sorted(is_folder, key=natural_key):
        if name.startswith(".") or name.casefold() in _SYSTEM_NAMES:
            continue
        if is_folder[name]:
            yield from walk(folder / name, ancestors | {real_path})
        else:
            yield folder / name
