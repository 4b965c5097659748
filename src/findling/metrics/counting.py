"""Counting tracked objects: how many there were, and how often they crossed a line."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from findling.core.arrays import Doubles
from findling.core.boxes import centres, sizes
from findling.core.errors import FindlingError
from findling.data.tracks import Tracks

_CLEARANCE = 0.15
"""How far past a line a centre must get, in box sizes, so that one that wavers counts once."""


class Line:
    """Counts the centres of boxes that pass between two points, `x1, y1` and `x2, y2`.

    Attributes:
        crossings: by label, for each of `right` and `left`, or of `down` and `up`.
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
        self._ways = (("left", "right"), ("up", "down"))[axis]
        self.crossings: dict[str, Counter[str]] = {way: Counter() for way in self._ways}
        # By id: the last place, the side it was last clearly on, and whether it left that side
        # through the line rather than around an end.
        self._states: dict[int, tuple[Doubles, bool, bool]] = {}

    def __str__(self) -> str:
        return ",".join(f"{value:g}" for value in self.ends.flat)

    def add(self, seen: Tracks) -> None:
        """Take in the next frame's targets."""
        places = (centres(seen.boxes) - self.ends[0]) @ self._axes.T
        clearances = _CLEARANCE * sizes(seen.boxes) @ np.abs(self._axes[1])
        rows = zip(seen.ids.tolist(), seen.labels.tolist(), places, clearances, strict=True)
        for identity, label, place, clearance in rows:
            beyond = bool(place[1] > 0)
            last, side, through = self._states.get(identity, (place, beyond, False))
            if beyond != (last[1] > 0):
                meeting = last[0] + (place[0] - last[0]) * last[1] / (last[1] - place[1])
                through = 0 <= meeting <= self._length
            if beyond != side and abs(place[1]) > clearance:
                side = beyond
                if through:
                    self.crossings[self._ways[side]][label] += 1
            self._states[identity] = place, side, through


class Counts:
    """Call `add` with each frame's tracks. Lost rows are guesses, and count for nothing."""

    def __init__(self, lines: Iterable[ArrayLike] = ()) -> None:
        self.lines = [Line(ends) for ends in lines]
        self.frames = 0
        self._labels: dict[int, str] = {}

    @property
    def objects(self) -> Counter[str]:
        """The distinct ids of each label."""
        return Counter(self._labels.values())

    def add(self, tracks: Tracks) -> None:
        seen = tracks[~tracks.lost]
        self.frames += 1
        self._labels.update(zip(seen.ids.tolist(), seen.labels.tolist(), strict=True))
        for line in self.lines:
            line.add(seen)
