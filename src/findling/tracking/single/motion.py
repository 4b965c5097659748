"""How the target has lately been moving, turning and growing."""

import math

import numpy as np

from findling.tracking.single.windows import Pose

# Each of right, down, angle and log size is a running average of its changes from frame to frame.
_RATE = 0.5
# Less than all of it is expected to go on. Angle and size feed on their own estimates, so least.
_CARRIED_ON = np.array([0.7, 0.7, 0.55, 0.4])


class Motion:
    def __init__(self) -> None:
        self.speeds = np.zeros(4)

    def expect(self, pose: Pose) -> Pose:
        """The likely pose in the next frame."""
        right, down, turn, growth = (self.speeds * _CARRIED_ON).tolist()
        size = math.exp(growth)
        return pose.at(pose.x + right, pose.y + down).turned(turn).stretched(size, size)

    def observe(self, before: Pose, after: Pose) -> None:
        growth = math.log(after.side / before.side)
        changes = after.x - before.x, after.y - before.y, after.angle - before.angle, growth
        self.speeds += _RATE * (changes - self.speeds)

    def forget(self) -> None:
        self.speeds[:] = 0
