"""ZIP archives of labels, which are held to limits and unpacked into the cache."""

import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from findling.data.reading.extracted_images import cache_folder
from findling.errors import FindlingError
from findling.media.pictures.loading import fingerprint

MAX_FILES = 500_000
MAX_UNPACKED_BYTES = 32 * 2**30
MAX_RATIO = 200

_SMALL_BYTES = 2**30  # Up to here any ratio is allowed, since masks shrink a thousandfold.
_BY_HAND = "If you trust it, unpack it yourself and name the folder."


def is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def holds_only(path: Path, suffix: str) -> bool:
    """Whether this is a readable archive of files that all have one extension."""
    try:
        with _opened(path) as archive:
            return {_name(member).suffix.lower() for member in _members(archive)} == {suffix}
    except FindlingError:
        return False


def contents(path: Path) -> Iterator[bytes]:
    """The content of each file of a small archive."""
    with _opened(path) as archive:
        yield from map(archive.read, _checked(archive, path, _SMALL_BYTES))


def unpacked(path: Path) -> Path:
    """A folder with the archive's files. It appears only once it is whole, and is then reused."""
    with _opened(path) as archive:
        members = _checked(archive, path, MAX_UNPACKED_BYTES)
        folder = cache_folder(fingerprint(path)) / path.name
        if folder.is_dir():
            return folder
        if sum(member.file_size for member in members) > shutil.disk_usage(folder.parent).free:
            raise FindlingError(f"There is no room in {folder.parent} to unpack {path}. Make some.")
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as scratch:
            (draft := Path(scratch, "files")).mkdir()
            for member in members:
                target = draft.joinpath(*_name(member).parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as packed, target.open("xb") as file:  # Never a link.
                    shutil.copyfileobj(packed, file)
            try:
                draft.rename(folder)
            except OSError:
                if not folder.is_dir():  # Otherwise another run was quicker.
                    raise
    return folder


@contextmanager
def _opened(path: Path) -> Iterator[ZipFile]:
    try:
        try:  # macOS writes UTF-8 names without the flag that says so.
            archive = ZipFile(path, metadata_encoding="utf-8")
        except UnicodeDecodeError:
            archive = ZipFile(path)
        with archive:
            yield archive
    except (BadZipFile, EOFError, NotImplementedError, ValueError, zlib.error) as error:
        raise FindlingError(f"{path} is damaged or cut short ({error}). Copy it again.") from error
    except OSError as error:
        raise FindlingError(f"Cannot unpack {path}: {error.strerror}. {_BY_HAND}") from error


def _name(member: ZipInfo) -> PureWindowsPath:
    """Either slash parts folders, and a drive is seen, whichever system made the archive."""
    return PureWindowsPath(member.filename)


def _members(archive: ZipFile) -> list[ZipInfo]:
    """The files, without the copies of their attributes that macOS adds."""
    files = (member for member in archive.infolist() if not member.filename.endswith(("/", "\\")))
    return [file for file in files if not _name(file).name.startswith(("._", ".DS_Store"))]


def _checked(archive: ZipFile, path: Path, max_bytes: int) -> list[ZipInfo]:
    """The files, if they keep to the limits. `zipfile` stops reading at a file's stated size."""
    members = _members(archive)
    limit = min(max(MAX_RATIO * path.stat().st_size, _SMALL_BYTES), max_bytes)
    if len(members) > MAX_FILES:
        raise FindlingError(f"{path} holds more than the limit of {MAX_FILES:,} files. {_BY_HAND}")
    if (size := sum(member.file_size for member in members)) > limit:
        raise FindlingError(
            f"{path} would unpack to {size >> 20:,} MiB, which is over the limit of "
            f"{limit >> 20:,} MiB for an archive of its size. {_BY_HAND}"
        )
    for member in members:
        if (name := _name(member)).anchor or ".." in name.parts:
            raise FindlingError(
                f"{path} holds {member.filename!r:.80}, which would land outside its folder. "
                "Make the archive again, from inside the data set's folder."
            )
        # The other methods can expand without bound before their size is checked.
        if member.flag_bits & 1 or member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise FindlingError(f"{path} has a password or an unusual compression. {_BY_HAND}")
    return members
