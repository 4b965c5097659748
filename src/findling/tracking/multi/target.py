"""One target among many, and the detections that it is matched with."""

import math
from collections import Counter, deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from findling.arrays import Doubles, Floats, Names, Pixels
from findling.core.boxes import areas, coverage
from findling.core.detections import Detections
from findling.tracking.multi.appearance import blend, describe
from findling.tracking.multi.motion import Habits, Motion, to_shapes

_DUPLICATE_DOUBT = 0.7
"""How much confidence a detection loses by lying inside or around a surer one of its class."""
_DOUBTFUL_NOISE = 5.0
"""How much more variance a worthless detection has than a sure one."""
_SURE = 0.7
_LOOK_SECONDS = 2.0
_MAX_EVIDENCE = 10.0
_PERSISTENCE_BONUS = 0.75
"""Log odds that a detection earns by turning up where a target was expected."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """One frame's detections, with all that matching needs.

    Attributes:
        doubts: the factor on the scene's detection noise.
        clearness: the share of the box that its worst neighbour leaves free.
        room: the picture's area for each detection, in areas of this one.
    """

    shapes: Doubles
    labels: Names
    scores: Floats
    confidences: Doubles
    doubts: Doubles
    clearness: Doubles
    room: Doubles
    looks: Floats

    @staticmethod
    def of(pixels: Pixels, found: Detections, confidences: Doubles) -> "Candidates":
        """`found` is best first."""
        boxes = found.boxes.astype(np.float64)
        covered = coverage(boxes, boxes)
        np.fill_diagonal(covered, 0)
        nested = np.maximum(covered, covered.T) * (found.labels[:, None] == found.labels)
        duplication = np.tril(nested).max(axis=1, initial=0)
        confidences = (confidences * (1 - _DUPLICATE_DOUBT * duplication**2)).clip(0.02, 0.98)
        return Candidates(
            to_shapes(boxes),
            found.labels,
            found.scores,
            confidences,
            1 + _DOUBTFUL_NOISE * (1 - confidences),
            1 - covered.max(axis=1, initial=0),
            pixels.shape[0] * pixels.shape[1] / (len(boxes) * areas(boxes)),
            describe(pixels, boxes),
        )


class Sighting(NamedTuple):
    """Where a target was measured to be in one frame, and how well."""

    frame: int
    shape: Doubles
    noise: Doubles
    agility: float
    confidence: float
    score: float


class Target:
    """Until its evidence confirms it, a target has the id 0 and is not reported.

    Attributes:
        detected, seen: the times of its last detection, and of its last sighting of any kind.
        first_sure, last_sure: the times of its first and last confident detections.
        named: when it was given a new id; for some time that may yet give way to an older one.
        sightings: those not yet handed on, which pile up while it waits to be confirmed.
        detour: where its correlation tracker has taken it since its last detection.
        carried: its motion if that tracker is right, for as long as the tracker holds on.
    """

    def __init__(self, found: Candidates, n: int, habits: Habits, frame: int, time: float) -> None:
        noise = habits.noise * found.doubts[n]
        self.id = 0
        self.motion = Motion(found.shapes[n], noise, habits)
        self.detected = self.seen = time
        self.first_sure, self.last_sure, self.named = math.inf, -math.inf, math.inf
        self.evidence = _log_odds(found.confidences[n])
        self.look: Floats = found.looks[n].copy()
        self.score = float(found.scores[n])
        self.sightings: deque[Sighting] = deque(maxlen=2048)
        self.detour: list[Sighting] = []
        self.carried: Motion | None = None
        self._sight(found.shapes[n], noise, found.confidences[n], frame, time)
        self._look_weight = _look_weight(found, n)
        self._votes = Counter([str(found.labels[n])])

    @property
    def label(self) -> str:
        return self._votes.most_common(1)[0][0]

    def detect(
        self, found: Candidates, n: int, habits: Habits, frame: int, time: float, interval: float
    ) -> Doubles:
        """Take in a detection, `interval` after the last round. Returns its squared error."""
        noise = habits.noise * found.doubts[n]
        if self.carried:
            self._rejoin(found.shapes[n], noise)
        distrust, errors = self.motion.correct(found.shapes[n], noise)
        self.detected, self.score = time, float(found.scores[n])
        self._sight(found.shapes[n], noise * distrust, found.confidences[n], frame, time)
        gain = _log_odds(found.confidences[n]) + _PERSISTENCE_BONUS
        self.evidence = min(self.evidence + gain, _MAX_EVIDENCE)
        self._votes[str(found.labels[n])] += 1
        # A plain mean at first, and later a moving one.
        weight = _look_weight(found, n)
        self._look_weight += weight
        share = weight * max(1 / self._look_weight, min(interval / _LOOK_SECONDS, 1))
        self.look = blend(self.look, found.looks[n], share)
        return errors / float(found.doubts[n])

    def carry(self, shape: Doubles, noise: Doubles, frame: int, time: float) -> None:
        """Such sightings share their errors, so only the latest counts, and only as a guess."""
        self.seen, self.carried = time, self.motion.supposing(shape, noise)
        self.detour.append(Sighting(frame, shape, noise, self.carried.agility, 0.0, self.score))

    def _rejoin(self, shape: Doubles, noise: Doubles) -> None:
        """If a detection bears the detour out, keep it, with its drift spread along its length."""
        assert self.carried
        with_it, without = (m.fits(shape[None], noise[None]) for m in (self.carried, self.motion))
        if with_it > without:
            self.motion = self.carried
            self.evidence += _PERSISTENCE_BONUS
            *way, end = self.detour
            drift = shape - end.shape
            for steps, sighting in enumerate(way, 1):
                mended = sighting.shape + drift * steps / len(self.detour)
                self.sightings.append(sighting._replace(shape=mended))

    def _sight(
        self, shape: Doubles, noise: Doubles, confidence: float, frame: int, time: float
    ) -> None:
        self.seen = time
        if confidence > _SURE:
            self.first_sure, self.last_sure = min(self.first_sure, time), time
        agility = self.motion.agility
        self.sightings.append(Sighting(frame, shape, noise, agility, confidence, self.score))

    def succeed(self, lost: "Target") -> None:
        """Take over the identity of the lost target that this one has turned out to be."""
        self.id, self.named, self.first_sure = lost.id, lost.named, lost.first_sure
        self.look = blend(self.look, lost.look, 0.5)
        self._look_weight += lost._look_weight
        self._votes += lost._votes


def _log_odds(confidence: float) -> float:
    """Bounded, because a detector's mistakes repeat from frame to frame."""
    return min(max(math.log(confidence / (1 - confidence)), -1.0), 2.0)


def _look_weight(found: Candidates, n: int) -> float:
    return float(found.confidences[n] * found.clearness[n] ** 2) + 1e-3
