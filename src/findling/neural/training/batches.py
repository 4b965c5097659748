"""Batches of crops, which pass through a frozen backbone once and are then used several times.

A batch depends on the seed and its number alone, so a resumed run sees what an unbroken one saw.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from findling.neural.augment.sample import Crop
from findling.neural.models.head import Head
from findling.neural.training.recipe import Recipe
from findling.runtime.parallel.threads import parallel_map

_CACHE_BYTES = 400e6
_FIRST_BATCHES = 4


class CropSource(Protocol):
    def draw(self, side: int, magnification: float, random: np.random.Generator) -> Crop: ...


class Batch(NamedTuple):
    """The frozen backbone's maps or else the pixels, the targets, and each crop's pictures."""

    inputs: list[Tensor]
    targets: list[Tensor]
    pictures: list[list[int]]


class BatchLoader:
    """Makes batches in the background. `augmenter` gives the source of crops for a batch number."""

    def __init__(self, recipe: Recipe, seed: int, augmenter: Callable[[int], CropSource]) -> None:
        self._recipe, self._seed, self._augmenter = recipe, seed, augmenter
        self._reuse = recipe.feature_reuse if recipe.backbone.frozen else 1
        self._prefetched: Generator[Batch, None, None] | None = None
        self._lead = _FIRST_BATCHES if recipe.backbone.frozen else 1
        self.first = list(parallel_map(self.make, range(self._lead)))
        self._cache, self._next = dict(enumerate(self.first)), self._lead
        size = sum(each.nbytes for each in self.first[0].inputs)
        self._window = max(int(_CACHE_BYTES / size), self._lead) if self._reuse > 1 else 1

    def made_by(self, step: int) -> int:
        """How many batches the steps before this one can have used."""
        return self._lead - 1 + -(-step * self._recipe.micro_batches // self._reuse)

    def of_step(self, step: int) -> Iterator[Batch]:
        parts = self._recipe.micro_batches
        for index in range(step * parts, (step + 1) * parts):
            newest = self._lead - 1 + index // self._reuse
            window = range(max(newest + 1 - self._window, 0), newest + 1)
            self._cache = {n: batch for n, batch in self._cache.items() if n in window}
            if self._next <= newest:  # A resumed run makes the earlier ones as it needs them.
                self._prefetched = self._prefetched or parallel_map(self.make, count(newest))
                self._cache[newest], self._next = next(self._prefetched), newest + 1
            number = newest
            if index % self._reuse:
                number = int(np.random.default_rng([self._seed, index]).choice(window))
            if number not in self._cache:
                self._cache[number] = self.make(number)
            yield self._cache[number]

    def close(self) -> None:
        """Drop the batches that are under way. They are made again if they are needed."""
        if self._prefetched:
            self._prefetched.close()
            self._prefetched = None

    def make(self, number: int) -> Batch:
        """The batch of this number, made afresh."""
        recipe, random = self._recipe, np.random.default_rng([self._seed, number, 1])
        side = recipe.side
        if recipe.side_schedule:
            side = recipe.side_schedule(number // recipe.micro_batches, self._seed)
        augmenter = self._augmenter(number)
        crops = [
            augmenter.draw(side, side / recipe.side, random)
            for _ in range(number % recipe.micro_batches, recipe.batch, recipe.micro_batches)
        ]
        pixels = np.stack([crop.planes for crop in crops])
        maps = recipe.backbone.frozen(pixels) if recipe.backbone.frozen else [pixels]
        inputs = [torch.from_numpy(each) for each in maps]
        if recipe.dino:
            inputs.append(torch.stack([recipe.dino.of_crop(crop, random) for crop in crops]))
        return Batch(
            [each.contiguous(memory_format=torch.channels_last) for each in inputs],
            stack_targets(recipe.head, crops),
            [[source.image_id for source in crop.sources] for crop in crops],
        )


def stack_targets(head: Head, crops: Sequence[Crop]) -> list[Tensor]:
    """The head's targets for a batch of crops, as tensors."""
    return [_padded(arrays) for arrays in zip(*map(head.targets, crops), strict=True)]


def _padded(arrays: Sequence[NDArray[Any]]) -> Tensor:
    """The arrays stacked, padded with zeros to one length of at least 1."""
    like = arrays[0]
    dtype = np.float32 if like.dtype.kind == "f" else like.dtype
    stacked = np.zeros((len(arrays), max(1, *map(len, arrays)), *like.shape[1:]), dtype)
    for row, array in zip(stacked, arrays, strict=True):
        row[: len(array)] = array
    return torch.from_numpy(stacked)
