"""The one exception that users are meant to see."""

from collections.abc import Iterable
from difflib import get_close_matches


class FindlingError(Exception):
    """The error for every foreseeable failure. Its message gives the file, cause and remedy.

    Examples:
        >>> try:
        ...     findling.load("missing.findling")
        ... except findling.FindlingError as error:
        ...     print(error)
        There is no model file at missing.findling. ...
    """


def unknown_name(kind: str, name: str, known: Iterable[str]) -> FindlingError:
    """The error for a misspelt setting, method or the like, with the nearest known name."""
    choices = [choice for choice in known if choice != name]
    if nearest := get_close_matches(str(name), choices, n=1):
        remedy = f"Did you mean {nearest[0]!r}?"
    else:
        remedy = f"Choose from: {', '.join(choices)}." if choices else "There are none here."
    return FindlingError(f"Unknown {kind} {name!r}. {remedy}")
