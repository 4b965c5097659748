"""Where to look for a target that may be elsewhere. Each call gives one window's worth of work."""

import math

from findling.tracking.single.windows import Pose

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
_NEAR_PLACES = 16
# Distances, as multiples of the target's side. A window sees about this far from its centre.
_REACH = 1.1
_SIZES = (1.0, 0.7, 1.0, 1.4)


def nearby(last_seen: Pose, attempt: int) -> Pose:
    """Places on a sunflower's spiral, which spreads evenly outwards from where it was."""
    radius = _REACH * last_seen.side * math.sqrt(attempt % _NEAR_PLACES + 0.5)
    angle = attempt * _GOLDEN_ANGLE
    return last_seen.moved(radius * math.cos(angle), radius * math.sin(angle))


def anywhere(last_seen: Pose, attempt: int, frame_width: int, frame_height: int) -> Pose:
    """The tiles of the whole frame in turn, and then again for a smaller or a larger target."""
    cols, rows = (math.ceil(x / (2 * _REACH * last_seen.side)) for x in (frame_width, frame_height))
    sweep, tile = divmod(attempt, rows * cols)
    row, col = divmod(tile, cols)
    size = _SIZES[sweep % len(_SIZES)]
    place = last_seen.at((col + 0.5) * frame_width / cols, (row + 0.5) * frame_height / rows)
    return place.stretched(size, size)
