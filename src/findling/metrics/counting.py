"""Counting tracked objects: how many there were, and how often they crossed a line."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from findling.arrays import Doubles
from findling.core.boxes import centres, sizes
from findling.data.tracks.record import Tracks
from findling.errors import FindlingError

_CLEARANCE = 0.15
"""How far past a line a centre must get, in box sizes, so that one that wavers counts once."""


class Line:
    """Counts the centres of boxes that pass between two points, `x1, y1` and `x2, y2`.

    Attributes:
        crossings: by label, for each of `right` and `left`, or of `down` and `up`.
        jumps: how often a track jumped over the line, which is no crossing.
    """

    def __init__(self, ends: ArrayLike) -> None:
        self.ends = np.array(ends, np.float64).reshape(2, 2)
        along = self.ends[1] - self.ends[0]
        self._length = float(np.hypot(*along))
        if not self._length > 0:
            raise FindlingError(f"The line {self} has no length. Give two different points.")
        across = np.array([along[1], -along[0]])
        axis = int(np.abs(across).argmax())
        self._axes = np.stack([along, across * np.sign(across[axis])]) / self._length
        self._directions = (("left", "right"), ("up", "down"))[axis]
        self.crossings: dict[str, Counter[str]] = {
            direction: Counter() for direction in self._directions
        }
        self.jumps = 0
        # By id: the last place, the side it was last clearly on, whether it left that side
        # through the line rather than around an end, and whether it did so in a jump.
        self._states: dict[int, tuple[Doubles, bool, bool, bool]] = {}

    def __str__(self) -> str:
        return ",".join(f"{value:g}" for value in self.ends.flat)

    def add(self, seen: Tracks, jumped: Sequence[bool]) -> None:
        """Take in the next frame's targets, and whether each got there by a jump."""
        places = (centres(seen.boxes) - self.ends[0]) @ self._axes.T
        clearances = _CLEARANCE * sizes(seen.boxes) @ np.abs(self._axes[1])
        rows = zip(seen.ids.tolist(), seen.labels.tolist(), places, clearances, jumped, strict=True)
        for identity, label, place, clearance, is_jump in rows:
            beyond = bool(place[1] > 0)
            last, side, through, by_jump = self._states.get(identity, (place, beyond, False, False))
            if beyond != (last[1] > 0):
                meeting = last[0] + (place[0] - last[0]) * last[1] / (last[1] - place[1])
                through, by_jump = 0 <= meeting <= self._length, is_jump
            if beyond != side and abs(place[1]) > clearance:
                side = beyond
                if through and by_jump:
                    self.jumps += 1
                elif through:
                    self.crossings[self._directions[side]][label] += 1
            self._states[identity] = place, side, through, by_jump


class Counts:
    """Counts objects and line crossings. Call `add` with each frame's tracks.

    Lost rows are guesses, and cross no line.

    Args:
        losses_expire: whether the tracker itself gives up an id that is lost for long, as that of
            many targets does. If not, a target's speed is trusted only as long as it was tracked.

    Attributes:
        lost: by id, the number of frames in which it was lost.
        jumps: by id, the frames in which its track jumped.
    """

    def __init__(self, lines: Iterable[ArrayLike] = (), losses_expire: bool = False) -> None:
        self.lines = [Line(ends) for ends in lines]
        self.lost: Counter[int] = Counter()
        self.jumps: dict[int, list[int]] = defaultdict(list)
        self._first_horizon = math.inf if losses_expire else 1
        self._labels: dict[int, str] = {}
        self._detectors: dict[int, JumpDetector] = {}

    @property
    def objects(self) -> Counter[str]:
        """The distinct ids of each label."""
        return Counter(self._labels.values())

    def add(self, tracks: Tracks) -> None:
        seen = tracks[~tracks.lost]
        self._labels.update(zip(seen.ids.tolist(), seen.labels.tolist(), strict=True))
        self.lost.update(tracks.ids[tracks.lost].tolist())
        jumped = list(map(self._has_jumped, seen.ids.tolist(), seen.frames.tolist(), seen.boxes))
        for line in self.lines:
            line.add(seen, jumped)

    def _has_jumped(self, identity: int, frame: int, box: Doubles) -> bool:
        if identity not in self._detectors:
            self._detectors[identity] = JumpDetector(frame, box, self._first_horizon)
        elif self._detectors[identity].update(frame, box):
            self.jumps[identity].append(frame)
            return True
        return False


@dataclass(eq=False)
class JumpDetector:
    """Watches one track, from its `box` in `frame`, for moves that its target could not make.

    A move is a jump if the gap between the two boxes, across or down, is more than the target
    covers in that time at its top speed. A speed counts once it was kept for two moves in a row,
    so one jump does not excuse the next.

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
