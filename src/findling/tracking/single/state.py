"""What a tracker reports for a frame."""

from dataclasses import dataclass

from findling.core.arrays import Floats


@dataclass(frozen=True)
class TrackState:
    box: Floats
    """`x1, y1, x2, y2`. It may reach outside the picture. While lost, it is the best guess."""
    score: float
    """0 to 1: how well what is in the box matches the target."""
    lost: bool
