"""Numba's cache on disk, made quicker to open, and aware of what a kernel imports.

Numba has no public interface for either, so `pyproject.toml` allows only the releases tested.
"""

import hashlib
import pickle
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import rtsys

_ROOT = Path(__file__).parents[3]
_IMPORT = re.compile(rb"^from (findling[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


class KernelCache(FunctionCache):  # type: ignore[misc]
    """A kernel's cache. Numba's own checks only the kernel's file, and would run stale code."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        stamp = _source_stamp(Path(function.__code__.co_filename))
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load a kernel without Numba's whole compiler, which would import SciPy too."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # A full disk need not stop the work.
            super().save_overload(signature, compiled)


class _CheckedFiles(IndexDataCacheFile):  # type: ignore[misc]
    """A damaged file counts as missing, so the kernel is compiled again and replaces it."""

    def _load_index(self) -> Any:
        try:
            return super()._load_index()
        except Exception:  # Unpickling meets damage with exceptions of every type.
            return {}

    def _save_data(self, name: str, kernel: Any) -> None:
        """Save with a checksum, since damaged machine code may still load, and then crash."""
        pickled = self._dump(kernel)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(_checksum(pickled) + pickled)

    def _load_data(self, name: str) -> Any:
        content = Path(self._data_path(name)).read_bytes()
        checksum, pickled = content[:4], content[4:]
        return pickle.loads(pickled) if pickled and checksum == _checksum(pickled) else None


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


@cache
def _source_stamp(file: Path) -> bytes:
    """A digest of a module, and of all the package's modules that it imports at its top."""
    source = file.read_bytes()
    digest = hashlib.sha256(source)
    for origin, names in _IMPORT.findall(source):
        place = _ROOT.joinpath(*origin.decode().split("."))
        members = [place / name for name in re.findall(r"\w+", names.decode())]
        for module in members if place.is_dir() else [place]:
            if module.with_suffix(".py").is_file():
                digest.update(_source_stamp(module.with_suffix(".py")))
    return digest.digest()
