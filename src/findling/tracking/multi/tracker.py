"""The public tracker of many targets."""

import math
from itertools import compress

import numpy as np

from findling.arrays import Doubles, Flags, Pixels, Reals
from findling.core.boxes import fractions_inside, sizes
from findling.core.detections import Detections, check_threshold
from findling.data.tracks.record import Tracks
from findling.errors import FindlingError
from findling.media.pictures.loading import Picture, as_pixels
from findling.media.video.frames import check_frame_rate
from findling.tracking.coordinates import are_fractions
from findling.tracking.multi.association import Association
from findling.tracking.multi.camera_motion import Panning
from findling.tracking.multi.clock import SLOWEST_FPS, Clock
from findling.tracking.multi.confidence import by_threshold
from findling.tracking.multi.motion import to_boxes
from findling.tracking.multi.propagation import Carriers
from findling.tracking.multi.settings import MultiSettings
from findling.tracking.multi.target import Candidates, Sighting, Target
from findling.tracking.single.tracker import check_method

MAX_DETECTIONS = 5000
"""In one frame. Matching compares every target with every detection."""

_BIRTH_CONFIDENCE = 0.3
_MISS_EVIDENCE, _FATAL_EVIDENCE = -0.5, -2.0
_MATCH_SECONDS = 1.5
"""A target hidden for longer can only be recognised in a newcomer, not in one stray detection."""
_EXIT_SECONDS = 0.5
_YOUTH_SECONDS = 1.5
"""For so long after it gets an id, a target may still turn out to be a lost one."""
_CARRIED_DOUBT = 2.0


