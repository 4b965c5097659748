"""Tables whose columns go by name, as programs and spreadsheets write them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

from findling.data.parsing.text import read_text
from findling.data.reading.diagnostics import Diagnostics
from findling.errors import FindlingError

Row: TypeAlias = dict[str, str]
IsHeader: TypeAlias = Callable[[Sequence[str]], bool]

_MAX_LINES_ABOVE = 50
_LONGEST_HEADER = 10_000
# A unit other than pixels stays in the name, so that its column is not taken for pixels.
_NOT_NAME = re.compile(
    r"[(\[](?!\s*(?:[nuµμmc]?m|microns?|in|inch(?:es)?|percent)\s*[)\]]).{,20}?[)\]]|[\W_]"
)


class Header(NamedTuple):
    """Its names are in lower case, without spaces, punctuation or remarks in brackets."""

    names: list[str]
    line: int
    separator: str
    is_implied: bool = False  # The file has none, and `line` is that of its first row.


def find_header(text: str, is_header: IsHeader) -> Header | None:
    for number, separator, cells in first_rows(text):
        if len(names := _names(cells)) > 1 and is_header(names):
            return Header(names, number, separator)
    return None


def first_rows(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """The number of each line near the top, and its cells under each possible separator."""
    for number, line in enumerate(islice(io.StringIO(text, newline=None), _MAX_LINES_ABOVE), 1):
        for separator in ",;\t| ":
            yield number, separator, next(_cells([line[:_LONGEST_HEADER]], separator))[1]


def read_named_rows(
    path: Path, header_of: Callable[[str], Header | None], example: str, notes: Diagnostics
) -> tuple[Header, list[tuple[int, Row]]]:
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
    lines = islice(io.StringIO(text, newline=None), header.line - 1, None)
    try:
        body = list(_cells(lines, header.separator))
    except csv.Error as error:
        raise FindlingError(f"{path} is not a table: {error}. Save it as CSV.") from error
    heading = None if header.is_implied else body[0][1]
    for number, cells in body:
        line = number + header.line - 1
        if any(cells[len(names) :]):
            notes.refuse(
                FindlingError(
                    f"{path}, line {line}: there are {len(cells)} values for {len(names)} columns. "
                    "Put quotes around those that hold a comma."
                )
            )
        elif any(cells) and cells != heading and not _is_comment(cells):
            rows.append((line, dict(zip(names, cells + [""] * len(names), strict=False))))
    return header, rows


def _cells(lines: Iterable[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    if separator == " ":
        lines = map(str.strip, lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, [*map(str.strip, cells)]) for cells in reader)


def _names(cells: Iterable[str]) -> list[str]:
    return [_NOT_NAME.sub("", cell.lower().replace("%", "percent")) for cell in cells]


def _is_comment(cells: Sequence[str]) -> bool:
    """A picture's name may start with # too, but numbers or an extension follow it."""
    has_data = any(cell[:1].isdigit() for cell in cells[1:]) or re.search(r"\.\w{3,4}$", cells[0])
    return cells[0].startswith("#") and not has_data
