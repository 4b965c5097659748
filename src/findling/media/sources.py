"""From the files and folders that a user names to the pictures and videos in them."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, filterfalse, takewhile
from pathlib import Path
from typing import NamedTuple, overload

from findling.core.errors import FindlingError

# HEIC is listed though it cannot be read, so that a phone's pictures are not passed over unsaid.
PICTURE_SUFFIXES = frozenset(
    f".{suffix}"
    for family in ("jpg jpeg jpe jfif jp2", "png bmp gif tif tiff", "pbm pgm ppm pnm", "webp avif")
    for suffix in family.split()
) | {".heic", ".heif"}

_CONTAINERS = "3gp asf avi dv flv m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts vob webm wmv"
_BARE_STREAMS = "h264 h265 hevc mjpeg mjpg y4m"
VIDEO_SUFFIXES = frozenset(f".{suffix}" for suffix in f"{_CONTAINERS} {_BARE_STREAMS}".split())

CAMERA_ADDRESS = re.compile(r"(?P<scheme>rtsps?):/+(?P<login>[^/]*@)?(?P<place>.*)")
_CAMERA_DEVICE = re.compile(r"camera:\d+|/dev/video\d+|/dev/v4l/.+")

_SYSTEM_NAMES = {"__macosx", "$recycle.bin", "system volume information", "@eadir", "lost+found"}
_DIGITS = re.compile(r"(\d+)")


class Source(NamedTuple):
    """A file to read, and the relative path that its results take inside an output folder."""

    path: Path
    name: Path


class Sources(Sequence[Source]):
    """Kept as text, which takes a tenth of the memory."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self._texts = [f"{path}\0{name}" for path, name in sources]

    def __len__(self) -> int:
        return len(self._texts)

    @overload
    def __getitem__(self, which: int) -> Source: ...
    @overload
    def __getitem__(self, which: slice) -> "Sources": ...
    def __getitem__(self, which: int | slice) -> "Source | Sources":
        if isinstance(which, slice):
            part = Sources(())
            part._texts = self._texts[which]
            return part
        return Source(*map(Path, self._texts[which].split("\0")))


def expand_sources(
    paths: Sequence[Path],
    suffixes: Collection[str] = PICTURE_SUFFIXES,
    outputs: Collection[Path] = (),
    holds_frames: Callable[[Path], bool] = lambda folder: False,
) -> Sources:
    """The files named, whatever their suffix, and those in the folders named, each once.

    Names are relative to the deepest folder that holds all the paths, so none is used twice.
    The `outputs` are passed over within folders: an earlier run's drawings are not new pictures.
    A folder that `holds_frames` is one source. Cameras come last, as they may never end.
    """
    groups: list[Iterable[Path]] = []
    folders = []
    for path in filterfalse(is_camera, paths):
        if path.is_dir() and not holds_frames(path):
            files = (file for file in walk(path, outputs) if file.suffix.lower() in suffixes)
            if (first := next(files, None)) is None:
                kind = "pictures" if ".png" in suffixes else "videos or frames"
                raise FindlingError(f"There are no {kind} in {path} or below it. Check the path.")
            groups.append(chain([first], files))
            folders.append(absolute(path).parts)
        elif path.exists():
            groups.append([path])
            folders.append(absolute(path).parent.parts)
        else:
            raise FindlingError(f"There is no file or folder at {path}. Check the path.")
    depth = max(shared_length(*folders), 1)  # Different drives share nothing.
    cameras = (Source(path, Path(f"camera-{n}")) for n, path in enumerate(filter(is_camera, paths)))
    return Sources(chain(_each_once(groups, depth), cameras))


def walk(folder: Path, skipped: Iterable[Path] = ()) -> Iterator[Path]:
    """Every file below a folder in natural order, but for hidden ones. Links are followed."""
    return _walk(folder, {*map(os.path.realpath, skipped)} - {os.path.realpath(folder)})


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def is_camera(source: str | Path) -> bool:
    return bool(_CAMERA_DEVICE.fullmatch(str(source)) or CAMERA_ADDRESS.fullmatch(str(source)))


def public_name(source: str | Path) -> str:
    """For messages and results, which leave out a camera's password."""
    address = CAMERA_ADDRESS.fullmatch(str(source))
    return f"{address['scheme']}://{address['place']}" if address else str(source)


def natural_key(name: str) -> str:
    """Sorts `frame2` before `frame10`, whatever the case: a number comes after its length."""
    pieces = _DIGITS.split(name.casefold())
    numbers = (str(int(piece)) for piece in pieces[1::2])
    pieces[1::2] = (f"\0{chr(len(number))}{number}" for number in numbers)
    return f"{''.join(pieces)}\0\0{name}"


def absolute(path: Path) -> Path:
    """With no `..` left, and with links kept, so that files go by the names the user sees."""
    return Path(os.path.normpath(path.absolute()))


def shared_length(*paths: Sequence[str]) -> int:
    """How many leading parts the paths have in common."""
    agreements = (len(set(parts)) == 1 for parts in zip(*paths, strict=False))
    return sum(takewhile(bool, agreements))


def _each_once(groups: Sequence[Iterable[Path]], depth: int) -> Iterator[Source]:
    """No group has a repeat within it, so the last one's files need not be remembered."""
    seen = set()
    for number, files in enumerate(groups, 1):
        for file in files:
            if str(full := absolute(file)) not in seen:
                if number < len(groups):
                    seen.add(str(full))
                yield Source(file, Path(*full.parts[depth:]))


def _walk(folder: Path, barred: set[str]) -> Iterator[Path]:
    place = os.path.realpath(folder)
    if place in barred:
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
            yield from _walk(folder / name, barred | {place})
        elif place + os.sep + name not in barred:
            yield folder / name
