"""From a stream of frames to a stream of tracks."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from findling.arrays import Doubles, Pixels
from findling.data.reading.records import NAMELESS
from findling.data.tracks.record import Tracks
from findling.errors import FindlingError
from findling.media.video.frames import Frame, Frames
from findling.runtime.parallel.threads import parallel_map
from findling.tracking.multi.smoothing import OfflineSmoother
from findling.tracking.multi.tracker import MultiTracker
from findling.tracking.single.redetection import Redetector
from findling.tracking.single.target import BoxedTarget
from findling.tracking.single.tracker import Tracker
from findling.workflow.tracking.sources import DetectionSource


@dataclass(frozen=True, eq=False)
class Step:
    """The result of `track` for one frame.

    Attributes:
        frame: The frame's number, counted from 0 at the beginning of the footage.
        time: Its time, in seconds.
        tracks: The targets in it, lost ones included.
        pixels: The frame as an RGB array, or None if the setting `hindsight` delayed the result.

    Examples:
        >>> step = next(findling.track("clip.mp4", box=[120, 80, 190, 160]))
        >>> step.frame, step.time, step.tracks.boxes.tolist()
        (0, 0.0, [[120.0, 80.0, 190.0, 160.0]])
    """

    frame: int
    time: float
    tracks: Tracks
    pixels: Pixels | None = None


Steps: TypeAlias = Generator[Step, None, None]


def with_size_check(frames: Frames, check: Callable[[int, int], None]) -> Frames:
    """The same frames, once `check` has passed the width and height of the first."""
    with closing(frames):
        first = next(frames)
        height, width, _ = first.pixels.shape
        check(width, height)
        yield first
        yield from frames


def track_boxes(
    frames: Frames,
    boxes: Callable[[Frame], Doubles],
    start: Callable[[Pixels, Doubles], Tracker],
    start_redetector: Callable[[list[Tracker], Frame], Redetector] | None = None,
) -> Generator[tuple[Frame, Tracks], None, None]:
    """One tracker for each of the first frame's `boxes`. Ids follow their order."""
    with closing(frames):
        first = next(frames)
        trackers = [start(first.pixels, box) for box in boxes(first)]
        redetector = start_redetector(trackers, first) if start_redetector else None
        targets: Sequence[Tracker | BoxedTarget] = redetector.targets if redetector else trackers
        labels = [t.label or NAMELESS for t in redetector.targets] if redetector else NAMELESS
        yield first, _tracks(first, targets, labels)
        for frame in frames:
            if redetector:
                redetector.update(frame)
            else:
                list(parallel_map(partial(Tracker.update, frame=frame.pixels), trackers))
            yield frame, _tracks(frame, targets, labels)


def follow_detections(
    frames: Frames, tracker: MultiTracker, source: DetectionSource, every: int
) -> Steps:
    """Track by detection. The source is asked again once `every` frames have passed."""
    steps = _online(frames, tracker, source, every)
    return _smoothed(steps, tracker) if tracker.settings.hindsight else steps


def _tracks(frame: Frame, targets: Sequence[Tracker | BoxedTarget], labels: ArrayLike) -> Tracks:
    states = [each.state for each in targets]
    return Tracks(
        [state.box for state in states],
        frame.index,
        np.arange(len(states)) + 1,
        labels,
        scores=[state.score for state in states],
        lost=[state.lost for state in states],
    )


def _online(frames: Frames, tracker: MultiTracker, source: DetectionSource, every: int) -> Steps:
    wait = 0
    for frame in frames:
        found = None if wait > 0 else source.find(frame)
        wait = (wait if found is None else every) - 1
        tracks = tracker.update(frame.pixels, found, frame.time)
        tracks.frames[:] = frame.index
        yield Step(frame.index, frame.time, tracks, frame.pixels)


def _smoothed(steps: Iterable[Step], tracker: MultiTracker) -> Steps:
    smoother = OfflineSmoother(tracker)
    waiting: deque[tuple[int, float]] = deque()

    def release(finals: list[Tracks]) -> Iterator[Step]:
        for tracks in finals:
            index, time = waiting.popleft()
            tracks.frames[:] = index
            yield Step(index, time, tracks)

    try:
        for step in steps:
            waiting.append((step.frame, step.time))
            yield from release(smoother.add(step.tracks))
    except FindlingError:
        yield from release(smoother.finish())
        raise
    yield from release(smoother.finish())
