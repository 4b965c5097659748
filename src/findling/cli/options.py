"""Options that several commands share."""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

Split = Annotated[str | None, Parameter(help="The split of the data to use.")]
Images = Annotated[Path | None, Parameter(help="The folder of the pictures that the labels name.")]
Config = Annotated[Path | None, Parameter(help="A TOML file of settings.")]
Assignments = Annotated[
    tuple[str, ...],
    Parameter(name="--set", help="A setting, as KEY=VALUE. May be repeated.", show_default=False),
]
Threads = Annotated[
    int | None,
    Parameter(
        help="The most threads to use. Default: every core.", validator=validators.Number(gte=1)
    ),
]
Cluster = Annotated[
    str | None, Parameter(help="A Dask scheduler whose workers do the work, as in tcp://HOST:8786.")
]
Resume = Annotated[
    bool, Parameter(help="Carry on from where the same command was stopped.", show_default=False)
]
Device = Annotated[
    str,
    Parameter(
        help="Where networks train: cpu, cuda or mps. Default: the best there is.",
        show_default=False,
    ),
]
Goal = Annotated[
    str,
    Parameter(help="What the threshold is for: f1, count, or as in recall=0.9 or precision=0.95."),
]
Negatives = Annotated[
    Path | None, Parameter(help="A folder of pictures that hold none of the objects.")
]
Report = Annotated[Path | None, Parameter(help="An HTML page to write, with curves and mistakes.")]
Json = Annotated[bool, Parameter(help="Print JSON instead of a table.", show_default=False)]
Overwrite = Annotated[bool, Parameter(help="Replace a label file that exists.", show_default=False)]
Threshold = Annotated[
    float | None,
    Parameter(
        help="The lowest score to keep, from 0 to 1. Default: the model's own.",
        validator=validators.Number(gte=0, lte=1),
    ),
]
Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]
Start = Annotated[str | None, Parameter(help="Where to start in a video: seconds, or as in 1:05.")]
End = Annotated[str | None, Parameter(help="Where to stop in a video. Default: at its end.")]
Fps = Annotated[
    float | None,
    Parameter(help="Frames a second, for a folder of frames or in place of a video's own times."),
]


def limit_threads(threads: int | None) -> None:
    """Call before NumPy is imported. Our pool does the sharing out, so BLAS gets one thread."""
    if threads is not None:
        os.environ["FINDLING_THREADS"] = str(threads)
    for pool in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[pool] = "1"
