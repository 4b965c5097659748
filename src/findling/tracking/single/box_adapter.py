"""Mapping between the user's box and the rectangle that a method tracks."""

import numpy as np

from findling.tracking.single.windows import RotatedBox

_MIN_SIDE, _MAX_ASPECT = 8.0, 6.0


class BoxAdapter:
    """A method tracks the visible part of a box, widened if too tiny or thin to describe."""

    def __init__(self, pose: RotatedBox, frame_width: int, frame_height: int) -> None:
        centre, reach = np.array([pose.x, pose.y]), np.array([pose.width, pose.height]) / 2
        corners = np.clip([centre - reach, centre + reach], 0, [frame_width, frame_height])
        x, y, width, height, _ = RotatedBox.of(corners.ravel())
        min_side = max(_MIN_SIDE, max(width, height) / _MAX_ASPECT)
        width, height = max(width, min_side), max(height, min_side)
        self.first = RotatedBox(x, y, width, height)
        """What the method is given to follow."""
        self._offset = (pose.x - x) / width, (pose.y - y) / height
        self._stretch = pose.width / width, pose.height / height

    def to_user(self, tracked: RotatedBox) -> RotatedBox:
        """The user's rectangle, from the method's."""
        right, down = self._offset
        return tracked.moved(right * tracked.width, down * tracked.height).scaled(*self._stretch)
