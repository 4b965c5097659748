"""Files for pictures that come inside another file or in memory, since each sample needs one."""

import os
import shutil
import tempfile
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from platformdirs import user_cache_path

from findling.errors import FindlingError

_TEMPORARY_PREFIX = "findling-pictures-"


class TemporaryImages:
    """A private folder that is deleted once nothing refers to it, or else when Python exits."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_TEMPORARY_PREFIX)).resolve()
        weakref.finalize(self, _delete, self.path, os.getpid())

    def __reduce__(self) -> tuple[type[Self], tuple[()]]:
        return type(self), ()


@dataclass(frozen=True)
class TemporaryImage:
    """A file that keeps its folder on the disk. Pickled, it brings its content to a new folder."""

    folder: TemporaryImages
    name: str

    @property
    def path(self) -> Path:
        return self.folder.path / self.name

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> tuple[dict[str, object], bytes]:
        return vars(self), self.path.read_bytes()

    def __setstate__(self, state: tuple[dict[str, object], bytes]) -> None:
        vars(self).update(state[0])
        self.path.write_bytes(state[1])


def _delete(folder: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked process only borrows the folder.
        shutil.rmtree(folder, ignore_errors=True)


def cache_folder(digest: str) -> Path:
    """It goes by a hash of the content, so that nothing stale is ever found in it."""
    try:
        root = _root()
        root.mkdir(0o700, parents=True, exist_ok=True)  # The originals may be private.
        (root / digest).mkdir(exist_ok=True)
    except (OSError, RuntimeError) as error:
        raise FindlingError(
            f"Cannot keep pictures in the cache: {error}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from error
    return root / digest


def is_extracted(picture: Path) -> bool:
    """Whether a picture is in the cache or a temporary folder, where labels must not point."""
    if picture.parent.name.startswith(_TEMPORARY_PREFIX):
        return True
    try:  # The first test spares a large data set a look-up for each picture.
        return "findling" in picture.parts and picture.is_relative_to(_root())
    except RuntimeError:
        return False


def _root() -> Path:
    """Raises RuntimeError for a user who has no home, as in some containers."""
    return user_cache_path("findling") / "pictures"
