"""The one rule for replacing a file, and the only code that does it.

Before its work, a run `claim`s each output. Without `overwrite`, that fails for any file but one
of the same kind that Findling wrote. `replacing` then replaces only the very version that was
claimed, so a writer needs no flag, and cannot destroy a file that appeared or changed meanwhile.
"""

import filecmp
import logging
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from findling.errors import FindlingError

log = logging.getLogger(__name__)

MARK_PREFIX = "Written by Findling:"
_MARKED_BYTES = 8192  # Metadata lies this near to the start or the end of a file.


class OutputKind(NamedTuple):
    """A kind of output.

    Attributes:
        name: with its article, as in "a drawing".
        is_ours: whether a file is a finished one that Findling wrote. Without it, none is.
        room: the bytes that must fit on the disk before the work starts.
    """

    name: str
    is_ours: Callable[[Path], bool] | None = None
    room: int = 1


LABELS = OutputKind("labels")
"""Labels and tables of results, which someone may have corrected since we wrote them."""


class ConflictError(FindlingError):
    """An output changed while the run worked. The run's own result is at `spare`."""

    def __init__(self, path: Path, spare: Path) -> None:
        super().__init__(
            f"Something else wrote {path} during this run, and it stays as it is. The result of "
            f"this run is in {spare}. Give each run an output of its own."
        )
        self.spare = spare


class _Claim(NamedTuple):
    version: tuple[int, int, int]
    withdrawn: bool = False


_claims: dict[str, _Claim] = {}
"""The existing files that this process has claimed, by their real paths."""


def mark_of(what: str) -> str:
    """The text in a file's metadata by which Findling knows it as its own."""
    return f"{MARK_PREFIX} {what}."


def has_mark(path: Path, mark: str) -> bool:
    """Whether the text is near the start or the end of the file."""
    with path.open("rb") as file:
        start = file.read(_MARKED_BYTES)
        file.seek(max(file.seek(0, os.SEEK_END) - _MARKED_BYTES, 0))
        return mark.encode() in start or mark.encode() in file.read()


def check_output(
    path: Path, kind: OutputKind, overwrite: bool, inputs: Iterable[Path] = ()
) -> None:
    """Fail before the work starts if writing `path` would fail or lose something, and claim it."""
    check_not_inputs([path], inputs)
    claim(path, kind, overwrite)
    check_writable(path, kind.room)


def claim(path: Path, kind: OutputKind, overwrite: bool) -> None:
    """Allow the file at `path`, as it is now, to be replaced, or else raise."""
    with reporting_write_errors(path):
        if not path.is_file():
            return
        version = _version(path)
        _claims.pop(os.path.realpath(path), None)
        if not overwrite and kind.is_ours is None:
            raise FindlingError(
                f"{path} exists. Add --overwrite to replace it and lose any corrections in it, or "
                "write elsewhere."
            )
        if not overwrite and kind.is_ours and not (_is_empty(path) or kind.is_ours(path)):
            raise FindlingError(
                f"{path} exists and is not {kind.name} that Findling wrote. Add --overwrite to "
                "replace it, or write elsewhere."
            )
        _claims[os.path.realpath(path)] = _Claim(version)


def keep_earlier(*paths: Path | None) -> None:
    """Withdraw the claims of a run that was cut short. Its part goes to `NAME.interrupted.*`."""
    for path in paths:
        if path and path.is_file():
            _claims[os.path.realpath(path)] = _Claim(_version(path), withdrawn=True)


def may_write(path: Path) -> bool:
    """Whether there is no file at `path`, or just the one that was claimed."""
    return not path.is_file() or _claims.get(os.path.realpath(path)) == _Claim(_version(path))


def remove_claimed(path: Path) -> None:
    """Delete a claimed file, unless it has changed since."""
    with reporting_write_errors(path):
        if path.is_file() and may_write(path):
            del _claims[os.path.realpath(path)]
            path.unlink(missing_ok=True)


