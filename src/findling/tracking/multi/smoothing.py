"""Second thoughts, a few seconds late: smooth boxes, filled gaps, and each target's first frames.

An online tracker has to guess where a hidden target is, and to keep quiet about a new one until
it is sure. Holding the results back for a bounded time lets both be put right, in flat memory.
"""

from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import combinations_with_replacement
from operator import attrgetter

import numpy as np
import scipy  # Its submodules load on first use, and one target needs none.

from findling.arrays import Doubles, Ints
from findling.data.tracks.record import Tracks
from findling.tracking.multi.motion import SIZE_AGILITY, to_boxes
from findling.tracking.multi.target import Sighting
from findling.tracking.multi.tracker import MultiTracker

FILLED_SCORE = 0.01
"""The score of a box that no detection stands behind. A MOTChallenge 0 would mean "ignore"."""

_CONFIRMATION_SECONDS = 2.0
_LONGEST_WAIT = 60.0
_END_CONFIDENCE = 0.3
"""A track ends at its last detection this sure, not at the strays that it caught afterwards."""


@dataclass
class _Trail:
    label: str
    sightings: list[Sighting] = field(default_factory=list)


class OfflineSmoother:
    """Call `review` after each of the tracker's updates, and `finish` at the end.

    Each returns the final rows of some further frames, one `Tracks` a frame, in order. Ids are
    given afresh, so that they run from 1 without gaps.
    """

    def __init__(self, tracker: MultiTracker) -> None:
        self._tracker = tracker
        self._longest_gap = tracker.settings.hindsight
        self._trails: dict[int, _Trail] = {}
        # The time of each frame still in mind, and how far the camera had panned by then.
        self._first = tracker.frame + 1
        self._times: list[float] = []
        self._pans: list[Doubles] = []
        self._released = 0
        self._final_ids: dict[int, int] = {}

    def review(self, tracks: Tracks) -> list[Tracks]:
        """`tracks` is what the update returned."""
        tracker = self._tracker
        self._times.append(tracker.time)
        self._pans.append(tracker.pan + (self._pans[-1] if self._pans else 0))
        for young, old in tracker.renamed.items():
            if (trail := self._trails.pop(young, None)) and trail.sightings:
                past = self._trails.setdefault(old, _Trail(trail.label)).sightings
                past[_position(past, trail.sightings[0].frame) :] = trail.sightings
        for identity, label in zip(tracks.ids.tolist(), tracks.labels.tolist(), strict=True):
            if fresh := tracker.sightings.get(identity):
                trail = self._trails.setdefault(identity, _Trail(label))
                trail.label = label
                trail.sightings[_position(trail.sightings, fresh[0].frame) :] = fresh
        # In batches, so that each sighting is smoothed a few times and not once a frame.
        if tracker.time - self._times[self._released] < 2 * self._delay:
            return []
        return self._release(bisect_left(self._times, tracker.time - self._delay))

    def finish(self) -> list[Tracks]:
        for identity, detour in self._tracker.detours().items():  # No detection will test these.
            if trail := self._trails.get(identity):
                trail.sightings += [sighting._replace(confidence=1.0) for sighting in detour]
        return self._release(len(self._times)) if self._times else []

    @property
    def _delay(self) -> float:
        """Long enough for a gap to close, and for a new target to be confirmed after it."""
        tracker = self._tracker
        between_rounds = max(tracker.interval, tracker.time - tracker.last_round)
        return self._longest_gap + _CONFIRMATION_SECONDS + 3 * min(between_rounds, _LONGEST_WAIT)

    def _release(self, end: int) -> list[Tracks]:
        times, pans = np.array(self._times), np.array(self._pans)
        rows = Tracks.join([self._settle(n, times, pans) for n in sorted(self._trails)])
        rows = rows[rows.frames < self._first + end]
        rows, ids = rows[np.argsort(rows.frames, kind="stable")], self._final_ids
        rows.ids[:] = [ids.setdefault(identity, len(ids) + 1) for identity in rows.ids.tolist()]
        rows = rows[np.argsort(rows.ids, kind="stable")]
        by_frame = rows.rows_by_frame()
        final = [rows[by_frame.get(self._first + n, [])] for n in range(self._released, end)]

        forgotten = bisect_left(self._times, self._times[end - 1] - self._delay)
        del self._times[:forgotten], self._pans[:forgotten]
        self._first, self._released = self._first + forgotten, end - forgotten
        self._trails = {n: t for n, t in self._trails.items() if t.sightings}
        return final

    def _settle(self, identity: int, times: Doubles, pans: Doubles) -> Tracks:
        trail = self._trails[identity]
        sightings = trail.sightings
        del sightings[: _position(sightings, self._first)]
        sure = [n for n, sighting in enumerate(sightings) if sighting.confidence > _END_CONFIDENCE]
        if not sure:
            return Tracks()
        frames, shapes, noises, agilities, _, scores = map(
            np.array, zip(*sightings[: sure[-1] + 1], strict=True)
        )
        span = np.arange(frames[0], frames[-1] + 1)
        times, pans, seen = times[span - self._first], pans[span - self._first], frames - frames[0]

        shapes[:, :2] -= pans[seen]
        path = smooth(times, seen, shapes, noises, np.interp(times, times[seen], agilities))
        path[:, :2] += pans
        all_scores = np.full(len(span), FILLED_SCORE)
        all_scores[seen] = scores
        after, before = np.searchsorted(frames, span), np.searchsorted(frames, span, "right") - 1
        gaps = times[seen[after]] - times[seen[before]]
        tracks = Tracks(to_boxes(path), span, identity, trail.label, all_scores)
        return tracks[gaps <= self._longest_gap]


def smooth(
    times: Doubles, seen: Ints, shapes: Doubles, noises: Doubles, agilities: Doubles
) -> Doubles:
    """The likeliest shape at every time, given noisy `shapes` at the times numbered in `seen`.

    This is Whittaker's smoother: least squares, with a price on each change of speed that falls
    with the target's agility. The first and last times must be seen.
    """
    path, weights = np.zeros((2, len(times), 4))
    path[seen], weights[seen] = shapes, 1 / noises
    if len(times) < 3:
        return path
    steps = np.diff(times)
    before, after = 1 / steps[:-1], 1 / steps[1:]
    change = before, -before - after, after
    durations = (steps[:-1] + steps[1:]) / 2
    for axis in range(4):
        price = 1 / (durations * (agilities[2:] if axis < 2 else SIZE_AGILITY))
        bands = np.zeros((3, len(times)))
        bands[0] = weights[:, axis]
        for low, high in combinations_with_replacement(range(3), 2):
            bands[high - low, low : low + len(price)] += price * change[low] * change[high]
        pulls = weights[:, axis] * path[:, axis]
        path[:, axis] = scipy.linalg.solveh_banded(bands, pulls, lower=True)
    return path


def _position(sightings: list[Sighting], frame: int) -> int:
    return bisect_left(sightings, frame, key=attrgetter("frame"))
