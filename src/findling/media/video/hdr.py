"""Tone mapping from HLG and PQ video to SDR, by ITU-R BT.2100 and BT.2408."""

from collections.abc import Callable
from functools import cache

import numpy as np
from PIL import Image, ImageFilter

from findling.arrays import Doubles, Pixels

# As ITU-T H.273 numbers them.
_PQ, _HLG = 16, 18
_BT709_PRIMARIES = 1

_REFERENCE_WHITE_NITS = 203
_KNEE = 0.9  # Light above this fraction of white is compressed, rather than clipped.
_SDR_GAMMA = 2.4
_LUT_SIZE = 65
_BT2020_LUMINANCE = np.array([0.2627, 0.6780, 0.0593])
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]]
)


@cache
def tone_mapper(transfer: int, primaries: int) -> Callable[[Pixels], Pixels] | None:
    """The function that makes SDR pixels of such a video's, or None if it is not HDR."""
    if transfer not in (_PQ, _HLG):
        return None
    blue, green, red = np.indices((_LUT_SIZE,) * 3) / (_LUT_SIZE - 1)
    signal = np.stack([red, green, blue], axis=-1)
    light = (_pq_nits(signal) if transfer == _PQ else _hlg_nits(signal)) / _REFERENCE_WHITE_NITS
    if primaries != _BT709_PRIMARIES:
        light = light @ _BT2020_TO_BT709.T
    excess = np.maximum(light - _KNEE, 0)
    light = light.clip(0, _KNEE) + excess / (1 + excess / (1 - _KNEE))
    lut = ImageFilter.Color3DLUT(_LUT_SIZE, (light ** (1 / _SDR_GAMMA)).astype(np.float32))
    return lambda pixels: np.array(Image.fromarray(pixels).filter(lut))


def _pq_nits(signal: Doubles) -> Doubles:
    m1, m2, c1, c2, c3 = 2610 / 16384, 2523 / 32, 107 / 128, 2413 / 128, 2392 / 128
    root = signal ** (1 / m2)
    return np.asarray(10_000 * (np.maximum(root - c1, 0) / (c2 - c3 * root)) ** (1 / m1))


def _hlg_nits(signal: Doubles) -> Doubles:
    """On the reference display, whose peak is 1,000 nits and whose system gamma is 1.2."""
    a, b, c = 0.17883277, 0.28466892, 0.55991073
    scene = np.where(signal <= 0.5, signal**2 / 3, (np.exp((signal - c) / a) + b) / 12)
    return np.asarray(1000 * (scene @ _BT2020_LUMINANCE)[..., None] ** 0.2 * scene)
