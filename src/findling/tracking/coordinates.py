"""Checks that the boxes and lines which a user gives are in pixels of the frame."""

import numpy as np
from numpy.typing import ArrayLike

from findling.arrays import Doubles, Reals
from findling.core.boxes import centres, sizes
from findling.errors import FindlingError

_MIN_SIDE, _MAX_COORDINATE = 0.01, 1e6
_CORNERS = "Give x1, y1, x2, y2 in pixels: the top left corner, then the bottom right one."
_GRID = "`findling show VIDEO -o frame.png` gives a grid to read them from."


def are_fractions(coordinates: Reals) -> bool:
    """Whether these are fractions of a frame, which may overshoot it, rather than pixels."""
    return bool((abs(coordinates) < 2).all() and (coordinates % 1).any())


def as_boxes(given: ArrayLike, name: str = "box") -> Doubles:
    """(N, 4) from the user's box or line, or list of them."""
    try:
        rows = np.asarray(given, np.float64)
        return rows.reshape(rows.size // rows.shape[-1] if rows.size else 0, 4)
    except (IndexError, TypeError, ValueError):
        raise FindlingError(
            f"The {name} {given!r} is not four numbers. Give x1, y1, x2, y2."
        ) from None


def checked_box(box: object, width: int, height: int) -> Doubles:
    """`box` as four numbers, if a tracker can start from it in a frame of this size."""
    try:
        corners = np.asarray(box, np.float64).reshape(4)
    except (TypeError, ValueError) as error:
        raise FindlingError(f"The box {box!r} is not four numbers. {_CORNERS}") from error
    name = f"The box {_as_typed(corners)}"
    if not (abs(corners) <= _MAX_COORDINATE).all():
        raise FindlingError(f"{name} has a number that is no place in a picture. {_CORNERS}")
    if are_fractions(corners):
        raise FindlingError(f"{name} is in fractions of the {width} x {height} frame. {_CORNERS}")
    if sizes(corners).min() < _MIN_SIDE:
        raise FindlingError(f"{name} has no area. {_CORNERS} They are not x, y, width, height.")
    if (corners[2:] <= 0).any() or (corners[:2] >= (width, height)).any():
        raise FindlingError(f"{name} lies outside the {width} x {height} frame. {_CORNERS}")
    return corners


def check_typed_box(box: Doubles, width: int, height: int) -> None:
    """Also refuse a box whose centre is outside the frame, as if read from a larger picture."""
    x, y = centres(checked_box(box, width, height))
    if not (0 <= x <= width and 0 <= y <= height):
        raise FindlingError(
            f"The box {_as_typed(box)} lies mostly outside the {width} x {height} frame. "
            f"Give the corners of the part that is in view. {_GRID}"
        )


def check_line(ends: Doubles, width: int, height: int) -> None:
    """Refuse a counting line, `x1, y1, x2, y2`, that no object's centre could cross."""
    name, frame = f"The line {_as_typed(ends)}", f"the {width} x {height} frame"
    if abs(ends).max() <= 1 or are_fractions(ends):
        in_pixels = _as_typed((ends * (width, height, width, height)).round())
        raise FindlingError(f"{name} is in fractions of {frame}. Give it in pixels: {in_pixels}.")
    if _length_inside(ends, np.array([1, 1, width - 1, height - 1])) < 1:
        raise FindlingError(
            f"{name} lies outside {frame}, or only on its edge, so nothing can cross it. "
            f"Give two points in pixels, on a line through the frame. {_GRID}"
        )


def _length_inside(ends: Doubles, box: Reals) -> float:
    """The length of the part of a line that is inside a box, by Liang-Barsky clipping."""
    start, along = ends[:2], ends[2:] - ends[:2]
    first, last = 0.0, 1.0
    for origin, step, low, high in zip(start, along, box[:2], box[2:], strict=True):
        if step:
            entry, leaving = sorted([(low - origin) / step, (high - origin) / step])
            first, last = max(first, entry), min(last, leaving)
        elif not low <= origin <= high:
            return 0.0
    return max(last - first, 0.0) * float(np.hypot(*along))


def _as_typed(numbers: Reals) -> str:
    return ",".join(f"{number:g}" for number in numbers)
