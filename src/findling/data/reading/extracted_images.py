"""Where pictures go that come inside another file, since each sample needs a file of its own."""

from pathlib import Path

from platformdirs import user_cache_path

from findling.errors import FindlingError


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


def is_cached(picture: Path) -> bool:
    try:
        return picture.is_relative_to(_root())
    except RuntimeError:
        return False


def _root() -> Path:
    """Raises RuntimeError for a user who has no home, as in some containers."""
    return user_cache_path("findling") / "pictures"
