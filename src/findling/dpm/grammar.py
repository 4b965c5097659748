"""Object detection grammars (Girshick, Felzenszwalb and McAllester, 2011).

A symbol scores every position of every pyramid level. A terminal's score is its filter's
response; any other symbol takes the best of its rules. A mixture of star models is the grammar
whose start rules each place a root filter and some movable part filters.
"""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from findling.arrays import Floats

REACH = 4
"""The most cells that a deformation moves a symbol along either axis."""

Bias: TypeAlias = tuple[float, ...]
"""What a rule adds at each level. The last value holds for all coarser ones."""


class Anchor(NamedTuple):
    """A symbol `octaves` finer than its parent, at `x, y` of its own cells from the corner."""

    symbol: int
    x: int = 0
    y: int = 0
    octaves: int = 0


@dataclass(frozen=True)
class Structure:
    """A rule that sums symbols at fixed offsets.

    Attributes:
        window: for a start rule, the object's left, top, columns and rows, in cells.
    """

    children: tuple[Anchor, ...]
    bias: Bias = (0.0,)
    window: tuple[float, float, float, float] = (0, 0, 0, 0)


@dataclass(frozen=True)
class Deformation:
    """A rule that lets a symbol move, at a cost.

    Attributes:
        cost: the weights of dx * dx, dx, dy * dy and dy, which measure anchor minus placement.
    """

    child: int
    cost: tuple[float, float, float, float]
    bias: Bias = (0.0,)


Rule: TypeAlias = Structure | Deformation


@dataclass(frozen=True, eq=False)
class Grammar:
    """The model of one class of object.

    Attributes:
        filters: the (rows, cols, 32) weights of the terminals, which are the first symbols.
        rules: the alternatives of each further symbol, after those of the symbols that they use.
        components: the rules of the start symbol.
        padding: the rows and columns of padding that positions may reach into.
    """

    filters: tuple[Floats, ...]
    rules: tuple[tuple[Rule, ...], ...]
    components: tuple[Structure, ...]
    padding: tuple[int, int]

    def rules_of(self, symbol: int) -> tuple[Rule, ...]:
        """The alternative rules of a symbol. A terminal has none."""
        return self.rules[symbol - len(self.filters)] if symbol >= len(self.filters) else ()
