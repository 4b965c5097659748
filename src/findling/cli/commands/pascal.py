"""`findling pascal`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from findling.cli import options
from findling.cli.learning import settings_for
from findling.cli.loading import load_model
from findling.cli.progress import showing_progress, tell


def pascal(
    devkit: Path,
    name: Annotated[str, Parameter(name="CLASS")],
    /,
    *,
    output: options.RequiredOutput,
    year: int | None = None,
    split: str = "test",
    model: Path | None = None,
    seed: int = 0,
    resume: Annotated[bool, Parameter(show_default=False)] = False,
    config: options.Config = None,
    assignments: options.Assignments = (),
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train and test one class on a PASCAL VOCdevkit, as voc-release5 does.

    Args:
        devkit: The VOCdevkit folder.
        name: The class, such as car.
        output: The folder for the model and the result file.
        year: The year of the challenge. Default: 2007, or the devkit's only one.
        split: What to test on: test, or val, which is then not trained on.
        model: A model to test, instead of training one. Settings are then those of detection.
        seed: The same seed gives the same model.
        resume: Carry on training from where the same command was stopped.
    """
    options.limit_threads(threads)
    from findling.workflow.evaluation import pascal as workflow

    loaded = load_model(model, config, assignments) if model else None
    settings = {} if model else settings_for(workflow.pascal, config, assignments)
    with showing_progress() as progress:
        run = workflow.pascal(
            devkit,
            name,
            output,
            year=year,
            split=split,
            model=loaded,
            seed=seed,
            resume=resume,
            overwrite=overwrite,
            progress=progress,
            **settings,
        )
    tell(f"Wrote {run.results}.")
    if run.ap is None:
        tell(f"There is no AP, since the {split} split is not labelled, or shows no {name}.")
    else:
        print(f"Protocol: {run.protocol}\nAP of {name}: {run.ap:.4f}")
