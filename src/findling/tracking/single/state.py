"""What a tracker reports for a frame."""

from dataclasses import dataclass
from typing import NamedTuple

from findling.arrays import Floats
from findling.tracking.single.windows import Pose


@dataclass(frozen=True)
class TrackState:
    box: Floats
    """`x1, y1, x2, y2`. It may reach outside the picture. While lost, it is the best guess."""
    score: float
    """0 to 1: how well what is in the box matches the target."""
    lost: bool


class Sighting(NamedTuple):
    """A method's own result, before it is turned into the user's box."""

    pose: Pose
    score: float
    lost: bool
