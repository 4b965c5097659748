"""From a stream of frames to a stream of tracks."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from findling.core.arrays import Doubles, Pixels
from findling.core.errors import FindlingError
from findling.data.tracks import Tracks
from findling.media.frames import Frame, Frames
from findling.runtime.threads import parallel_map
from findling.tracking.multi.hindsight import Hindsight
from findling.tracking.multi.tracker import MultiTracker
from findling.tracking.single.tracker import Tracker, TrackState
from findling.workflow.finders import Finder


@dataclass(frozen=True, eq=False)
class Step:
    """The targets in one frame.

    Attributes:
        pixels: the frame itself, unless hindsight held the result back and it is gone.
    """

    frame: int
    time: float
    tracks: Tracks
    pixels: Pixels | None = None


Steps: TypeAlias = Generator[Step, None, None]


def follow_boxes(
    frames: Frames, boxes: Callable[[Frame], Doubles], start: Callable[[Pixels, Doubles], Tracker]
) -> Steps:
    """One tracker for each of the first frame's `boxes`. Ids follow their order."""
    with closing(frames):
        first = next(frames)
        trackers = [start(first.pixels, box) for box in boxes(first)]
        yield _step(first, [tracker.state for tracker in trackers])
        for frame in frames:
            states = parallel_map(partial(Tracker.update, frame=frame.pixels), trackers)
            yield _step(frame, list(states))


def follow_detections(frames: Frames, tracker: MultiTracker, finder: Finder, every: int) -> Steps:
    """The finder is asked again once `every` frames have passed."""
    steps = _online(frames, tracker, finder, every)
    with closing(frames):
        yield from _with_hindsight(steps, tracker) if tracker.settings.hindsight else steps


def _step(frame: Frame, states: list[TrackState]) -> Step:
    tracks = Tracks(
        [state.box for state in states],
        frame.index,
        np.arange(len(states)) + 1,
        scores=[state.score for state in states],
        lost=[state.lost for state in states],
    )
    return Step(frame.index, frame.time, tracks, frame.pixels)


def _online(frames: Frames, tracker: MultiTracker, finder: Finder, every: int) -> Iterator[Step]:
    wait = 0
    for frame in frames:
        found = None if wait > 0 else finder.find(frame)
        wait = (wait if found is None else every) - 1
        tracks = tracker.update(frame.pixels, found, frame.time)
        tracks.frames[:] = frame.index
        yield Step(frame.index, frame.time, tracks, frame.pixels)


def _with_hindsight(steps: Iterable[Step], tracker: MultiTracker) -> Iterator[Step]:
    hindsight = Hindsight(tracker)
    waiting: deque[tuple[int, float]] = deque()

    def release(finals: list[Tracks]) -> Iterator[Step]:
        for tracks in finals:
            index, time = waiting.popleft()
            tracks.frames[:] = index
            yield Step(index, time, tracks)

    try:
        for step in steps:
            waiting.append((step.frame, step.time))
            yield from release(hindsight.review(step.tracks))
    except FindlingError:
        yield from release(hindsight.finish())
        raise
    yield from release(hindsight.finish())
