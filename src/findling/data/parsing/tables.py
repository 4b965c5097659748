"""Tables in text, as programs and spreadsheets write them: of numbers, or with named columns."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from findling.arrays import Doubles, Flags
from findling.data.parsing.delimited import (
    count_numbers,
    lines_of,
    separator_of,
    split_line,
    split_rows,
)
from findling.data.parsing.text import read_text
from findling.data.parsing.values import check_thousands, flag, number
from findling.data.reading.diagnostics import Diagnostics
from findling.errors import FindlingError

Row: TypeAlias = dict[str, str]
IsHeader: TypeAlias = Callable[[Sequence[str]], bool]

_MAX_LINES_ABOVE = 50
# A unit other than pixels stays in the name, so that its column is not taken for pixels.
_NOT_NAME = re.compile(
    r"[(\[](?!\s*(?:[nuµμmc]?m|microns?|in|inch(?:es)?|percent)\s*[)\]]).{,20}?[)\]]|[\W_]"
)


@dataclass(frozen=True)
class Table:
    """Rows of cells, all of one length.

    Attributes:
        header: the names of the columns in lower case, or none if the file gives none.
        lines: for each row, its line in the file.
    """

    path: Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    @property
    def width(self) -> int:
        return len(self.rows[0] if self.rows else self.header)

    def find(self, names: Sequence[str]) -> int | None:
        """The column that goes by any of these names."""
        return next((self.header.index(name) for name in names if name in self.header), None)

    def need(self, names: Sequence[str]) -> int:
        column = self.find(names)
        if column is None:
            raise FindlingError(
                f"{self.path} has the columns {', '.join(self.header)}, and none is named "
                f"{' or '.join(names)}. Name that column."
            )
        return column

    def texts(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def numbers(self, column: int, blank: float | None = None) -> Doubles:
        """Finite numbers. `blank` stands in for empty and NaN cells, which are otherwise errors."""

        def read(text: str) -> float:
            return blank if blank is not None and text.lower() in ("", "nan") else number(text)

        return np.array(self._read(column, read), np.float64)

    def flags(self, column: int) -> Flags:
        return np.array(self._read(column, flag), np.bool_)

    def refuse(self, faulty: Flags, problem: str) -> None:
        """Raise an error for the first faulty row, if there is one."""
        if faulty.any():
            raise self.error(int(faulty.argmax()), problem)

    def error(self, row: int, problem: str) -> FindlingError:
        return FindlingError(f"{self.path}, line {self.lines[row]}: {problem}.")

    def _read(self, column: int, read: Callable[[str], float]) -> list[float]:
        values: list[float] = []
        try:
            values.extend(map(read, self.texts(column)))
        except ValueError as error:
            raise self.error(len(values), f"in column {column + 1}, {error}. Correct it") from error
        return values


def read_table(path: Path) -> Table:
    """The table in a file. Empty rows, `#` comments and titles above it are passed over."""
    lines = list(lines_of(read_text(path)))
    samples = (line for line in lines if _holds_data(re.split(r"[\s,;|]+", line)))
    sample = next((line for line in samples if line[0] != "#"), max(lines, key=len, default=""))
    cells = split_rows(lines, separator_of(sample), path)
    first = next((n for n, (_, row) in enumerate(cells) if _holds_data(row)), len(cells))
    above = [row for _, row in cells[:first] if sum(map(_is_word, row)) >= 4]
    header = [name.lower().strip("<>#% ") for name in above[-1]] if above else []
    if cells and not header and first == len(cells):
        raise FindlingError(f"{path} holds no rows of numbers. Check that it is the right file.")
    table = Table(path, header, [row for _, row in cells[first:]], [n for n, _ in cells[first:]])
    _square(table)
    if any("," in "".join(row) for row in table.rows):
        check_thousands(path, ((line, cell) for line, row in cells[first:] for cell in row))
    return table


def _holds_data(cells: list[str]) -> bool:
    """A row that describes a box is mostly numbers, and has three at least if one is faulty."""
    numbers = count_numbers(cells)
    return numbers >= 3 and 2 * numbers >= sum(map(bool, cells))


def _is_word(cell: str) -> bool:
    return any(map(str.isalpha, cell))


def _square(table: Table) -> None:
    """Drop the empty columns that spreadsheets leave on the right, and check each row's length."""
    rows = [table.header, *table.rows] if table.header else table.rows
    filled = [max(n for n, cell in enumerate(row, 1) if cell) for row in rows]
    width = max(filled, default=0)
    for row in rows:
        del row[width:]
    for position, row in enumerate(table.rows):
        if len(row) != len(rows[0]):
            raise table.error(
                position,
                f"there are {len(row)} values where the first row has {len(rows[0])}. "
                "Give every row the same columns",
            )


class TableHeader(NamedTuple):
    """A table's header, its names in lower case, without spaces, punctuation or brackets."""

    names: list[str]
    line: int
    separator: str
    is_implied: bool = False  # The file has none, and `line` is that of its first row.


def find_header(text: str, is_header: IsHeader) -> TableHeader | None:
    for line, separator, cells in first_rows(text):
        if len(names := _names(cells)) > 1 and is_header(names):
            return TableHeader(names, line, separator)
    return None


def first_rows(text: str) -> Iterator[tuple[int, str, list[str]]]:
    """The number, the separator and the cells of each line near the top."""
    for at, line in enumerate(islice(lines_of(text), _MAX_LINES_ABOVE), 1):
        yield at, *split_line(line)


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
                f"{path}, line {line}: there are {len(cells)} values for {len(names)} columns. "
                "Put quotes around those that hold a comma."
            )
        elif cells != heading:
            rows.append((line, dict(zip(names, cells + [""] * len(names), strict=False))))
    return header, rows


def _names(cells: Iterable[str]) -> list[str]:
    return [_NOT_NAME.sub("", cell.lower().replace("%", "percent")) for cell in cells]
