"""What a tracker reports for a frame."""

from dataclasses import dataclass
from typing import NamedTuple

from findling.arrays import Floats
from findling.tracking.single.windows import RotatedBox


@dataclass(frozen=True)
class TrackState:
    """A `Tracker`'s result for one frame.

    Attributes:
        box: `x1, y1, x2, y2` as `float32`. It may reach outside the picture. While the target is
            lost, it is a guess.
        score: From 0 to 1: how well what is in the box matches the target.
        lost: Whether the score is under the setting `lost_below`.

    Examples:
        >>> findling.Tracker("frames/0.jpg", [120, 80, 190, 160]).state
        TrackState(box=array([120.,  80., 190., 160.], dtype=float32), score=1.0, lost=False)
    """

    box: Floats
    score: float
    lost: bool


class PoseEstimate(NamedTuple):
    """A method's own result, before it is turned into the user's box."""

    pose: RotatedBox
    score: float
    lost: bool
