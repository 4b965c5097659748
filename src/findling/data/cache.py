"""Where pictures go that come inside another file, since each sample needs a file of its own."""

import os
from pathlib import Path

from findling.media.pictures import fingerprint


def cache_folder(container: Path) -> Path:
    """It goes by the content of the file, so that nothing stale is ever found in it."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
    return cache / "findling" / "pictures" / fingerprint(container)
