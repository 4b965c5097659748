"""One boxed target, and what a detector adds to its tracker.

A tracker is often lost only while its target is partly hidden, and then recovers. A new start on a
detection would learn the occluder and the size of the visible part. So the tracker is left running,
and a second one stands in for it until it is back, or has clearly failed.
"""

from copy import copy
from dataclasses import replace

import numpy as np

from findling.arrays import Doubles, Flags, Pixels, Reals
from findling.core import boxes as geometry
from findling.core.detections import Detections
from findling.core.nms import overlaps_any
from findling.media.video.frames import Frame
from findling.tracking.multi.appearance import describe
from findling.tracking.single.state import TrackState
from findling.tracking.single.tracker import Tracker

_SAME_IOU, _SAME_COVERED = 0.3, 0.6
_GOOD_IOU, _GOOD_COVERED = 0.5, 0.7
_MIN_LIKENESS = 0.5  # Of the colours.
_SIGHTING_REACH = 1.5  # In multiples of the side, from one search to the next.
_PROBATION = 2.0  # Seconds.


class BoxedTarget:
    """Its `label` is None until the detector has seen it. Till then no detection can be it."""

    def __init__(self, tracker: Tracker, pixels: Pixels, found: Detections) -> None:
        self.tracker = tracker
        self.label: str | None = None
        self.looks = describe(pixels, np.array([self.box, self.box]))  # At first, and lately.
        self._stand_in: Tracker | None = None
        self._standing_since = 0.0
        self._sighting: Doubles | None = None
        self._vouched_for = self._was_lost = False
        self._margins = np.zeros(4)  # From the detector's box to the user's, as shares of its size.
        self.recognise(found, self.box)
        if len(own := found[geometry.iou(found.boxes, self.box[None])[:, 0] > _GOOD_IOU]):
            self._margins = (self.box - own.boxes[0]) / np.tile(geometry.sizes(own.boxes[0]), 2)

    @property
    def box(self) -> Doubles:
        """Where its own tracker has it."""
        return _box(self.tracker)

    @property
    def state(self) -> TrackState:
        state = self.tracker.state
        if self._stand_in:
            return self._stand_in.state
        return replace(state, lost=False) if self._vouched_for else state

    @property
    def has_stand_in(self) -> bool:
        return self._stand_in is not None

    @property
    def is_settled(self) -> bool:
        """Whether its own tracker holds it, and the detector has agreed since the last loss."""
        return not (self.tracker.state.lost or (self._was_lost and self.label))

    def update(self, pixels: Pixels, others: Doubles) -> None:
        own = self.tracker.update(pixels, others)
        if self._stand_in:
            standing = self._stand_in.update(pixels, others)
            agreed = self._fit_guess(standing.box[None])[0]
            if standing.lost or agreed:
                self._stand_in, self._vouched_for = None, not standing.lost
        self._was_lost |= own.lost
        self._vouched_for &= own.lost

    def recognise(self, found: Detections, box: Doubles) -> bool:
        """Whether one of these is the target, which is known to be in `box`."""
        labels = found.labels[geometry.iou(found.boxes, box[None])[:, 0] > _SAME_IOU].tolist()
        self.label = self.label or next(iter(labels), None)
        return bool(labels)

    def remember(self, pixels: Pixels, box: Doubles) -> None:
        self.looks[1] = describe(pixels, box[None])[0]

    def consider(self, frame: Frame, found: Detections, threshold: float) -> None:
        """Weigh the detections that are nobody else, while it is not settled."""
        found, is_held = found[found.labels == self.label], not self.tracker.state.lost
        boxes = found.boxes + self._margins * np.tile(geometry.sizes(found.boxes), 2)
        believed = found.scores >= threshold
        if is_held and are_on(boxes[believed | (not self._stand_in)], self.box[None]).any():
            self._settle(self.tracker)
            return
        alike = (describe(frame.pixels, np.vstack([self.box, boxes])) @ self.looks.T).max(axis=1)
        # The tracker may have taken up a piece of background. Only a better likeness overrules it.
        possible = alike[1:] >= max(_MIN_LIKENESS, alike[0] * is_held)
        if self._stand_in and are_on(boxes[possible], _box(self._stand_in)[None]).any():
            self._sighting = _box(self._stand_in)
            if frame.time - self._standing_since >= _PROBATION:
                self._settle(self._stand_in)
            return
        if is_held:
            self._stand_in = None
        order = np.argsort(-alike[1:] * found.scores)
        self._seek(frame, boxes[order][(possible & believed)[order]])

    def _fit_guess(self, boxes: Reals) -> Flags:
        """Which are much the same as its own tracker's box, or the part of it that is in sight."""
        return overlaps_any(boxes, self.box[None], _GOOD_IOU, _GOOD_COVERED)

    def _settle(self, tracker: Tracker) -> None:
        self.tracker, self._stand_in, self._sighting, self._was_lost = tracker, None, None, False

    def _seek(self, frame: Frame, boxes: Doubles) -> None:
        """`boxes` could all be the target, and the likest is first. It must show twice in a row."""
        before, self._sighting, self._vouched_for = self._sighting, None, False
        if not len(boxes):
            return
        on_guess = self._fit_guess(boxes)
        self._sighting = box = boxes[on_guess.argmax()]
        reach = _SIGHTING_REACH * geometry.areas(box) ** 0.5
        if before is None or np.linalg.norm(geometry.centres(box - before)) > reach:
            return
        self._vouched_for, self._stand_in = bool(on_guess.any()), None
        if not self._vouched_for:
            self._stand_in, self._standing_since = copy(self.tracker), frame.time
            self._stand_in.correct(frame.pixels, box)


def are_on(boxes: Reals, targets: Reals) -> Flags:
    """Which of `boxes` are one of the `targets`, or a part of one."""
    return overlaps_any(boxes, targets, _SAME_IOU, _SAME_COVERED)


def _box(tracker: Tracker) -> Doubles:
    return tracker.state.box.astype(np.float64)
