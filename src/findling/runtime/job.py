"""What a long run is given besides its data: time, a seed, a listener and a checkpoint."""

import logging
import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from findling.core import modelfile, outputs
from findling.core.modelfile import StateDict
from findling.errors import FindlingError
from findling.media.pictures.reader import PictureReader
from findling.runtime.kernels.jit import compile_seconds
from findling.runtime.parallel.local import LOCAL, Pool
from findling.runtime.stopping import catching_stop
from findling.runtime.validation import Validation

log = logging.getLogger(__name__)

Progress = Callable[[str, float, float], None]
"""Told what is going on, the share that is done, and the seconds left (infinite if unknown)."""

_WORK_BETWEEN_SAVES = 20  # In times the last save took.
_EXAM = "exam/"  # Starts the names of the exam's arrays in a checkpoint.


@dataclass
class Job:
    """One run of training, detecting or tracking.

    Attributes:
        budget: seconds from `began`, a reading of `time.monotonic`, compiling aside.
        device: where a network trains: `cpu`, `cuda`, `mps`, or `auto` for the best there is.
        identity: of the data and settings. A checkpoint resumes only a job that has the same.
        cut_short: whether the method left out work for lack of time.
        read: gives the pixels of a training picture, as the finished model will see them.
        pool: for the work that may be sent to a cluster.
    """

    seed: int = 0
    budget: float = math.inf
    began: float = field(default_factory=time.monotonic)
    progress: Progress | None = None
    checkpoint: Path | None = None
    resume: bool = False
    identity: dict[str, str] = field(default_factory=dict)
    interrupted: bool = False
    cut_short: bool = False
    device: str = "auto"
    exam: Validation = field(default_factory=Validation)
    read: PictureReader = field(default_factory=PictureReader)
    pool: Pool = LOCAL

    def __post_init__(self) -> None:
        self._compiled_before = compile_seconds()
        self._seconds_aside, self._saves = 0.0, True
        self._paused_at: float | None = None
        self._next_save = self._first_budget = 0.0
        self._first_report: tuple[float, float] | None = None

    def elapsed(self) -> float:
        if self._paused_at is not None:
            return self._paused_at
        compiling = compile_seconds() - self._compiled_before
        return time.monotonic() - self.began - compiling - self._seconds_aside

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Stop the clock, for a download or other work that is done only once."""
        outer, self._paused_at = self._paused_at, (paused_at := self.elapsed())
        try:
            yield
        finally:
            self._paused_at = outer
            self._seconds_aside += self.elapsed() - paused_at

    @property
    def is_limited(self) -> bool:
        return self.budget < math.inf

    @property
    def first_budget(self) -> float:
        """That of the run which this one resumes, if any. What was sized to it must stay so."""
        return self._first_budget or self.budget

    def seconds_left(self) -> float:
        return 0.0 if self.interrupted else self.budget - self.elapsed()

    def must_stop(self, reserve: float = 0.0) -> bool:
        """Whether no more than `reserve` seconds are left. The caller acts on the answer."""
        out_of_time = self.seconds_left() <= reserve
        self.cut_short |= out_of_time and not self.interrupted
        return out_of_time

    def too_short(self) -> BaseException:
        """What to raise when the time is up before there is any model."""
        if self.interrupted:
            log.warning("Stopped before there was any model.")
            return KeyboardInterrupt()
        return FindlingError(
            f"A budget of {self.budget:g} s is too short for any model of this data. "
            f"Give it {max(10, math.ceil(3 * self.elapsed()))} s or more."
        )

    def report(self, doing: str, done: float) -> None:
        if self.progress is not None:
            since, done_then = self._first_report = self._first_report or (self.elapsed(), done)
            pace = (self.elapsed() - since) / (done - done_then) if done > done_then else math.inf
            left = max(min(pace * (1 - done), self.seconds_left()), 0)
            self.progress(doing, min(max(done, self.elapsed() / self.budget), 1), left)

    def claim_checkpoint(self, overwrite: bool) -> None:
        """Fail before the work starts if checkpoints would replace a file that must stay."""
        if (path := self.checkpoint) is None:
            return
        kind = modelfile.output_kind("checkpoint")
        is_checkpoint = path.is_file() and modelfile.kind_of(path) == "checkpoint"
        try:
            outputs.claim(path, kind, overwrite or (self.resume and is_checkpoint))
        except FindlingError:
            if not is_checkpoint:
                raise
            raise FindlingError(
                f"{path} holds a training that is unfinished or still running. Carry on with "
                "--resume, delete that file to start afresh, or write elsewhere."
            ) from None

    def remove_checkpoint(self) -> None:
        """Unless it is another run's."""
        if self.checkpoint is not None:
            outputs.remove_claimed(self.checkpoint)

    def finish_checkpoint(self) -> None:
        """Keep it, but let a later training replace it."""
        if (path := self.checkpoint) and path.is_file() and outputs.may_write(path):
            modelfile.mark_finished(path)

    def save(self, state: Callable[[], StateDict], force: bool = False) -> None:
        """Write a checkpoint, but not so often that it slows the work."""
        before = self.elapsed()
        if self.checkpoint is not None and self._saves and (force or before >= self._next_save):
            contents, exam = state(), self.exam.to_state_dict()
            arrays = contents.arrays | {_EXAM + name: a for name, a in exam.arrays.items()}
            header = {
                "identity": self.identity,
                "cut_short": self.cut_short,
                "first_budget": str(self.first_budget),  # JSON has no infinity.
                "state": contents.header,
                "exam": exam.header,
            }
            try:
                modelfile.store(self.checkpoint, "checkpoint", StateDict(header, arrays))
                self.claim_checkpoint(overwrite=True)
            except FindlingError as error:  # The model is far smaller, and may still fit.
                cause = str(error)
                if isinstance(error, outputs.ConflictError):
                    error.spare.unlink()
                    cause = f"Another run is using {self.checkpoint}."
                log.warning("%s Training goes on without checkpoints.", cause)
                self._saves = False
            self._next_save = self.elapsed() + _WORK_BETWEEN_SAVES * (self.elapsed() - before)

    def saved(self) -> StateDict | None:
        """The state to resume from, if any. The exam goes back to how it stood then."""
        if not self.resume or self.checkpoint is None:
            return None
        if not self.checkpoint.exists():
            log.info("There is no checkpoint at %s, so training starts afresh.", self.checkpoint)
            return None
        stored = modelfile.read(self.checkpoint, "checkpoint")
        for name, value in self.identity.items():
            if stored.header["identity"].get(name) != value:
                raise FindlingError(
                    f"Cannot resume from {self.checkpoint}: the {name} changed since it was "
                    "written. Undo the change, or delete that file to start afresh."
                )
        self.claim_checkpoint(overwrite=False)
        self.cut_short = stored.header["cut_short"]
        self._first_budget = float(stored.header.get("first_budget", self.budget))
        arrays = dict(stored.arrays)
        answers = {
            n.removeprefix(_EXAM): arrays.pop(n) for n in stored.arrays if n.startswith(_EXAM)
        }
        self.exam.restore(StateDict(stored.header.get("exam", {}), answers))
        return StateDict(stored.header["state"], arrays)

    def catching_interrupt(self) -> AbstractContextManager[None]:
        """Ctrl-C or SIGTERM only sets `interrupted`. A further Ctrl-C stops the program."""

        def note() -> None:
            self.interrupted = True

        return catching_stop(note)
