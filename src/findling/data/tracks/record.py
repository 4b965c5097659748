"""The record of boxes over time: what trackers return, and what their truth is read into."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import ArrayLike

from findling.arrays import Doubles, Flags, Ints, Names


@dataclass(init=False, eq=False)
class Tracks:
    """One row for each target in each frame, column by column. Index it as you would an array.

    Attributes:
        boxes: (N, 4) `x1, y1, x2, y2`.
        frames: counted from 0.
        ids: counted from 1; -1 for a detection that has none.
        lost: the target is not seen, and its box is a guess.
    """

    boxes: Doubles
    frames: Ints
    ids: Ints
    labels: Names
    scores: Doubles
    lost: Flags

    def __init__(
        self,
        boxes: ArrayLike = (),
        frames: ArrayLike = 0,
        ids: ArrayLike = -1,
        labels: ArrayLike = "object",
        scores: ArrayLike = 1.0,
        lost: ArrayLike = False,
    ) -> None:
        """A single value fills its column."""
        self.boxes = np.array(boxes, np.float64).reshape(-1, 4)
        count = len(self.boxes)
        self.frames = np.full(count, frames, np.int64)
        self.ids = np.full(count, ids, np.int64)
        self.labels = np.full(count, np.asarray(labels, np.str_))
        self.scores = np.full(count, scores, np.float64)
        self.lost = np.full(count, lost, np.bool_)

    def __len__(self) -> int:
        return len(self.boxes)

    def __getitem__(self, rows: slice | Sequence[int] | Ints | Flags) -> "Tracks":
        return Tracks(*(getattr(self, column.name)[rows] for column in fields(self)))

    def rows_by_frame(self) -> dict[int, Ints]:
        """The rows of each frame that has any, in the order of the frames."""
        order = np.argsort(self.frames, kind="stable")
        frames, firsts = np.unique(self.frames[order], return_index=True)
        return dict(zip(frames.tolist(), np.split(order, firsts)[1:], strict=True))

    def frame_grid(self) -> tuple[int, int]:
        """The first frame, and N if only every Nth frame has rows. A few frames show no pattern."""
        frames = np.unique(self.frames)
        stride = np.gcd.reduce(np.diff(frames)) if len(frames) > 5 else 1
        return int(frames[0]) if len(frames) else 0, int(stride)

    @staticmethod
    def join(groups: Sequence["Tracks"]) -> "Tracks":
        if not groups:
            return Tracks()
        names = [column.name for column in fields(Tracks)]
        return Tracks(*(np.concatenate([getattr(one, name) for one in groups]) for name in names))
