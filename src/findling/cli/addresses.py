"""Keeping a camera's password out of messages and file names when its address is misplaced."""

import re
from pathlib import Path

from cyclopts import CycloptsError, CycloptsPanel

from findling.errors import FindlingError
from findling.media.addresses import Address, public_name, url_of

_URL = re.compile(r"[a-z][a-z\d+]+://\S+", re.IGNORECASE)


def refuse_address(_: object, value: object) -> None:
    """A validator for every parameter. Only sources, which become an `Address`, may be one."""
    for path in value if isinstance(value, list) else [value]:
        if isinstance(path, Path) and not isinstance(path, Address) and url_of(path):
            raise FindlingError(
                f"{public_name(path)} is a network address, where a file or folder is needed. "
                "Check the order of the arguments, or download the file."
            )


def parse_error_panel(error: CycloptsError) -> object:
    """The parser's usual message, with only the public names of the addresses that it quotes."""
    return CycloptsPanel(_URL.sub(lambda url: public_name(url[0]), str(error)))
