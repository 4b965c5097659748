"""Telling a target's own motion from a jump of its track to something else."""

from dataclasses import dataclass, field

import numpy as np

from findling.arrays import Doubles
from findling.core.boxes import centres, sizes


@dataclass(eq=False)
class JumpDetector:
    """Watches one track, from its `box` in `frame`, for moves that its target could not make.

    A move is a jump if the gap between the two boxes, across or down, is more than the target
    covers in that time at its top speed. A speed counts once it was kept for two moves in a row,
    so a jump does not vouch for the next one.

    Attributes:
        horizon: the most frames over which to extrapolate. It grows with the track's age, so that
            a loss that outlasts the track does not put the whole frame within reach.
    """

    frame: int
    box: Doubles
    horizon: float
    _velocity: Doubles | None = None
    _top_speed: Doubles = field(default_factory=lambda: np.zeros(2))

    def update(self, frame: int, box: Doubles) -> bool:
        """Whether the track jumped to `box`, which is where the target is next seen."""
        elapsed, move = frame - self.frame, centres(box) - centres(self.box)
        velocity = move / elapsed
        before = velocity if self._velocity is None else self._velocity
        sustained = np.minimum(abs(velocity), abs(before)) * (velocity * before > 0)
        self._top_speed = np.maximum(self._top_speed, sustained)
        gap = abs(move) - (sizes(box) + sizes(self.box)) / 2
        reach = self._top_speed * min(elapsed, self.horizon)
        self.frame, self.box, self._velocity = frame, box, velocity
        self.horizon += elapsed
        return bool((gap > reach).any())
