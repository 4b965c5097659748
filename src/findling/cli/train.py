"""`findling train`."""

import logging
import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from findling.cli.options import (
    Assignments,
    Config,
    Device,
    Goal,
    Images,
    Negatives,
    Split,
    Threads,
    limit_threads,
)
from findling.cli.progress import showing_progress
from findling.core.outputs import check_writable

log = logging.getLogger(__name__)

_EXIT_SECONDS = 0.5  # Of the budget, kept for writing the model and leaving.


def train(
    data: list[Path],
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    method: str = "auto",
    budget: float | None = None,
    goal: Goal = "f1",
    negatives: Negatives = None,
    seed: int = 0,
    resume: Annotated[bool, Parameter(show_default=False)] = False,
    split: Split = None,
    images: Images = None,
    config: Config = None,
    assignments: Assignments = (),
    threads: Threads = None,
    device: Device = "auto",
) -> None:
    """Learn a model from labelled pictures.

    Args:
        data: Label files, or folders of labels and pictures.
        output: The model file to write.
        method: auto, finder, dpm, ssd, yolo1, yolo2 or heatmap.
        budget: The most seconds to take. Default: auto picks one; other methods have none.
        seed: The same seed gives the same model, unless a budget cuts training short.
        resume: Carry on from where the same command was stopped.
    """
    started = time.monotonic() - time.process_time()  # Python's own start counts too.
    limit_threads(threads)
    from findling.core.modelfile import check_replaceable
    from findling.core.settings import gather
    from findling.data.reading import read_dataset
    from findling.data.selection import merge
    from findling.runtime.job import Job
    from findling.workflow.training import TrainingInterrupted, run_training, training_set

    check_writable(output)
    check_replaceable(output)
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    job = Job(seed, began=started - _EXIT_SECONDS, resume=resume, device=device)
    if output.is_file() or not output.exists():  # A device has no folder to keep one in.
        job.checkpoint = checkpoint
    settings = gather(config, assignments)
    labelled = merge(read_dataset(path, split=split, images=images) for path in data)
    pictures = training_set(labelled, negatives)
    try:
        with showing_progress() as job.progress:
            model = run_training(pictures, method, budget, settings, job, goal)
    except TrainingInterrupted as interruption:
        spare = output.with_stem(f"{output.stem}.interrupted") if output.is_file() else output
        interruption.model.save(spare)
        log.warning("Stopped. The best model so far is %s. Carry on with --resume.", spare)
        raise
    model.save(output)
    checkpoint.unlink(missing_ok=True)
    log.info(
        "Wrote %s after %.0f s. Pictures: %d. Classes: %s.",
        *(output, time.monotonic() - started, len(pictures), ", ".join(model.classes)),
    )
    log.info("%s", model.verdict)
