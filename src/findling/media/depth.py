"""From arrays of any depth and channel count to 8-bit RGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from findling.core.arrays import Bytes, Pixels

# A sensor's few hot or dead pixels must not set the scale of the whole picture.
_OUTLIER_SHARE = 1e-4
_LEAST_SPAN = 0.25


def to_rgb(values: NDArray[Any]) -> Pixels:
    """(height, width, channels) grey, RGB or RGBA values. What is transparent becomes white."""
    colour = to_bytes(values[..., :3])
    if values.shape[2] == 1:
        return colour.repeat(3, axis=2)
    # An alpha that is the same everywhere shapes nothing, and is often padding left at zero.
    if values.shape[2] == 4 and (alpha := values[..., 3:]).min() < alpha.max():
        opacity = (alpha / np.float32(_white(float(alpha.max()), alpha.dtype))).clip(0, 1)
        colour = np.rint(255 - (255 - colour) * opacity).astype(np.uint8)
    return np.ascontiguousarray(colour)


def to_bytes(values: NDArray[Any]) -> Bytes:
    """Scale from the depth that the values fit: 0 to 1 for floats, or 8, 9, 10... bits.

    Values that are negative or span little of that depth, as thermal and fluorescence pictures
    do, are stretched from darkest to brightest instead. NaN becomes black.
    """
    if values.dtype == np.uint8:
        return values
    if values.dtype == np.bool_:
        return values.astype(np.uint8) * np.uint8(255)
    scaled = values.astype(np.result_type(values.dtype, np.float32))
    finite = scaled[np.isfinite(scaled)]
    if not finite.size:
        return np.zeros(values.shape, np.uint8)
    low, high = np.quantile(finite, [_OUTLIER_SHARE, 1 - _OUTLIER_SHARE], method="nearest")
    if low == high:
        low, high = finite.min(), finite.max()
    white = _white(float(high), values.dtype)
    if low == high or (low >= 0 and high - low >= _LEAST_SPAN * white):
        low, high = 0, white
    scaled -= low
    scaled *= 255 / (high - low)
    return np.asarray(np.nan_to_num(scaled, copy=False).clip(0, 255).round(), np.uint8)


def _white(brightest: float, dtype: np.dtype[Any]) -> float:
    if dtype.kind in "fb" and brightest <= 1:
        return 1.0
    return float(2 ** max(8, int(brightest).bit_length()) - 1)
