"""Whether the objects of a class all face one way, so that mirror images must not be learned."""

import numpy as np

from findling.arrays import Reals

_MIN_OBJECTS = 6  # So many face the same way by chance once in 32 times.


def agreements(asymmetries: Reals) -> Reals:
    """Each row's mean dot product with the others. A row is features less their mirror image."""
    products: Reals = asymmetries @ asymmetries.sum(axis=0) - np.square(asymmetries).sum(axis=1)
    return products / max(len(products) - 1, 1)


def face_one_way(agreement: Reals, min_fraction: float) -> bool:
    """Whether there are enough objects to tell, and that fraction agrees with the others."""
    return len(agreement) >= _MIN_OBJECTS and bool(np.mean(agreement > 0) >= min_fraction)
