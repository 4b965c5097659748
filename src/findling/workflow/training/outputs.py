"""The files that training writes, and how it ensures that the work is never lost."""

import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from findling.core import modelfile
from findling.core.outputs import ConflictError, check_output, is_stream, keep_earlier
from findling.data.dataset import Dataset
from findling.errors import FindlingError
from findling.runtime.progress import Progress
from findling.training.checkpoint import Checkpoint
from findling.workflow.model.model import Model
from findling.workflow.report.api import check_report
from findling.workflow.training.training_data import DataSource

_REPORT_SECONDS = 2.0


@dataclass(frozen=True)
class TrainOutputs:
    """The model file and the report of `train` or `compare`. Either may be None."""

    model: Path | None
    report: Path | None

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.model, self.report) if path]

    @property
    def seconds_to_write(self) -> float:
        return _REPORT_SECONDS if self.report else 0.0

    def claim(self, overwrite: bool, sources: Iterable[DataSource]) -> None:
        """Fail before the work starts if writing would fail or lose something."""
        inputs = [Path(source) for source in sources if not isinstance(source, Dataset)]
        if self.model:
            check_output(self.model, modelfile.output_kind("model"), overwrite, inputs)
        if self.report:
            check_report(self.report, overwrite, inputs)
        if self.model and self.report and self.model.resolve() == self.report.resolve():
            raise FindlingError(
                f"{self.report} is named for both the model and the report. Rename one."
            )

    def labels_folder(self, folder: Path | None) -> Path | None:
        """Where the labels of a boxed clip are kept: in `folder`, or else beside the model."""
        if folder is None and self.model:
            if is_stream(self.model):
                raise FindlingError(
                    f"Labels cannot go beside {self.model}. Name a folder with --save-labels."
                )
            folder = self.model.with_name(f"{self.model.stem}-labels")
        for output in self.paths:
            if folder and output.resolve().is_relative_to(folder.resolve()):
                raise FindlingError(f"{folder} is for the labels alone. Write {output} elsewhere.")
        return folder


def checkpoint_of(model_path: Path) -> Path | None:
    """The path `MODEL.checkpoint`, or None for a device, which has no folder to keep one in."""
    return None if is_stream(model_path) else model_path.with_name(f"{model_path.name}.checkpoint")


def store_model(model: Model, path: Path, progress: Progress, checkpoint: Checkpoint) -> None:
    """Write a model to its claimed `path` or, failing that, wherever there is room.

    The checkpoint is then deleted. An interrupted run leaves it, and replaces no earlier model.
    """
    if is_partial := progress.interrupted:
        keep_earlier(path)
    with progress.catching_interrupt():
        state = model.to_state_dict()
        try:
            modelfile.store(path, "model", state)
        except ConflictError:
            checkpoint.remove()
            raise
        except FindlingError as error:
            outcome = _rescue(state, path.name, checkpoint)
            raise FindlingError(f"{error} {outcome}".strip()) from error
        if not is_partial:
            checkpoint.remove()


def _rescue(state: modelfile.StateDict, name: str, checkpoint: Checkpoint) -> str:
    """Write to the temporary or the home folder. Returns a sentence on what became of the work."""
    for place in (tempfile.gettempdir, Path.home):
        with suppress(OSError, RuntimeError):  # There may be no such folder.
            folder = Path(tempfile.mkdtemp(prefix="findling-", dir=place()))
            with suppress(FindlingError):
                modelfile.store(folder / name, "model", state)
                return f"The model is in {folder / name} instead. Move it to a safe place."
            folder.rmdir()
    return "Then add --resume." if checkpoint.exists else ""
