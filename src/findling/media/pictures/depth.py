"""Converting values of any bit depth and channel count to 8-bit RGB."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from findling.arrays import Bytes, Pixels
from findling.media.pictures.raster import Raster, bands

# A sensor's few hot or dead pixels must not set the scale of the whole picture.
_OUTLIERS = 1e-4  # A fraction of the pixels.
_MIN_SPAN = 0.25
_MAX_SAMPLES = 2**24
_QUICK_SAMPLES = 2**17


class ValueRange(NamedTuple):
    """The values that become black and white."""

    black: float
    white: float

    @staticmethod
    def spanning(low: float, high: float, floats: bool) -> "ValueRange":
        """The range of the bit depth that the values fit: 0 to 1 for floats, or 8, 9, 10... bits.

        Values that are negative or span little of that depth, as thermal and fluorescence pictures
        do, are stretched from darkest to brightest instead.
        """
        full = _full_scale(high, floats)
        if low == high or (low >= 0 and high - low >= _MIN_SPAN * full):
            return ValueRange(0.0, full)
        return ValueRange(low, high)

    @staticmethod
    def of(values: NDArray[Any]) -> "ValueRange":
        """The range for values that are scaled without regard to other pictures."""
        if is_8bit(values):
            return ValueRange(0.0, 255.0 if values.dtype == np.uint8 else 1.0)
        low, high, _ = Levels.of(values, _MAX_SAMPLES)
        return ValueRange.spanning(low, high, values.dtype.kind == "f")

    def apply(self, values: NDArray[Any]) -> Bytes:
        """The values as bytes. NaN and masked values become black."""
        scaled = _as_floats(values)
        with np.errstate(all="ignore"):
            scaled -= self.black
            scaled *= 255 / (self.white - self.black)
        return np.asarray(np.nan_to_num(scaled, copy=False).clip(0, 255).round(), np.uint8)


class Levels(NamedTuple):
    """A picture's darkest and brightest values, and the magnitude of its background."""

    low: float
    high: float
    background: float

    @staticmethod
    def of(values: NDArray[Any], samples: int = _QUICK_SAMPLES) -> "Levels":
        """The levels of an even sample of up to `samples` values."""
        step = math.ceil(math.sqrt(values.size / samples))
        sample = _as_floats(values[::step, ::step])
        sample = sample[np.isfinite(sample)]
        if not sample.any():
            return Levels(0.0, 0.0, 0.0)
        low, high = np.quantile(sample, [_OUTLIERS, 1 - _OUTLIERS], method="nearest")
        if low == high:
            low, high = sample.min(), sample.max()
        # Zeros are padding, or background that was subtracted. They are the same at any depth.
        sizes = np.abs(sample[sample != 0])
        background = np.quantile(sizes[:: 1 + len(sizes) // _QUICK_SAMPLES], 0.1, method="nearest")
        return Levels(float(low), float(high), float(background))


def is_8bit(values: NDArray[Any]) -> bool:
    return values.dtype in (np.uint8, np.bool_)


def channel_groups(raster: Raster) -> list[NDArray[Any]]:
    """The groups of channels that share a scale: all the colours, or each measurement."""
    values, count = raster.values, raster.values.shape[2] - raster.alpha
    if raster.alpha and not is_8bit(values) and _full_opacity(values[..., -1]):
        # What lies under full transparency must not set the scale.
        values = np.ma.masked_where(np.broadcast_to(values[..., -1:] == 0, values.shape), values)
    if raster.separate:
        return [values[..., channel, None] for channel in range(count)]
    return [values[..., : min(count, 3)]]


def to_rgb(raster: Raster, scales: Sequence[ValueRange] = ()) -> Pixels:
    """8-bit RGB, by a range for each of the `channel_groups`, or else by their own values.

    One channel becomes grey, and several become red, green and blue in turn. What is transparent
    becomes white.
    """
    values, groups = raster.values, channel_groups(raster)
    height, width, channels = values.shape
    if channels == 3 and values.dtype == np.uint8 and not raster.alpha:
        return np.ascontiguousarray(values)
    scales = scales or [ValueRange.of(group) for group in groups]
    opaque = _full_opacity(values[..., -1]) if raster.alpha else None
    pixels = np.zeros((height, width, 3), np.uint8)
    for rows in bands(width, height):
        for number, (group, scale) in enumerate(zip(groups, scales, strict=True)):
            scaled = group[rows] if values.dtype == np.uint8 else scale.apply(group[rows])
            colour = pixels[rows] if len(groups) == 1 else pixels[rows, :, number % 3, None]
            np.maximum(colour, scaled, out=colour)
        if opaque:
            opacity = np.nan_to_num(values[rows, :, -1:] / np.float32(opaque)).clip(0, 1)
            pixels[rows] = np.rint(255 - (255 - pixels[rows]) * opacity)
    return pixels


def _as_floats(values: NDArray[Any]) -> NDArray[Any]:
    """A copy, with NaN for masked values."""
    return np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan)


def _full_opacity(alpha: NDArray[Any]) -> float | None:
    """The value of full opacity; None for a constant alpha, which is often padding left at zero."""
    peak = float(alpha.max())
    return _full_scale(peak, alpha.dtype.kind in "fb") if alpha.min() < peak < math.inf else None


def _full_scale(brightest: float, floats: bool) -> float:
    if floats and brightest <= 1:
        return 1.0
    return float(2 ** min(max(8, int(brightest).bit_length()), 1023) - 1)
