"""Cameras' names and network addresses, any part of which but the host may hold a password."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    _NativePath = Path
else:
    _NativePath = type(Path())  # Before Python 3.12, `Path` itself cannot be subclassed.

_DEVICE = re.compile(r"camera:\d+|/dev/video\d+|/dev/v4l/.+")
# One slash is what is left of two, where a caller has made a `Path` of an address.
_SCHEME = re.compile(r"([a-z][a-z\d+]+)://|(rtsps?|https?):[/\\]", re.IGNORECASE)
_HOST = re.compile(r"(?:[^/?#]*@)?([\w.:\[\]-]*)(?:[/?#][^@]*)?")


class Address(_NativePath):
    """A network address, in a form that can stand among the paths of other sources.

    It prints as its public name, so that no message or result can hold its password.

    Attributes:
        url: exactly as it was typed, for FFmpeg alone.
    """

    url = ""
    _public_name = ""

    @classmethod
    def of(cls, url: str, occurrence: int = 1) -> Self:
        """An address. The public names of several on one host end in `#2`, `#3` and so on."""
        name = public_name(url) + (f"#{occurrence}" if occurrence > 1 else "")
        address = cls(name)
        address.url, address._public_name = url, name
        return address

    def __str__(self) -> str:
        return self._public_name or super().__str__()


def as_source(source: str | os.PathLike[str]) -> Path:
    """A path, or an `Address`. Use it in place of `Path` for what may be a camera."""
    if isinstance(source, Address):
        return source
    url = url_of(source)
    return Address.of(url) if url else Path(source)


def url_of(source: str | os.PathLike[str]) -> str | None:
    """The URL for FFmpeg to open, or None if this is not a network address."""
    text = source.url if isinstance(source, Address) else os.fspath(source)
    scheme = _SCHEME.match(text)
    return scheme and f"{scheme[1] or scheme[2]}://{text[scheme.end() :]}"


def is_camera(source: str | os.PathLike[str]) -> bool:
    return bool(_DEVICE.fullmatch(os.fspath(source)) or url_of(source))


def public_name(source: str | os.PathLike[str]) -> str:
    """The name for messages and results. Of an address it has only scheme, host and port."""
    if isinstance(source, Address) or not (url := url_of(source)):
        return os.fspath(source)
    scheme, _, rest = url.partition("://")
    # An `@` after a slash may end a password or lie within one, so the host is then not known.
    host = _HOST.fullmatch(rest)
    return f"{scheme}://{host[1] if host else '...'}"
