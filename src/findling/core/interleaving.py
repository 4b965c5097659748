"""An order of which any start is a fair sample, for work that a budget may cut short."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def interleave(
    items: Iterable[Item], groups_of: Callable[[Item], Collection[Hashable]]
) -> list[Item]:
    """The first item of each group, then the second of each, and so on. Ties keep their order.

    An item of several groups takes its earliest rank in any of them. Items of none form a group.
    """
    seen: Counter[Hashable] = Counter()

    def rank(item: Item) -> int:
        groups = set(groups_of(item)) or {None}
        seen.update(groups)
        return min(seen[group] for group in groups)

    return sorted(items, key=rank)
