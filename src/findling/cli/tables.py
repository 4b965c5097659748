"""Tables for a terminal."""

from collections.abc import Iterable, Sequence
from itertools import chain, repeat, zip_longest


def aligned(rows: Iterable[Sequence[object]], remarks: Iterable[str] = ()) -> list[str]:
    """The lines of a table: names on the left, numbers to the right, then each row's remark."""
    texts = [[*map(str, row)] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip_longest(*texts, fillvalue=""))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, cells, widths), remark]).rstrip()
        for (name, *cells), remark in zip(texts, chain([""], remarks, repeat("")), strict=False)
    ]
