"""A detector that finds lost targets again. It rests while every tracker is sure."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from findling.arrays import Doubles
from findling.core.detections import Detections
from findling.media.video.frames import Frame
from findling.runtime.parallel.threads import parallel_map
from findling.tracking.single.distractors import Bystanders
from findling.tracking.single.target import BoxedTarget, are_on
from findling.tracking.single.tracker import Tracker

_SURE = 0.75


class Redetector:
    """`find` may give faint detections too. Only those from `threshold` up can be a target."""

    def __init__(
        self,
        trackers: Sequence[Tracker],
        first: Frame,
        find: Callable[[Frame], Detections],
        threshold: float,
        every: int,
    ) -> None:
        self._find, self._threshold, self._every = find, threshold, every
        found = find(first)
        self.targets = [BoxedTarget(tracker, first.pixels, found) for tracker in trackers]
        self._calm = first, self._boxes(self.targets)
        self._bystanders: Bystanders | None = None
        self._wait = 0

    def update(self, frame: Frame) -> None:
        others = self._bystanders.certain if self._bystanders else np.empty((0, 4))
        list(
            parallel_map(
                partial(BoxedTarget.update, pixels=frame.pixels, others=others), self.targets
            )
        )
        if all(one.is_settled and one.state.score >= _SURE for one in self.targets):
            self._calm = frame, self._boxes(self.targets)
            self._bystanders, self._wait = None, 0
            return
        self._bystanders = self._bystanders or self._recall()
        self._wait -= 1
        if self._wait <= 0:
            self._wait = self._every
            self._search(frame, self._bystanders)

    def _recall(self) -> Bystanders:
        """How things stood in the last frame without doubt."""
        frame, boxes = self._calm
        found = self._find(frame)
        for target, box in zip(self.targets, boxes, strict=True):
            target.recognise(found, box)
            target.remember(frame.pixels, box)
        return Bystanders(frame, found.boxes[~are_on(found.boxes, boxes)].astype(np.float64))

    def _search(self, frame: Frame, bystanders: Bystanders) -> None:
        found = self._find(frame)
        settled = [target for target in self.targets if target.is_settled]
        in_view = [target.recognise(found, target.box) for target in settled]
        found = found[~are_on(found.boxes, self._boxes(settled))]
        free = ~are_on(found.boxes, self._boxes([t for t in self.targets if t.has_stand_in]))
        looks = np.concatenate([target.looks for target in self.targets])
        taken = bystanders.claim(frame, found.boxes[free].astype(np.float64), looks)
        found = found[~np.isin(np.arange(len(found)), np.flatnonzero(free)[taken])]
        # A tracker in doubt may have slipped, and then a newcomer may be its target.
        if sum(in_view) == len(self.targets):
            bystanders.add(frame, found.boxes.astype(np.float64))
        for target in self.targets:
            if target not in settled:
                held = [one for one in self.targets if one is not target and not one.state.lost]
                own = found[~are_on(found.boxes, self._boxes(held))]
                target.consider(frame, own, self._threshold)

    @staticmethod
    def _boxes(targets: Sequence[BoxedTarget]) -> Doubles:
        return np.array([target.state.box for target in targets], np.float64).reshape(-1, 4)
