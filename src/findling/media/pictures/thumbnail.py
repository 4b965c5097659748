"""The tiny grey copies by which pictures are compared."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from findling.arrays import Floats

SIDE = 16


def thumbnail(values: NDArray[Any], resampling: Image.Resampling) -> Floats:
    """A (SIDE, SIDE) grey copy of (height, width, channels) values of any bit depth."""
    if values.dtype == np.uint8 and values.shape[2] == 3:
        grey = Image.fromarray(values).convert("F")
    else:
        grey = Image.fromarray(np.nan_to_num(values[..., :3].mean(axis=2, dtype=np.float32)))
    return np.asarray(grey.resize((SIDE, SIDE), resampling))
