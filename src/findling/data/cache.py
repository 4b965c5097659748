"""Where pictures go that come inside another file, since each sample needs a file of its own."""

import os
from pathlib import Path

from findling.core.errors import FindlingError


def cache_folder(digest: str) -> Path:
    """It goes by a hash of the content, so that nothing stale is ever found in it."""
    root = _root()
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)  # The originals may be private.
        (root / digest).mkdir(exist_ok=True)
    except OSError as error:
        raise FindlingError(
            f"Cannot keep pictures in {root}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from error
    return root / digest


def is_cached(picture: Path) -> bool:
    return picture.is_relative_to(_root())


def _root() -> Path:
    # `Path.home` would fail for a container's user who has no home.
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(cache).absolute() / "findling" / "pictures"
