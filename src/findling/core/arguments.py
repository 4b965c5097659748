"""Checks of the arguments that users give to public functions."""

import os
from pathlib import Path
from typing import Any, TypeAlias

from findling.errors import FindlingError

PathLike: TypeAlias = str | os.PathLike[str]


def check_type(expected: str, types: Any, **arguments: object) -> None:
    """Refuse any of the named arguments that is not of the `types`, which `expected` describes."""
    for name, value in arguments.items():
        if not isinstance(value, types):
            raise FindlingError(f"{name} is of the type {type(value).__name__}. Give {expected}.")


def as_path(value: object, argument: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise FindlingError(f"The {argument} must be a path, not {type(value).__name__}.")
    if "\0" in str(value):
        raise FindlingError(f"The {argument} {value!r} holds a null character. Check backslashes.")
    return Path(value)


def optional_path(value: object, argument: str) -> Path | None:
    return None if value is None else as_path(value, argument)
