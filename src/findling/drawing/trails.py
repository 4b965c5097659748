"""Tracks over the frames of a video: boxes, ids, trails and counting lines."""

from collections import deque

import numpy as np

from findling.arrays import Pixels, Reals
from findling.core.boxes import centres
from findling.data.tracks.record import Tracks
from findling.drawing.canvas import Canvas, colour_of
from findling.metrics.counting import Counts

_TRAIL_SECONDS, _MIN_TRAIL_FRAMES = 2.0, 12
_LOST_COLOUR, _LINE_COLOUR = (160, 160, 160), (255, 255, 255)


class TrailPainter:
    """Draws the frames of one video in order, remembering where each target has just been."""

    def __init__(self) -> None:
        self._past: deque[tuple[float, dict[int, Reals]]] = deque()

    def draw(self, pixels: Pixels, tracks: Tracks, time: float, counts: Counts) -> Pixels:
        seen = tracks[~tracks.lost]
        self._past.append((time, dict(zip(seen.ids.tolist(), centres(seen.boxes), strict=True))))
        while len(self._past) > _MIN_TRAIL_FRAMES and self._past[0][0] < time - _TRAIL_SECONDS:
            self._past.popleft()

        canvas = Canvas(pixels)
        for line in counts.lines:
            canvas.line(line.ends, _LINE_COLOUR)
        for box in tracks.boxes[tracks.lost]:
            canvas.box(box, _LOST_COLOUR, thin=True)
        for identity, box in zip(seen.ids.tolist(), seen.boxes, strict=True):
            trail = [points[identity] for _, points in self._past if identity in points]
            canvas.line(np.array(trail), colour_of(identity))
            canvas.box(box, colour_of(identity))
        rows = zip(tracks.ids.tolist(), tracks.labels, tracks.boxes, tracks.lost, strict=True)
        for identity, label, box, lost in rows:
            if lost:
                canvas.caption(box, f"{identity} lost", _LOST_COLOUR)
            else:
                name = str(identity) if label == "object" else f"{label} {identity}"
                canvas.caption(box, name, colour_of(identity))
        for line in counts.lines:
            totals = ", ".join(
                f"{direction} {counter.total()}" for direction, counter in line.crossings.items()
            )
            canvas.caption(line.ends[line.ends[:, 1].argmin()], totals, _LINE_COLOUR)
        return np.asarray(canvas.image)
