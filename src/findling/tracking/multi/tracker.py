"""`MultiTracker`: online tracking by detection, in the line of SORT (Bewley et al., ICIP 2016)."""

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
from findling.tracking.multi.association import LEARNING_CONFIDENCE, Association
from findling.tracking.multi.camera_motion import CameraMotion
from findling.tracking.multi.clock import SLOWEST_FPS, Clock
from findling.tracking.multi.confidence import confidences_from_threshold
from findling.tracking.multi.motion import from_log_boxes
from findling.tracking.multi.propagation import Propagator
from findling.tracking.multi.settings import MultiSettings
from findling.tracking.multi.target import Measurements, Observation, Target
from findling.tracking.single.settings import check_method

MAX_DETECTIONS = 5000
"""In one frame. Matching compares every target with every detection."""

_MIN_SIDE = 0.1  # Pixels.
_BIRTH_CONFIDENCE = 0.3
_MISS_EVIDENCE, _DELETION_EVIDENCE = -0.5, -2.0
_MATCH_SECONDS = 1.5
"""A target hidden for longer is re-identified only in a new track, not in one stray detection."""
_EXIT_SECONDS = 0.5
_REID_SECONDS = 1.5
"""For so long after it gets an id, a target may still turn out to be a lost one."""
_PROPAGATION_NOISE = 2.0


