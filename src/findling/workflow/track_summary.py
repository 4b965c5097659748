"""What came of tracking one source: its counts, its scores, and why it stopped early."""

from dataclasses import dataclass, field
from typing import Any

from findling.core.arrays import Doubles
from findling.core.errors import FindlingError
from findling.data.tracks import Tracks
from findling.metrics.counting import Counts
from findling.workflow.following import Step
from findling.workflow.tracking import Quarry


@dataclass
class Summary:
    """What came of one source.

    Attributes:
        objects: the distinct ids of each label.
        crossings: for each line and each way across it, the count of each label.
        scores: the measures against the truth, by name.
        failure: why there are no results, or why they stop early.
    """

    source: str
    frames: int = 0
    objects: dict[str, int] = field(default_factory=dict)
    crossings: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    failure: str | None = None


class Summarizer:
    """Builds the `Summary` of one source, a step at a time."""

    def __init__(self, source: str, quarry: Quarry, lines: Doubles) -> None:
        self.summary, self.counts = Summary(source), Counts(lines)
        self._truth = quarry.truth
        self._found: dict[int, Tracks] = {}

    def add(self, step: Step) -> None:
        self.summary.frames += 1
        self.counts.add(step.tracks)
        if self._truth:
            self._found[step.frame] = step.tracks

    def finish(self, cut_short: bool) -> Summary:
        """The summary. `cut_short` says that the user stopped before the source's end."""
        summary = self.summary
        summary.objects = dict(self.counts.objects.most_common())
        summary.crossings = {
            str(line): {way: dict(tally) for way, tally in line.crossings.items()}
            for line in self.counts.lines
        }
        if self._truth:
            try:
                summary.scores = self._truth.report(self._found, not (cut_short or summary.failure))
            except FindlingError as error:
                summary.failure = summary.failure or str(error)
        return summary
