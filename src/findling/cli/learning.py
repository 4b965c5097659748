"""What `train` and `compare` do before the work starts."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from findling.core.outputs import check_not_inputs, check_output
from findling.errors import FindlingError

if TYPE_CHECKING:
    from findling.data.dataset import Dataset

_EXIT_SECONDS, _REPORT_SECONDS = 0.5, 2.0


def began(report: Path | None) -> float:
    """When the budget starts: with Python itself, and earlier by the time to write the results."""
    closing = _EXIT_SECONDS + (_REPORT_SECONDS if report else 0)
    return time.monotonic() - time.process_time() - closing


def check_outputs(
    model: Path | None, report: Path | None, overwrite: bool, inputs: Sequence[Path]
) -> None:
    from findling.core.modelfile import output_kind
    from findling.report.paths import check_report

    if model:
        check_output(model, output_kind("model"), overwrite, inputs)
    if report:
        check_report(report, overwrite, inputs)
    if model and report and model.resolve() == report.resolve():
        raise FindlingError(f"{report} is named for both the model and the report. Rename one.")


def read_data(path: Path, split: str | None, images: Path | None, output: Path | None) -> "Dataset":
    """A data set, of which `output` is no part."""
    from findling.data.reading.api import read_labels
    from findling.data.reading.diagnostics import Diagnostics

    reading = read_labels(path, split, images, notes := Diagnostics())
    notes.report()
    if output and output.exists():
        check_not_inputs([output], reading.files_used())
    return reading.dataset


def read_training_set(
    paths: Sequence[Path],
    split: str | None,
    images: Path | None,
    negatives: Path | None,
    output: Path | None,
) -> "Dataset":
    from findling.data.selection import merge
    from findling.workflow.training.train import training_set

    pictures = training_set(merge(read_data(p, split, images, output) for p in paths), negatives)
    check_not_inputs(filter(None, [output]), (sample.path for sample in pictures))
    return pictures


def labels_folder(named: Path | None, model: Path, report: Path | None) -> Path:
    """Where the labels of a boxed clip go."""
    if not named and model.exists() and not model.is_file():
        raise FindlingError(f"Labels cannot go beside {model}. Name a folder with --save-labels.")
    folder = named or model.with_name(f"{model.stem}-labels")
    for output in filter(None, [model, report]):
        if output.resolve().is_relative_to(folder.resolve()):
            raise FindlingError(f"{folder} is for the labels alone. Write {output} elsewhere.")
    return folder