class MultiTracker:
    """Gives the objects that any detector finds an id that lasts from frame to frame.

    It works online: `findling.track` adds the offline smoothing. It can be pickled.

    Args:
        fps: The frame rate, which times the frames for which `update` is given no time.
        threshold: The score that suits the detector. Without it, scores count as probabilities.
        method: The `Tracker` method that propagates targets through frames without detections.
        **settings: `memory`, `grace`, `evidence`, `appearance` and `panning`.

    Attributes:
        count: How many distinct targets there have been.

    Examples:
        >>> tracker = findling.MultiTracker(fps=25)
        >>> for frame in findling.Footage("clip.mp4").frames():
        ...     found = findling.Detections([[120, 80, 190, 160]], [0.9], ["roof"])
        ...     tracks = tracker.update(frame.pixels, found, frame.time)
        >>> tracks.ids.tolist()
        [1]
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
        # For the smoother, from the last update: new observations by id (a new target's whole
        # past), the older id of each re-identified target, and how far the picture moved.
        self.observations: dict[int, list[Observation]] = {}
        self.merged_ids: dict[int, int] = {}
        self.camera_shift: Doubles = np.zeros(2)
        self.frame, self.time = -1, -math.inf  # By a clock that runs slow if frames are sparse.
        self.interval, self.last_detection = 0.0, -math.inf
        self._clock = Clock(fps)
        self._targets: list[Target] = []
        self._association = Association(self.settings.appearance)
        self._propagator = Propagator(method, max(fps, SLOWEST_FPS))
        self._camera_motion = CameraMotion()

    def update(
        self, frame: Picture, detections: Detections | None, time: float | None = None
    ) -> Tracks:
        """Take in the next frame and its detections.

        Args:
            frame: A path, a Pillow image, or an RGB or grey array.
            detections: None if the detector skipped this frame, and empty if it found nothing.
            time: In seconds. It must rise with every frame.

        Returns:
            The confirmed targets in this frame, lost ones included.
        """
        pixels = as_pixels(frame)
        if detections is not None:
            detections = self._usable(detections)
        time = self._clock.tick(time)
        if self.settings.panning:
            self.camera_shift = self._camera_motion.measure(pixels)
        mode_priors = self._association.scene.mode_priors
        for target in self._targets:
            target.motion.predict(time - self.time, self.camera_shift, mode_priors)
        self.frame, self.time = self.frame + 1, time

        self.merged_ids = {}
        if detections is None or self._propagator.is_running:
            self._propagate(pixels)
        if detections is not None:
            self._associate(pixels, detections)
        boxes, in_view = self._boxes(pixels)
        if detections is not None:
            rows = zip(self._targets, boxes, in_view, strict=True)
            detected = {t: box for t, box, visible in rows if visible and t.detected_at == time}
            self._propagator.restart(pixels, detected)
        tracks = self._report(boxes, in_view)
        self._targets = list(compress(self._targets, map(self._is_kept, self._targets, in_view)))
        return tracks

    def propagated_paths(self) -> dict[int, list[Observation]]:
        """By id, where targets have been propagated since the detector last ran."""
        return {t.id: t.propagated_path for t in self._targets if t.id and t.propagated_path}

    def _usable(self, found: Detections) -> Detections:
        if not isinstance(found, Detections):
            raise FindlingError(f"Give findling.Detections or None, not a {type(found).__name__}.")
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
        return found[sizes(found.boxes).min(axis=1) >= _MIN_SIDE].best_first()

    def _associate(self, pixels: Pixels, detections: Detections) -> None:
        confidences = detections.scores.astype(np.float64)
        if self.threshold is not None:
            confidences = confidences_from_threshold(confidences, self.threshold)
        found = Measurements.of(self.frame, self.time, pixels, detections, confidences)
        scene = self._association.scene
        self.interval = self.time - self.last_detection if self.last_detection > -math.inf else 0.0
        recent = [t for t in self._targets if self.last_detection - t.detected_at < _MATCH_SECONDS]

        motions, errors = [], []
        unmatched = found.confidences > _BIRTH_CONFIDENCE
        for target, n in self._association.match(recent, found, self.last_detection):
            error = target.update(found, n, scene, self.interval)
            unmatched[n] = False
            if target.id and found.confidences[n] > LEARNING_CONFIDENCE:
                errors.append(error)
                motions.append(target.motion)
        if errors:
            scene.learn(motions, errors)
        for target in self._targets:
            target.propagated, target.propagated_path = None, []
            if not target.id and target.detected_at < self.time:
                target.evidence += _MISS_EVIDENCE
        for n in np.flatnonzero(unmatched).tolist():
            self._targets.append(Target(found, n, scene))
        self.last_detection = self.time
        self._confirm()

    def _confirm(self) -> None:
        """Give an id to each target with enough evidence: a lost target's, or else a new one."""
        present = [t for t in self._targets if t.detected_at == self.time]
        young = [t for t in present if self.time - t.confirmed_at < _REID_SECONDS]
        new_targets = [t for t in young if t.evidence >= self.settings.evidence]
        lost = [t for t in self._targets if t.id and t.detected_at < self.time]
        for old, new in self._association.reidentify(lost, new_targets):
            if new.id:
                self.merged_ids[new.id] = old.id
            new.inherit(old)
            self._targets.remove(old)
        for target in new_targets:
            if not target.id:
                self.count += 1
                target.id, target.confirmed_at = self.count, self.time

    def _propagate(self, pixels: Pixels) -> None:
        noise = self._association.scene.noise * _PROPAGATION_NOISE
        for target in self._targets:
            target.propagated = None
        for target, log_box in self._propagator.propagate(pixels):
            target.propagate(log_box, noise, self.frame, self.time)

    def _boxes(self, pixels: Pixels) -> tuple[Reals, Flags]:
        """Each target's box, and whether most of that lies in the picture."""
        log_boxes = [(target.propagated or target.motion).log_box for target in self._targets]
        boxes = from_log_boxes(np.array(log_boxes).reshape(-1, 4))
        height, width, _ = pixels.shape
        return boxes, fractions_inside(boxes, width, height) >= 0.5

    def _report(self, boxes: Reals, in_view: Flags) -> Tracks:
        rows = sorted((t.id, n) for n, t in enumerate(self._targets) if t.id)
        order = [n for _, n in rows]
        targets = [self._targets[n] for n in order]
        self.observations = {t.id: list(t.observations) for t in targets if t.observations}
        for target in targets:
            target.observations.clear()
        unseen = self.time - np.array([target.seen_at for target in targets])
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

    def _is_kept(self, target: Target, in_view: bool) -> bool:
        max_age = self.settings.memory if in_view else min(self.settings.memory, _EXIT_SECONDS)
        age = self.last_detection - target.detected_at
        return target.evidence >= _DELETION_EVIDENCE and age <= max_age
