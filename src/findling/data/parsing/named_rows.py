"""Tables whose columns go by name, as programs and spreadsheets write them."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

from findling.data.parsing.delimited import lines_of, split_line, split_rows
from findling.data.parsing.text import read_text
from findling.data.reading.diagnostics import Diagnostics
from findling.errors import FindlingError

Row: TypeAlias = dict[str, str]
IsHeader: TypeAlias = Callable[[Sequence[str]], bool]

_MAX_LINES_ABOVE = 50
# A unit other than pixels stays in the name, so that its column is not taken for pixels.
_NOT_NAME = re.compile(
    r"[(\[](?!\s*(?:[nuµμmc]?m|microns?|in|inch(?:es)?|percent)\s*[)\]]).{,20}?[)\]]|[\W_]"
)


class TableHeader(NamedTuple):
    """A table's header, its names in lower case, without spaces, punctuation or brackets."""

    names: list[str]
    line: int
    separator: str
    is_implied: bool = False  # The file has none, and `line` is that of its first row.


def find_header(text: str, is_header: IsHeader) -> TableHeader | None:
    for number, separator, cells in first_rows(text):
        if len(names := _names(cells)) > 1 and is_header(names):
            return TableHeader(names, number, separator)
    return None


def first_rows(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """The number, the separator and the cells of each line near the top."""
    for number, line in enumerate(islice(lines_of(text), _MAX_LINES_ABOVE), 1):
        yield number, *split_line(line)


def read_named_rows(
    path: Path, header_of: Callable[[str], TableHeader | None], example: str, notes: Diagnostics
) -> tuple[TableHeader, list[tuple[int, Row]]]:
    """The header that `header_of` finds in the text, and each row after its line number.

    Titles above the header, blank rows, comments and repeats of the header are passed over.
    """
    text = read_text(path)
    if not (header := header_of(text)):
        raise FindlingError(
            f"{path} has no header that names a picture and a box. Start it with: {example}."
        )
    names, rows = header.names, []
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise FindlingError(
            f"{path}, line {header.line}: two columns are named {twice[0]}. Rename one."
        )
    lines = islice(lines_of(text), header.line - 1, None)
    heading = None if header.is_implied else split_line(next(lines))[1]
    for line, cells in split_rows(lines, header.separator, path, header.line + bool(heading)):
        if any(cells[len(names) :]):
            notes.refuse(
                FindlingError(
                    f"{path}, line {line}: there are {len(cells)} values for {len(names)} columns. "
                    "Put quotes around those that hold a comma."
                )
            )
        elif cells != heading:
            rows.append((line, dict(zip(names, cells + [""] * len(names), strict=False))))
    return header, rows


def _names(cells: Iterable[str]) -> list[str]:
    return [_NOT_NAME.sub("", cell.lower().replace("%", "percent")) for cell in cells]
