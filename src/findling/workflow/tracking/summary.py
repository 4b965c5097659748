"""The counts and scores of tracking one source."""

from dataclasses import dataclass, field
from typing import Any

from findling.arrays import Doubles
from findling.data.tracks.record import Tracks
from findling.errors import FindlingError
from findling.metrics.counting import Counts
from findling.tracking.multi.smoothing import FILLED_SCORE
from findling.workflow.tracking.loop import Step
from findling.workflow.tracking.request import TrackRequest


@dataclass(frozen=True)
class TargetSummary:
    """How well one boxed target was tracked. `box` is where it was in the first frame."""

    id: int
    box: list[float]
    lost_frames: int
    lost_fraction: float
    jumps: list[int]


@dataclass
class TrackSummary:
    """The counts and scores of one source. `dataclasses.asdict` gives what `--summary` writes.

    Attributes:
        source: The name of the footage.
        frames: How many were tracked.
        objects: The number of distinct ids of each label.
        targets: For each box that was given, its `id`, `box`, `lost_frames`, `lost_fraction`, and
            `jumps`: the frames in which its track jumped.
        crossings: For each line and each direction across it, the count of each label.
        uncounted_jumps: For each line, how often a track jumped over it.
        scores: The metrics against the ground truth, such as `mota`, `idf1` and `hota` for many
            targets, or `precision` and `success_auc` for one.
        failure: In the command's file, why there are no results, or why they stop early.

    Examples:
        >>> run = findling.track("clip.mp4", box=[120, 80, 190, 160], line=[160, 0, 160, 240])
        >>> run.finish().crossings
        {'160,0,160,240': {'left': {}, 'right': {'object': 1}}}
    """

    source: str
    frames: int = 0
    objects: dict[str, int] = field(default_factory=dict)
    targets: list[TargetSummary] = field(default_factory=list)
    crossings: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    uncounted_jumps: dict[str, int] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    failure: str | None = None


class Summariser:
    """Builds the `TrackSummary` of one source, a step at a time."""

    def __init__(self, source: str, request: TrackRequest) -> None:
        self.summary, self.counts = TrackSummary(source), Counts(request.lines, request.follows_all)
        self._truth, self._is_boxed = request.truth, not request.follows_all
        self._boxed = Tracks()
        self._found: dict[int, Tracks] = {}

    def add(self, step: Step) -> None:
        if self._is_boxed and not self.summary.frames:
            self._boxed = step.tracks
        self.summary.frames += 1
        # The rows that fill a gap would make a jump look like a walk.
        self.counts.add(step.tracks[step.tracks.scores != FILLED_SCORE])
        if self._truth:
            self._found[step.frame] = step.tracks

    def finish(self) -> TrackSummary:
        summary = self.summary
        summary.objects = dict(self.counts.objects.most_common())
        summary.crossings = {
            str(line): {way: dict(counter) for way, counter in line.crossings.items()}
            for line in self.counts.lines
        }
        summary.uncounted_jumps = {str(line): line.jumps for line in self.counts.lines}
        summary.targets = list(map(self._target, self._boxed.ids.tolist(), self._boxed.boxes))
        if self._truth and summary.frames:
            try:
                summary.scores = self._truth.report(self._found)
            except FindlingError as error:
                summary.failure = summary.failure or str(error)
        return summary

    def _target(self, identity: int, box: Doubles) -> TargetSummary:
        lost, jumps = self.counts.lost[identity], self.counts.jumps[identity]
        fraction = lost / self.summary.frames
        return TargetSummary(identity, box.round(3).tolist(), lost, fraction, jumps)
