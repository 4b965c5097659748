"""Boxes and lines as they are typed."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from findling.errors import FindlingError

if TYPE_CHECKING:
    from findling.arrays import Doubles

Points = Annotated[
    tuple[str, ...],
    Parameter(allow_leading_hyphen=True, show_default=False, metavar="X1,Y1,X2,Y2"),
]


def read_points(option: str, texts: Sequence[str]) -> "Doubles":
    """(N, 4) from the values of an option, each of which is four numbers."""
    import numpy as np

    from findling.data.parsing.values import number

    rows = []
    for text in texts:
        try:
            x1, y1, x2, y2 = map(number, re.split(r"\s*[,;]\s*|\s+", text.strip("()[] ")))
        except ValueError:
            raise FindlingError(
                f"{option} {text} is not four numbers. Write X1,Y1,X2,Y2, with no spaces."
            ) from None
        rows.append((x1, y1, x2, y2))
    return np.reshape(rows, (-1, 4))
