"""Views in batches, taken through the frozen backbone once and then used several times.

A batch depends on the seed and its number alone, so a resumed run sees what an unbroken one saw.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from findling.neural.augment.sample import View
from findling.neural.training.recipe import Head, Recipe
from findling.runtime.parallel.threads import parallel_map

_KEPT_BYTES = 400e6
_FIRST_BATCHES = 4


class ViewMaker(Protocol):
    def view(self, side: int, magnification: float, random: np.random.Generator) -> View: ...


class Batch(NamedTuple):
    """`inputs` are the frozen backbone's maps, or else the pixels."""

    inputs: list[Tensor]
    targets: list[Tensor]
    pictures: list[list[int]]


class Batches:
    """The pool makes new batches in the background, while the caller's thread learns.

    `augmenter` gives the one that makes the batch of a certain number.
    """

    def __init__(self, recipe: Recipe, seed: int, augmenter: Callable[[int], ViewMaker]) -> None:
        self._recipe, self._seed, self._augmenter = recipe, seed, augmenter
        self._reuse = recipe.reuse if recipe.backbone.frozen else 1
        self._coming: Generator[Batch, None, None] | None = None
        self._lead = _FIRST_BATCHES if self._reuse > 1 else 1
        self.first = list(parallel_map(self._make, range(self._lead)))
        self._kept, self._next = dict(enumerate(self.first)), self._lead
        size = sum(each.nbytes for each in self.first[0].inputs)
        self._window = max(int(_KEPT_BYTES / size), self._lead) if self._reuse > 1 else 1

    def made_by(self, step: int) -> int:
        """How many batches the steps before this one can have used."""
        return self._lead - 1 + -(-step * self._recipe.shards // self._reuse)

    def of_step(self, step: int) -> Iterator[Batch]:
        for turn in range(step * self._recipe.shards, (step + 1) * self._recipe.shards):
            newest = self._lead - 1 + turn // self._reuse
            window = range(max(newest + 1 - self._window, 0), newest + 1)
            self._kept = {n: batch for n, batch in self._kept.items() if n in window}
            if self._next <= newest:  # A resumed run makes the earlier ones as it needs them.
                self._coming = self._coming or parallel_map(self._make, count(newest))
                self._kept[newest], self._next = next(self._coming), newest + 1
            number = newest
            if turn % self._reuse:
                number = int(np.random.default_rng([self._seed, turn]).choice(window))
            if number not in self._kept:
                self._kept[number] = self._make(number)
            yield self._kept[number]

    def close(self) -> None:
        """Drop the batches that are under way. They are made again if they are needed."""
        if self._coming:
            self._coming.close()
            self._coming = None

    def _make(self, number: int) -> Batch:
        recipe, random = self._recipe, np.random.default_rng([self._seed, number, 1])
        side = recipe.side
        if recipe.sides:
            side = recipe.sides(number // recipe.shards, self._seed)
        augmenter = self._augmenter(number)
        views = [
            augmenter.view(side, side / recipe.side, random)
            for _ in range(number % recipe.shards, recipe.batch, recipe.shards)
        ]
        pixels = np.stack([view.planes for view in views])
        maps = recipe.backbone.frozen(pixels) if recipe.backbone.frozen else [pixels]
        inputs = [torch.from_numpy(each) for each in maps]
        if recipe.context:
            inputs.append(torch.stack([recipe.context.of_view(view, random) for view in views]))
        return Batch(
            [each.contiguous(memory_format=torch.channels_last) for each in inputs],
            stack_targets(recipe.head, views),
            [[layer.picture for layer in view.layers] for view in views],
        )


def stack_targets(head: Head, views: Sequence[View]) -> list[Tensor]:
    return [_padded(arrays) for arrays in zip(*map(head.targets, views), strict=True)]


def _padded(arrays: Sequence[NDArray[Any]]) -> Tensor:
    """With zeros, to one length, of at least 1."""
    like = arrays[0]
    kind = np.float32 if like.dtype.kind == "f" else like.dtype
    stacked = np.zeros((len(arrays), max(1, *map(len, arrays)), *like.shape[1:]), kind)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(stacked)
