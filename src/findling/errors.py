"""The one exception that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class FindlingError(Exception):
    """A foreseeable failure. The message gives the file, the cause and the remedy."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> FindlingError:
    """The error for a misspelt setting, method or the like, with the nearest known name."""
    choices = list(known)
    if nearest := get_close_matches(name, choices, n=1):
        remedy = f"Did you mean {nearest[0]!r}?"
    else:
        remedy = f"Choose from: {', '.join(choices)}." if choices else "There are none here."
    return FindlingError(f"Unknown {kind} {name!r}. {remedy}")
