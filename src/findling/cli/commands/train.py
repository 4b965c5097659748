"""`findling train`."""

import logging
import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from findling.cli import options
from findling.cli.learning import began, check_outputs, labels_folder, read_data, read_training_set
from findling.cli.points import Points, read_points
from findling.cli.progress import showing_progress

log = logging.getLogger(__name__)


def train(
    data: options.Sources,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    box: Points = (),
    label: Annotated[tuple[str, ...], Parameter(metavar="NAME", show_default=False)] = (),
    start: options.Start = None,
    end: options.End = None,
    fps: options.Fps = None,
    save_labels: Annotated[Path | None, Parameter(metavar="DIR")] = None,
    method: str = "auto",
    budget: float | None = None,
    goal: options.Goal = "f1",
    report: options.Report = None,
    negatives: options.Negatives = None,
    seed: int = 0,
    resume: options.Resume = False,
    split: options.Split = None,
    images: options.Images = None,
    config: options.Config = None,
    assignments: options.Assignments = (),
    threads: options.Threads = None,
    device: options.Device = "auto",
    cluster: options.Cluster = None,
    overwrite: Annotated[bool, Parameter(show_default=False)] = False,
) -> None:
    """Learn a model from labelled pictures, or from one box in a video.

    Args:
        data: Label files, or folders of labels and pictures. With --box, the first is a video
            or a folder of frames.
        output: The model file to write.
        box: The object to learn, in the video's frame at --start. May be repeated.
        label: The class of all the boxes or, repeated, of each. Default: object.
        save_labels: The folder for the labels and frames that --box leads to. Default: the
            model's name, ending in -labels.
        method: auto, finder, dpm, ism, ssd, yolo1, yolo2, heatmap or udn.
        budget: The most seconds to take. Default: auto picks one; other methods have none.
        seed: The same seed gives the same model, unless a budget cuts training short.
        cluster: A Dask scheduler whose workers search for a dpm's examples.
        overwrite: Replace outputs that are not Findling's own, an unfinished training's
            checkpoint, and the labels that an earlier --box led to.
    """
    clock, launched = began(report), time.monotonic() - time.process_time()
    options.limit_threads(threads)
    from findling.core.settings import gather
    from findling.runtime.job import Job
    from findling.runtime.parallel.pool import open_pool
    from findling.workflow.training.outputs import checkpoint_of, store_model
    from findling.workflow.training.train import (
        TrainingInterrupted,
        check_boxless,
        check_plan,
        clip_set,
        run_training,
    )

    check_outputs(output, report, overwrite, [*data, *filter(None, [config])])
    job = Job(seed, began=clock, checkpoint=checkpoint_of(output), resume=resume, device=device)
    job.claim_checkpoint(overwrite)
    settings = gather(config, assignments)
    if box:
        from findling.workflow.from_box.labelling import BoxedClip
        from findling.workflow.video.span import Span

        check_plan(method, budget, settings, seed, goal)
        clip = BoxedClip.of(data[0], read_points("--box", box), label, Span.of(start, end, fps))
        folder = labels_folder(save_labels, output, report)
        more = {path: read_data(path, split, images, output) for path in data[1:]}
        with showing_progress() as job.progress:
            pictures, budget = clip_set(
                clip, folder, job, method, budget, negatives, overwrite, more
            )
    else:
        check_boxless(data[0], label=label, start=start, end=end, fps=fps, save_labels=save_labels)
        pictures = read_training_set(data, split, images, negatives, output)
    try:
        with open_pool(cluster) as job.pool, showing_progress() as job.progress:
            model = run_training(pictures, method, budget, settings, job, goal)
    except TrainingInterrupted as interruption:
        where = "beside" if output.is_file() else "in"
        store_model(interruption.model, output, job)
        log.warning(
            "Stopped. The best model so far is %s %s. Carry on with --resume.", where, output
        )
        raise
    store_model(model, output, job)
    log.info(
        "Wrote %s after %.0f s. Pictures: %d. Classes: %s.",
        *(output, time.monotonic() - launched, len(pictures), ", ".join(model.classes)),
    )
    log.info("%s", model.verdict)
    if box:
        log.info("Next, correct the labels in %s, and train on that folder.", folder)
    if report:
        from findling.report.pages import report_training
        from findling.workflow.evaluation.evaluate import validation_details

        report_training(report, output.name, model, validation_details(model, pictures, job.exam))
