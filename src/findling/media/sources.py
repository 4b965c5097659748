"""From the files and folders that a user names to the pictures and videos in them."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import filterfalse, takewhile
from pathlib import Path
from typing import NamedTuple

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


def expand_sources(
    paths: Sequence[Path],
    suffixes: Collection[str] = PICTURE_SUFFIXES,
    outputs: Collection[Path] = (),
    holds_frames: Callable[[Path], bool] = lambda folder: False,
) -> list[Source]:
    """The files named, whatever their suffix, and those in the folders named, each once.

    Names are relative to the deepest folder that holds all the paths, so none is used twice.
    The `outputs` are passed over within folders: an earlier run's drawings are not new pictures.
    A folder that `holds_frames` is one source. Cameras come last, as they may never end.
    """
    found: dict[Path, Path] = {}
    folders = []
    for path in filterfalse(is_camera, paths):
        if path.is_dir() and not holds_frames(path):
            files = [file for file in walk(path, outputs) if file.suffix.lower() in suffixes]
            if not files:
                kind = "pictures" if ".png" in suffixes else "videos or frames"
                raise FindlingError(f"There are no {kind} in {path} or below it. Check the path.")
            folders.append(absolute(path).parts)
        elif path.exists():
            files = [path]
            folders.append(absolute(path).parent.parts)
        else:
            raise FindlingError(f"There is no file or folder at {path}. Check the path.")
        for file in files:
            found.setdefault(absolute(file), file)
    depth = max(shared_length(*folders), 1)  # Different drives share nothing.
    return [
        *(Source(file, Path(*full.parts[depth:])) for full, file in found.items()),
        *(Source(path, Path(f"camera-{n}")) for n, path in enumerate(filter(is_camera, paths))),
    ]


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


def natural_key(name: str) -> tuple[list[str | int], str]:
    """Sorts `frame2` before `frame10`, whatever the case."""
    pieces = _DIGITS.split(name.casefold())
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], name


def absolute(path: Path) -> Path:
    """With no `..` left, and with links kept, so that files go by the names the user sees."""
    return Path(os.path.normpath(path.absolute()))


def shared_length(*paths: Sequence[str]) -> int:
    """How many leading parts the paths have in common."""
    agreements = (len(set(parts)) == 1 for parts in zip(*paths, strict=False))
    return sum(takewhile(bool, agreements))


def _walk(folder: Path, barred: set[str]) -> Iterator[Path]:
    place = os.path.realpath(folder)
    if place in barred:
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: natural_key(entry.name))
    except OSError as error:
        raise FindlingError(f"Cannot list {folder}: {error.strerror}. Check the path.") from error
    for entry in entries:
        if entry.name.startswith(".") or entry.name.casefold() in _SYSTEM_NAMES:
            continue
        if entry.is_dir():
            yield from _walk(folder / entry.name, barred | {place})
        elif (entry.is_file() or entry.is_symlink()) and place + os.sep + entry.name not in barred:
            yield folder / entry.name
