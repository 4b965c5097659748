"""`findling export`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from findling.cli.loading import load_model
from findling.cli.options import Assignments, Config, Threads, limit_threads
from findling.cli.progress import tell
from findling.core.outputs import check_writable


def export(
    model: Path,
    /,
    *,
    output: Annotated[Path, Parameter(name=["--output", "-o"])],
    config: Config = None,
    assignments: Assignments = (),
    threads: Threads = None,
) -> None:
    """Write a network as an ONNX file that runs without Findling.

    Args:
        model: A Findling model of a network, or a Darknet .cfg or .weights file.
        output: The file to write, such as model.onnx.
    """
    limit_threads(threads)
    from findling.workflow import exporting

    check_writable(output, [model])
    exporting.export(load_model(model, config, assignments), output)
    tell(f"Wrote {output}, and checked it against the model.")
