"""Views in batches, taken through the frozen backbone once and then used several times.

A batch depends on the seed and its number alone, so a resumed run sees what an unbroken one saw.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from findling.neural.training.recipe import Recipe
from findling.neural.training.views import Augmenter
from findling.runtime.threads import parallel_map

_KEPT_BYTES = 400e6
_FIRST_BATCHES = 8


class Batch(NamedTuple):
    """`inputs` are the frozen backbone's maps, or else the pixels."""

    inputs: list[Tensor]
    targets: list[Tensor]
    pictures: list[list[int]]


class Batches:
    def __init__(self, recipe: Recipe, seed: int, augmenter: Callable[[int], Augmenter]) -> None:
        """`augmenter` gives the one that makes the batch of a certain number."""
        self._recipe, self._seed, self._augmenter = recipe, seed, augmenter
        self._shards = -(-recipe.batch // recipe.shard)
        self._reuse = recipe.reuse if recipe.backbone.frozen else 1
        self._kept: dict[int, Batch] = {}
        self._window = 0

    def made_by(self, step: int) -> int:
        """How many batches the steps before this one can have used."""
        if self._reuse == 1:
            return step * self._shards
        return _FIRST_BATCHES + step // self._reuse * self._shards

    def first(self) -> list[Batch]:
        return self._fetch(range(_FIRST_BATCHES if self._reuse > 1 else 1))

    def numbers(self, step: int) -> Sequence[int]:
        """Of the batches of a step. Those that are used again are made now, side by side."""
        end = self.made_by(step + 1)
        if self._reuse == 1:
            return range(end - self._shards, end)
        if not self._window:
            size = sum(each.nbytes for each in self.first()[0].inputs)
            self._window = max(int(_KEPT_BYTES / size), _FIRST_BATCHES)
        window = range(max(end - self._window, 0), end)
        self._kept = {number: self._kept[number] for number in window if number in self._kept}
        numbers = np.random.default_rng([self._seed, step]).choice(window, self._shards).tolist()
        self._fetch([*numbers, *window[-self._shards :]])
        return numbers  # type: ignore[no-any-return]

    def __getitem__(self, number: int) -> Batch:
        return self._kept.get(number) or self._make(number)

    def _fetch(self, numbers: Sequence[int]) -> list[Batch]:
        missing = sorted(set(numbers) - set(self._kept))
        self._kept |= zip(missing, parallel_map(self._make, missing), strict=True)
        return [self._kept[number] for number in numbers]

    def _make(self, number: int) -> Batch:
        recipe, random = self._recipe, np.random.default_rng([self._seed, number, 1])
        side = recipe.side
        if recipe.sides:
            side = recipe.sides(number // self._shards, self._seed)
        augmenter = self._augmenter(number)
        views = [
            augmenter.view(side, side / recipe.side, random)
            for _ in range(min(recipe.shard, recipe.batch))
        ]
        pixels = np.stack([view.planes for view in views])
        maps = recipe.backbone.frozen(pixels) if recipe.backbone.frozen else [pixels]
        return Batch(
            [torch.from_numpy(m).contiguous(memory_format=torch.channels_last) for m in maps],
            [_stack(arrays) for arrays in zip(*map(recipe.head.targets, views), strict=True)],
            [[layer.picture for layer in view.layers] for view in views],
        )


def _stack(arrays: Sequence[NDArray[Any]]) -> Tensor:
    """Padded with zeros to one length, of at least 1."""
    like = arrays[0]
    kind = np.float32 if like.dtype.kind == "f" else like.dtype
    stacked = np.zeros((len(arrays), max(1, *map(len, arrays)), *like.shape[1:]), kind)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(stacked)