def check_writable(path: Path, room: int = 1) -> None:
    """Raise unless `room` bytes can be written there. Free space says nothing of a quota."""
    with reporting_write_errors(path):
        if path.is_dir():
            raise FindlingError(f"{path} is a folder. Name a file to write.")
        if not is_stream(path):
            folder = path.resolve().parent
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder) as probe:
                probe.write(os.urandom(room))


def check_not_inputs(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Raise if a target is an input, also through a link or on a disk that ignores case."""
    files = filter(os.path.isfile, targets)  # Unlike `Path.is_file`, it never raises.
    if existing := {_identity(target): str(target) for target in files}:
        for path in filter(Path.is_file, inputs):
            if target := existing.get(_identity(path)):
                raise FindlingError(f"{target} is an input of this run. Write to another file.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, with the same suffix. It becomes `path` only if the block succeeds."""
    with reporting_write_errors(path):
        if is_stream(path):
            yield path
            return
        target = _file_behind(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".draft-{os.urandom(16).hex()}{path.suffix}")
        try:
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            _publish(draft, target)
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def growing(path: Path) -> Iterator[Path]:
    """Like `replacing`, for what cannot be made again: the file stays, whatever ends the run.

    It grows at `path` or, while an earlier file is there, at `NAME.interrupted.*`.
    """
    with reporting_write_errors(path):
        if is_stream(path):
            yield path
            return
        target = _file_behind(path)
        file = target if _create(target) else _spare(target, "interrupted")
        _copy_mode(target, file)
        try:
            yield file
        except BaseException:
            if _is_empty(file):
                file.unlink()
            else:
                log.warning("The results so far are in %s.", file)
            raise
        if file != target:
            _publish(file, target, spare=file)


@contextmanager
def reporting_write_errors(path: Path) -> Iterator[None]:
    """A context that turns an `OSError` into a `FindlingError` about writing `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise FindlingError(
            f"Cannot write {path}: {error.strerror or error}. Make room or choose another place."
        ) from error


def is_stream(path: Path) -> bool:
    """Whether it is a device or a pipe, such as /dev/null, which is written in place."""
    return path.exists() and not path.is_file() and not path.is_dir()


def _publish(draft: Path, target: Path, spare: Path | None = None) -> None:
    """Move `draft` to `target` if the rule allows, or else to a `spare` name beside it."""
    if _move_if_free(draft, target):
        return
    _copy_mode(target, draft)
    allowed, claimed = may_write(target), _claims.pop(os.path.realpath(target), None)
    if allowed:
        draft.replace(target)
    elif claimed and claimed.withdrawn:
        spare = draft.replace(spare or _spare(target, "interrupted"))
        log.warning("The earlier %s stays as it is. The results so far are in %s.", target, spare)
    elif filecmp.cmp(draft, target, shallow=False):  # Nothing is lost, as when two fill a cache.
        draft.unlink()
    else:
        raise ConflictError(target, draft.replace(spare or _spare(target, "conflict")))


def _move_if_free(draft: Path, target: Path) -> bool:
    """Move `draft` unless `target` exists. Unlike a rename, it lets just one of two runs win."""
    try:
        target.hardlink_to(draft)
    except FileExistsError:
        return False
    except OSError:  # FAT and some network disks have no hard links.
        return _create(target) and bool(draft.replace(target))
    draft.unlink()
    return True


def _spare(path: Path, why: str) -> Path:
    """A new, empty file `NAME.why.*`, or else `NAME.why-2.*` and so on."""
    stems = (f"{path.stem}.{why}" + f"-{number}" * (number > 1) for number in count(1))
    return next(filter(_create, map(path.with_stem, stems)))


def _create(path: Path) -> bool:
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def _copy_mode(earlier: Path, new: Path) -> None:
    with suppress(OSError):  # A private file stays private.
        shutil.copymode(earlier, new)


def _file_behind(path: Path) -> Path:
    return path.resolve() if path.is_symlink() else path


def _is_empty(path: Path) -> bool:
    return not path.stat().st_size


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino


def _version(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
