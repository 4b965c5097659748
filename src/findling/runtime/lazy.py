"""Functions whose modules are imported at the first call, to keep start-up fast."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any


def lazy_function(name: str) -> Callable[..., Any]:
    """A stand-in for the function that is named as `package.module:function`."""
    return lambda *args, **kwargs: resolve_name(name)(*args, **kwargs)
