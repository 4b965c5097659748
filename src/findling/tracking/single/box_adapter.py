"""The rectangle by which an awkward box is held."""

import numpy as np

from findling.tracking.single.windows import Pose

_SHORTEST_SIDE, _MAX_ELONGATED = 8.0, 6.0


class Grip:
    """A method follows the visible part of a box, widened if too tiny or thin to describe."""

    def __init__(self, pose: Pose, frame_width: int, frame_height: int) -> None:
        centre, reach = np.array([pose.x, pose.y]), np.array([pose.width, pose.height]) / 2
        corners = np.clip([centre - reach, centre + reach], 0, [frame_width, frame_height])
        x, y, width, height, _ = Pose.of(corners.ravel())
        least = max(_SHORTEST_SIDE, max(width, height) / _MAX_ELONGATED)
        width, height = max(width, least), max(height, least)
        self.first = Pose(x, y, width, height)
        """What the method is given to follow."""
        self._offset = (pose.x - x) / width, (pose.y - y) / height
        self._stretch = pose.width / width, pose.height / height

    def whole(self, held: Pose) -> Pose:
        """The user's rectangle, from the method's."""
        right, down = self._offset
        return held.moved(right * held.width, down * held.height).stretched(*self._stretch)
