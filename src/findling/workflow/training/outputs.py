"""Where training puts its model and its checkpoint, so that the work is never lost."""

import tempfile
from contextlib import suppress
from pathlib import Path

from findling.core import modelfile
from findling.core.outputs import ConflictError, is_stream, keep_earlier
from findling.errors import FindlingError
from findling.runtime.job import Job
from findling.workflow.model.model import Model


def checkpoint_of(model_path: Path) -> Path | None:
    """`MODEL.checkpoint`. A device has no folder to keep one in."""
    return None if is_stream(model_path) else model_path.with_name(f"{model_path.name}.checkpoint")


def store_model(model: Model, path: Path, job: Job) -> None:
    """Write a model to its claimed `path` or, failing that, wherever there is room.

    That of an interrupted job replaces no earlier model, and leaves the checkpoint.
    """
    if is_partial := job.interrupted:
        keep_earlier(path)
    with job.catching_interrupt():
        contents = model.to_state_dict()
        try:
            modelfile.store(path, "model", contents)
        except ConflictError:
            job.remove_checkpoint()
            raise
        except FindlingError as error:
            raise FindlingError(f"{error} {_rescue(contents, path.name, job)}".strip()) from error
        if not is_partial:
            job.remove_checkpoint()


def _rescue(contents: modelfile.StateDict, name: str, job: Job) -> str:
    """Tries the temporary folder and the home folder, and says what has become of the work."""
    for place in (tempfile.gettempdir, Path.home):
        with suppress(OSError, RuntimeError):  # There may be no such folder.
            folder = Path(tempfile.mkdtemp(prefix="findling-", dir=place()))
            with suppress(FindlingError):
                modelfile.store(folder / name, "model", contents)
                return f"The model is in {folder / name} instead. Move it to a safe place."
            folder.rmdir()
    return "Then add --resume." if job.checkpoint and job.checkpoint.is_file() else ""
