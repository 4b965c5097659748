"""Reading a weights file, which is a short header and then bare float32 numbers."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from findling.arrays import Floats
from findling.data.parsing.text import read_bytes
from findling.errors import FindlingError

LayerKind = Literal["convolutional", "connected", "local"]

_EPSILON = 1e-5  # That of Darknet's GPU code, which trained the published weights.
_VERSION = struct.Struct("<3i")


@dataclass(frozen=True)
class WeightBlock:
    """The layout of one layer's numbers in the file."""

    layer: int
    kind: LayerKind
    shape: tuple[int, ...]
    biases: int
    normalised: bool = False

    @property
    def names(self) -> tuple[str, str]:
        return f"layer{self.layer}.weights", f"layer{self.layer}.bias"

    @property
    def is_input(self) -> bool:
        """Whether these are graph inputs: weights that are used once gain nothing from packing."""
        return self.kind != "convolutional"

    @property
    def floats(self) -> int:
        return math.prod(self.shape) + self.biases * (4 if self.normalised else 1)


class Version(NamedTuple):
    major: int
    minor: int
    revision: int

    @property
    def header_bytes(self) -> int:
        """The header's size. The count of pictures seen grew to 64 bits in version 0.2."""
        wide = self.major * 10 + self.minor >= 2 and max(self.major, self.minor) < 1000
        return _VERSION.size + (8 if wide else 4)

    @property
    def transposed(self) -> bool:
        return max(self.major, self.minor) > 1000


def read_version(path: Path) -> Version:
    return Version(*_VERSION.unpack(read_bytes(path, _VERSION.size).ljust(_VERSION.size, b"\0")))


def read_weights(path: Path, blocks: Sequence[WeightBlock], cfg: Path) -> dict[str, Floats]:
    """The weights and biases by name, with batch normalisation folded into them."""
    version = read_version(path)
    floats = sum(block.floats for block in blocks)
    size, expected = path.stat().st_size, version.header_bytes + 4 * floats
    if size != expected:
        raise FindlingError(
            f"{path} has {size:,} bytes, but {cfg} needs {expected:,} ({floats:,} numbers after a "
            f"header of {version.header_bytes}). Use the cfg that the weights were trained with, "
            "or copy them again."
        )
    numbers = np.fromfile(path, "<f4", offset=version.header_bytes)
    chunks = np.split(numbers, np.cumsum([block.floats for block in blocks])[:-1])
    arrays: dict[str, Floats] = {}
    for block, chunk in zip(blocks, chunks, strict=False):
        with np.errstate(all="ignore"):
            pair = _unpack(block, chunk, version.transposed)
        if not np.isfinite([(array.min(), array.max()) for array in pair]).all():
            raise FindlingError(
                f"{path} has numbers that are not finite in layer {block.layer}. If the training "
                "diverged, use weights from before that. Otherwise copy the file again."
            )
        arrays |= zip(block.names, pair, strict=True)
    return arrays


def _unpack(block: WeightBlock, chunk: Floats, transposed: bool) -> tuple[Floats, Floats]:
    """A layer's weights and bias. It works in place, since one layer can be half a gigabyte."""
    bias, rest = np.split(chunk, [block.biases])
    count = math.prod(block.shape)
    if block.kind == "connected":
        weights, statistics = np.split(rest, [count])
        if transposed:
            weights[:] = weights.reshape(block.shape[::-1]).T.ravel()
    else:
        statistics, weights = np.split(rest, [len(rest) - count])
    if block.normalised:
        fold_normalisation(weights, bias, statistics)
    return weights.reshape(block.shape), bias


def fold_normalisation(weights: Floats, bias: Floats, statistics: Floats) -> None:
    """Fold batch normalisation in place. `statistics` are scales, means, then variances."""
    scale, mean, variance = statistics.reshape(3, -1)
    gain = scale / np.sqrt(variance + _EPSILON)
    bias -= mean * gain
    weights.reshape(len(bias), -1)[:] *= gain[:, None]
