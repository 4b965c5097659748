"""What came of tracking one source: its counts, its scores, and why it stopped early."""

from dataclasses import dataclass, field
from typing import Any

from findling.arrays import Doubles
from findling.data.tracks.record import Tracks
from findling.errors import FindlingError
from findling.metrics.counting import Counts
from findling.tracking.multi.smoothing import FILLED_SCORE
from findling.workflow.tracking.api import TrackRequest
from findling.workflow.tracking.loop import Step


@dataclass(frozen=True)
class TargetSummary:
    """How well one boxed target was held.

    Attributes:
        box: where it was in the first frame.
        jumps: the frames in which its track jumped, perhaps to a look-alike.
    """

    id: int
    box: list[float]
    lost_frames: int
    lost_fraction: float
    jumps: list[int]


@dataclass
class Summary:
    """What came of one source.

    Attributes:
        objects: the distinct ids of each label.
        targets: one for each box that was given.
        crossings: for each line and each way across it, the count of each label.
        uncounted_jumps: for each line, how often a track jumped over it.
        scores: the measures against the truth, by name.
        failure: why there are no results, or why they stop early.
    """

    source: str
    frames: int = 0
    objects: dict[str, int] = field(default_factory=dict)
    targets: list[TargetSummary] = field(default_factory=list)
    crossings: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    uncounted_jumps: dict[str, int] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    failure: str | None = None


class Summarizer:
    """Builds the `Summary` of one source, a step at a time."""

    def __init__(self, source: str, quarry: TrackRequest) -> None:
        self.summary, self.counts = Summary(source), Counts(quarry.lines, quarry.follows_all)
        self._truth, self._is_boxed = quarry.truth, not quarry.follows_all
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

    def finish(self) -> Summary:
        summary = self.summary
        summary.objects = dict(self.counts.objects.most_common())
        summary.crossings = {
            str(line): {way: dict(tally) for way, tally in line.crossings.items()}
            for line in self.counts.lines
        }
        summary.uncounted_jumps = {str(line): line.jumps for line in self.counts.lines}
        summary.targets = list(map(self._target, self._boxed.ids.tolist(), self._boxed.boxes))
        if self._truth:
            try:
                summary.scores = self._truth.report(self._found)
            except FindlingError as error:
                summary.failure = summary.failure or str(error)
        return summary

    def _target(self, identity: int, box: Doubles) -> TargetSummary:
        lost, jumps = self.counts.lost[identity], self.counts.jumps[identity]
        fraction = lost / self.summary.frames
        return TargetSummary(identity, box.round(3).tolist(), lost, fraction, jumps)
