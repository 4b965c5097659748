"""A run of `detect` from its checks to its outputs, which can be resumed if they are files."""

import hashlib
import json
import logging
from collections.abc import Generator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from findling.core.outputs import LABELS, ConflictError, claim, keep_earlier, may_write
from findling.errors import FindlingError
from findling.media.addresses import is_camera
from findling.media.sources import Source, is_picture, walk
from findling.media.video.footage import is_footage
from findling.runtime.job import Job
from findling.workflow.detection.crops import EarlierCrops
from findling.workflow.detection.inputs import Failure, InputFrame, input_frames
from findling.workflow.detection.journal import Finding, Journal
from findling.workflow.detection.outputs import DetectOutputs, drawing_path
from findling.workflow.detection.pipeline import RunStats, detect_all, search_all, write_outcomes
from findling.workflow.detection.prelabelling import sparing_labelled
from findling.workflow.model.model import Model
from findling.workflow.video.span import Span

log = logging.getLogger(__name__)

_SOURCES = "list of sources, or a file in it,"


@dataclass
class DetectionRun:
    """Results go to a journal first, so that no output is touched until all are there."""

    model: Model
    sources: Sequence[Source]
    span: Span
    threshold: float | None
    destinations: DetectOutputs

    def __post_init__(self) -> None:
        self._live = is_camera(self.sources[-1].path)  # Cameras come last.
        self._journal: Journal | None = None
        self._crops: EarlierCrops | None = None
        self._parts: list[Path] = []  # The tables that this run wrote before it was stopped.

    def prepare(self, inputs: Sequence[Path], overwrite: bool, resume: bool) -> None:
        """Fail now if the outputs are amiss. `inputs` are all that the user named for reading."""
        path = None if self._live else self.destinations.journal
        if path is None:
            if resume:
                raise FindlingError(
                    "Only a run from files to files can be resumed. Give -o, and no camera."
                )
            self._claim_outputs(inputs, overwrite)
            return
        self._journal = journal = Journal(path, self._identity(), resume)
        self._claim_outputs(inputs, overwrite)
        if resume and not journal.mark.outcomes:
            log.info("There is nothing to resume at %s, so the run starts afresh.", path)
        elif not resume and journal.identity in journal.earlier.values():
            log.warning("This run was begun before. To go on from there, stop it and add --resume.")

    def _claim_outputs(self, inputs: Sequence[Path], overwrite: bool) -> None:
        out, journal, classes = self.destinations, self._journal, self.model.classes
        spares_labelled = out.labels.is_folder and not overwrite
        if journal and journal.may_have_written(out.tables):
            self._parts = out.tables

        def settled(path: Path) -> bool:
            return path in self._parts or (spares_labelled and path != out.counts)

        out.check(self.sources, inputs, overwrite, settled)
        for path in self._parts:
            claim(path, LABELS, overwrite=True)
        if spares_labelled:
            resumed = bool(journal and journal.mark.published)
            labels = sparing_labelled(out.labels, self.sources, classes, resumed)
            self.destinations = replace(out, labels=labels)
        if out.crops:
            self._crops = EarlierCrops(out.crops, self.sources, classes)
            self._crops.claim(inputs, overwrite)

    def carry_out(self, job: Job) -> RunStats:
        if self._live and job.pool.is_remote:
            raise FindlingError("A camera's frames cannot wait for a cluster. Leave out --cluster.")
        tally = self._journalled(self._journal, job) if self._journal else self._direct(job)
        if self._crops and (self._live or not job.interrupted):
            self._crops.remove_stale()
        return tally

    def _direct(self, job: Job) -> RunStats:
        with closing(self._shots(job)) as shots:
            what = self.model, shots, self.threshold, self.destinations
            return detect_all(*what, self._live, job.pool)

    def _journalled(self, journal: Journal, job: Job) -> RunStats:
        finished = False
        try:
            tally = self._through(journal, job)
            finished = not job.interrupted
        finally:
            if finished:
                journal.remove_all(alike_in=_SOURCES)
            elif journal.mark.outcomes:
                log.info("The work so far is in %s. Carry on with --resume.", journal.path)
        return tally

    def _through(self, journal: Journal, job: Job) -> RunStats:
        tally, first = RunStats(), self._first_source(journal)
        with journal.kept(), closing(self._shots(job, first)) as all_shots:
            for outcome in journal.outcomes():
                tally.add(outcome)
                if self._crops and isinstance(outcome, Finding):
                    self._crops.keep(outcome.result)
            shots = islice(all_shots, journal.mark.shots, None)
            what = self.model, shots, self.threshold, self.destinations
            with closing(search_all(*what, tally, pool=job.pool)) as outcomes:
                for outcome in outcomes:
                    journal.add(outcome)
            if tally.failures and not tally.pictures:
                journal.mark.outcomes = 0  # Nothing is worth keeping.
                tally.check()
            out = self.destinations
            if all(map(may_write, out.tables)):
                journal.note_publishing()
            try:
                write_outcomes(journal.outcomes(), self.model.classes, out, tally)
            except ConflictError:
                journal.note_publishing(False)
                raise
        return tally

    def _shots(self, job: Job, first: int = 0) -> Generator[InputFrame | Failure, None, None]:
        """If they are cut short, no earlier table or video gives way to a part."""
        shot, out = None, self.destinations
        with closing(input_frames(self.model, self.sources, self.span, job, first)) as shots:
            for shot in shots:
                yield shot
        if job.interrupted:
            if not self._parts:
                keep_earlier(*out.tables)
            if out.drawings and isinstance(shot, InputFrame) and shot.footage:
                keep_earlier(drawing_path(out.drawings, shot.source))

    def _first_source(self, journal: Journal) -> int:
        """The place of the last source in the journal. A video cannot be drawn from its middle."""
        if (last := journal.mark.source) is None:
            return 0
        first = next(at for at, source in enumerate(self.sources) if str(source.name) == last)
        if self.destinations.drawings and is_footage(self.sources[first].path):
            journal.forget_last_source()
        log.info("Resuming after %d pictures or frames.", journal.mark.outcomes)
        return first

    def _identity(self) -> dict[str, str]:
        contents = self.model.to_state_dict()
        model = hashlib.sha256(json.dumps(contents.header, sort_keys=True).encode())
        for _, array in sorted(contents.arrays.items()):
            model.update(array.tobytes())
        return {
            "model": model.hexdigest(),
            "threshold": str(self.model.threshold if self.threshold is None else self.threshold),
            _SOURCES: _digest(self.sources),
            "span of the videos": str(self.span),
            "choice of outputs": str(self.destinations),
        }


def _digest(sources: Sequence[Source]) -> str:
    """Of the names, and of each file's size and time of change."""
    digest = hashlib.sha256()
    for path, name in sources:
        digest.update(json.dumps([str(path), str(name)]).encode())
        for file in filter(is_picture, walk(path)) if path.is_dir() else [path]:
            with suppress(OSError):  # It is reported when the picture is read.
                status = file.stat()
                digest.update(b"%d %d," % (status.st_size, status.st_mtime_ns))
    return digest.hexdigest()