class MultiTracker:
    """Gives the objects that any detector finds an id that lasts from frame to frame.

    Args:
        fps: times the frames for which `update` is given no time.
        threshold: the score that suits the detector. Without it, scores count as probabilities.
        method: the correlation tracker that carries targets through frames without detections.

    Attributes:
        count: how many distinct targets there have been.
        time: by the tracker's own clock, which runs slow where frames are sparse.
        sightings: by id, what the last update confirmed; for a new target, all its past.
        pan: how far the whole picture moved in the last update.
        renamed: the older id of each young target that the last update recognised.
        last_round, interval: when the detector last looked, and how long after the time before.
    """

    def __init__(
        self,
        fps: float = 30.0,
        threshold: float | None = None,
        method: str = "auto",
        **settings: object,
    ) -> None:
        check_method(method)
        check_frame_rate(fps)
        check_threshold(threshold)
        self.fps, self.threshold = fps, threshold
        self.settings = MultiSettings.parse(settings).on_clock(min(fps / SLOWEST_FPS, 1))
        self.count = 0
        self.sightings: dict[int, list[Sighting]] = {}
        self.renamed: dict[int, int] = {}
        self.pan: Doubles = np.zeros(2)
        self.frame, self.time = -1, -math.inf
        self.interval, self.last_round = 0.0, -math.inf
        self._clock = Clock(fps)
        self._targets: list[Target] = []
        self._association = Association(self.settings.appearance)
        self._carriers = Carriers(method, max(fps, SLOWEST_FPS))
        self._panning = Panning()

    def update(
        self, frame: Picture, detections: Detections | None, time: float | None = None
    ) -> Tracks:
        """The targets in the next frame, lost ones included, as far as can be told so far.

        `detections` is None if the detector did not look at this frame, and empty if it found
        nothing. `time` is in seconds.
        """
        pixels = as_pixels(frame)
        if detections is not None:
            detections = self._usable(detections)
        time = self._clock.tick(time)
        if self.settings.panning:
            self.pan = self._panning.measure(pixels)
        for target in self._targets:
            target.motion.predict(time - self.time, self.pan, self._association.habits.manners)
        self.frame, self.time = self.frame + 1, time

        self.renamed = {}
        if detections is None or self._carriers.under_way:
            self._carry(pixels)
        if detections is not None:
            self._detect(pixels, detections)
        boxes, in_view = self._places(pixels)
        if detections is not None:
            places = zip(self._targets, boxes, in_view, strict=True)
            held = {t: box for t, box, visible in places if visible and t.detected == time}
            self._carriers.load(pixels, held)
        tracks = self._report(boxes, in_view)
        self._targets = list(compress(self._targets, map(self._lives, self._targets, in_view)))
        return tracks

    def detours(self) -> dict[int, list[Sighting]]:
        """By id, where targets have been carried since the last round of detection."""
        return {t.id: t.detour for t in self._targets if t.id and t.detour}

    def _usable(self, found: Detections) -> Detections:
        if len(found) > MAX_DETECTIONS:
            raise FindlingError(
                f"A frame has {len(found):,} detections, and the limit is {MAX_DETECTIONS:,}. "
                "Raise the threshold."
            )
        in_range = (found.scores >= 0) & (found.scores <= 1)
        if not (np.isfinite(found.boxes).all() and in_range.all()):
            raise FindlingError("Detections need finite boxes, and scores from 0 to 1.")
        if not self.count and are_fractions(found.boxes):
            raise FindlingError("The detections are fractions of the frame. Give them in pixels.")
        return found[sizes(found.boxes).min(axis=1) >= 0.1].best_first()

    def _detect(self, pixels: Pixels, detections: Detections) -> None:
        confidences = detections.scores.astype(np.float64)
        if self.threshold is not None:
            confidences = by_threshold(confidences, self.threshold)
        found = Candidates.of(pixels, detections, confidences)
        habits = self._association.habits
        self.interval = self.time - self.last_round if self.last_round > -math.inf else 0.0
        recent = [t for t in self._targets if self.last_round - t.detected < _MATCH_SECONDS]

        motions, errors = [], []
        unclaimed = found.confidences > _BIRTH_CONFIDENCE
        for target, n in self._association.match(recent, found, self.last_round):
            error = target.detect(found, n, habits, self.frame, self.time, self.interval)
            unclaimed[n] = False
            if target.id and found.confidences[n] > 0.5:
                errors.append(error)
                motions.append(target.motion)
        if errors:
            habits.learn(motions, errors)
        for target in self._targets:
            target.carried, target.detour = None, []
            if not target.id and target.detected < self.time:
                target.evidence += _MISS_EVIDENCE
        for n in np.flatnonzero(unclaimed).tolist():
            self._targets.append(Target(found, n, habits, self.frame, self.time))
        self.last_round = self.time
        self._confirm()

    def _confirm(self) -> None:
        """Give an id to each target that has earned one: a lost target's, or else a new one."""
        present = [t for t in self._targets if t.detected == self.time]
        newcomers = [
            t
            for t in present
            if t.evidence >= self.settings.evidence and self.time - t.named < _YOUTH_SECONDS
        ]
        lost = [t for t in self._targets if t.id and t.detected < self.time]
        for old, new in self._association.recognise(lost, newcomers):
            if new.id:
                self.renamed[new.id] = old.id
            new.succeed(old)
            self._targets.remove(old)
        for target in newcomers:
            if not target.id:
                self.count += 1
                target.id, target.named = self.count, self.time

    def _carry(self, pixels: Pixels) -> None:
        noise = self._association.habits.noise * _CARRIED_DOUBT
        for target in self._targets:
            target.carried = None
        for target, shape in self._carriers.carry(pixels):
            target.carry(shape, noise, self.frame, self.time)

    def _places(self, pixels: Pixels) -> tuple[Reals, Flags]:
        """Each target's box, and whether most of that lies in the picture."""
        shapes = [(target.carried or target.motion).shape for target in self._targets]
        boxes = to_boxes(np.array(shapes).reshape(-1, 4))
        height, width, _ = pixels.shape
        return boxes, fractions_inside(boxes, width, height) >= 0.5

    def _report(self, boxes: Reals, in_view: Flags) -> Tracks:
        rows = sorted((t.id, n) for n, t in enumerate(self._targets) if t.id)
        order = [n for _, n in rows]
        targets = [self._targets[n] for n in order]
        self.sightings = {t.id: list(t.sightings) for t in targets if t.sightings}
        for target in targets:
            target.sightings.clear()
        unseen = self.time - np.array([target.seen for target in targets])
        lost = unseen > np.where(in_view[order], self.settings.grace + 1e-6, 0)
        lost |= np.array([target.evidence <= 0 for target in targets], np.bool_)
        return Tracks(
            boxes[order],
            self.frame,
            [target.id for target in targets],
            [target.label for target in targets],
            np.where(lost, 0, [target.score for target in targets]),
            lost,
        )

    def _lives(self, target: Target, in_view: bool) -> bool:
        patience = self.settings.memory if in_view else min(self.settings.memory, _EXIT_SECONDS)
        return target.evidence >= _FATAL_EVIDENCE and self.last_round - target.detected <= patience
