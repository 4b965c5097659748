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
    """The targets in one frame.

    Attributes:
        pixels: the frame itself, unless hindsight held the result back and it is gone.
    """

    frame: int
    time: float
    tracks: Tracks
    pixels: Pixels | None = None


Steps: TypeAlias = Generator[Step, None, None]


def as_boxes(box: ArrayLike) -> Doubles:
    """(N, 4) from the user's box, or list of boxes."""
    try:
        boxes = np.asarray(box, np.float64)
        return boxes.reshape(boxes.size // boxes.shape[-1] if boxes.size else 0, 4)
    except (IndexError, TypeError, ValueError):
        raise FindlingError(f"The box {box!r} is not four numbers. Give x1, y1, x2, y2.") from None


def checked(frames: Frames, check: Callable[[int, int], None]) -> Frames:
    """The same frames, once `check` has passed the width and height of the first."""
    with closing(frames):
        first = next(frames)
        height, width, _ = first.pixels.shape
        check(width, height)
        yield first
        yield from frames


def hold_boxes(
    frames: Frames,
    boxes: Callable[[Frame], Doubles],
    start: Callable[[Pixels, Doubles], Tracker],
    watch: Callable[[list[Tracker], Frame], Redetector] | None = None,
) -> Generator[tuple[Frame, Tracks], None, None]:
    """One tracker for each of the first frame's `boxes`. Ids follow their order."""
    with closing(frames):
        first = next(frames)
        trackers = [start(first.pixels, box) for box in boxes(first)]
        lookout = watch(trackers, first) if watch else None
        labels = [target.label or NAMELESS for target in lookout.targets] if lookout else NAMELESS
        held: Sequence[Tracker | BoxedTarget] = lookout.targets if lookout else trackers
        yield first, _tracks(first, held, labels)
        for frame in frames:
            if lookout:
                lookout.update(frame)
            else:
                list(parallel_map(partial(Tracker.update, frame=frame.pixels), trackers))
            yield frame, _tracks(frame, held, labels)


def as_steps(held: Generator[tuple[Frame, Tracks], None, None]) -> Steps:
    with closing(held):
        for frame, tracks in held:
            yield Step(frame.index, frame.time, tracks, frame.pixels)


def follow_detections(
    frames: Frames, tracker: MultiTracker, finder: DetectionSource, every: int
) -> Steps:
    """The finder is asked again once `every` frames have passed."""
    steps = _online(frames, tracker, finder, every)
    with closing(frames):
        yield from _with_hindsight(steps, tracker) if tracker.settings.hindsight else steps


def _tracks(frame: Frame, held: Sequence[Tracker | BoxedTarget], labels: ArrayLike) -> Tracks:
    states = [each.state for each in held]
    return Tracks(
        [state.box for state in states],
        frame.index,
        np.arange(len(states)) + 1,
        labels,
        scores=[state.score for state in states],
        lost=[state.lost for state in states],
    )


def _online(
    frames: Frames, tracker: MultiTracker, finder: DetectionSource, every: int
) -> Iterator[Step]:
    wait = 0
    for frame in frames:
        found = None if wait > 0 else finder.find(frame)
        wait = (wait if found is None else every) - 1
        tracks = tracker.update(frame.pixels, found, frame.time)
        tracks.frames[:] = frame.index
        yield Step(frame.index, frame.time, tracks, frame.pixels)


def _with_hindsight(steps: Iterable[Step], tracker: MultiTracker) -> Iterator[Step]:
    hindsight = OfflineSmoother(tracker)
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
