"""Names for the array types that recur in signatures."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]
Reals: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bytes: TypeAlias = NDArray[np.uint8]
Flags: TypeAlias = NDArray[np.bool_]
Names: TypeAlias = NDArray[np.str_]

Number = TypeVar("Number", bound=np.number[Any])
Index: TypeAlias = int | np.intp
"""A kernel passes `np.intp(0)` for 0, or Numba would compile its callee again for the literal."""

Pixels: TypeAlias = NDArray[np.uint8]
"""An upright picture: (height, width, 3), RGB, contiguous."""
