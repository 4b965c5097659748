"""Options that several commands share."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, Token, validators

from findling.media.addresses import as_source


def _source(_: type, tokens: Sequence[Token]) -> Path:
    return as_source(tokens[0].value)


def _sources(_: type, tokens: Sequence[Token]) -> list[Path]:
    return [as_source(token.value) for token in tokens]


# A plain `Path` would change a camera's address, and print its password.
Source = Annotated[Path, Parameter(converter=_source)]
Sources = Annotated[list[Path], Parameter(converter=_sources)]

Split = Annotated[
    str | None,
    Parameter(help="Read only this split: train, val, test or trainval.", metavar="NAME"),
]
Images = Annotated[
    Path | None,
    Parameter(
        help="The folder that holds the pictures, if they are not near the labels.", metavar="DIR"
    ),
]
Classes = Annotated[
    tuple[str, ...],
    Parameter(help="Keep only these classes.", metavar="A,B", show_default=False),
]
Rename = Annotated[
    tuple[str, ...],
    Parameter(
        help="Give a class another name, which merges classes that share it. "
        "'*=NEW' renames them all. May be repeated.",
        metavar="OLD=NEW",
        show_default=False,
    ),
]
Config = Annotated[
    Path | None, Parameter(help="Read settings from this TOML file.", metavar="FILE")
]
Assignments = Annotated[
    tuple[str, ...],
    Parameter(
        name="--set",
        help="Change one setting. This overrides --config, and may be repeated.",
        metavar="KEY=VALUE",
        show_default=False,
    ),
]
Threads = Annotated[
    int | None,
    Parameter(
        help="The maximum number of threads. Default: one for each core.",
        metavar="N",
        validator=validators.Number(gte=1),
    ),
]
Cluster = Annotated[
    str | None,
    Parameter(
        help="Run on a Dask cluster. Give its scheduler's address, such as tcp://HOST:8786.",
        metavar="ADDRESS",
    ),
]
Resume = Annotated[
    bool, Parameter(help="Continue from where the same command was stopped.", show_default=False)
]
Device = Annotated[
    str,
    Parameter(
        help="The device that trains neural networks: cpu, cuda or mps. "
        "Default: a GPU if one works, or else the CPU.",
        metavar="NAME",
        show_default=False,
    ),
]
Goal = Annotated[
    str,
    Parameter(
        help="What the score threshold is chosen for: the best F1 score (f1), accurate counts "
        "(count), or a target such as recall=0.9 or precision=0.95.",
        metavar="GOAL",
    ),
]
Negatives = Annotated[
    Path | None,
    Parameter(
        help="A folder of background pictures, which contain none of the objects.", metavar="DIR"
    ),
]
Report = Annotated[
    Path | None,
    Parameter(help="Write an HTML report with curves and the model's mistakes.", metavar="FILE"),
]
Json = Annotated[bool, Parameter(help="Print JSON instead of a table.", show_default=False)]
Overwrite = Annotated[
    bool, Parameter(help="Replace output files that already exist.", show_default=False)
]
Threshold = Annotated[
    float | None,
    Parameter(
        help="Keep detections with at least this score, from 0 to 1. "
        "Default: the threshold stored in the model.",
        metavar="SCORE",
        validator=validators.Number(gte=0, lte=1),
    ),
]
Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]
RequiredOutput = Annotated[Path, Parameter(name=["--output", "-o"])]
Start = Annotated[
    str | None,
    Parameter(
        help="Where to start in a video, in seconds or as a time such as 1:05.", metavar="TIME"
    ),
]
End = Annotated[
    str | None, Parameter(help="Where to stop in a video. Default: at its end.", metavar="TIME")
]
Fps = Annotated[
    float | None,
    Parameter(
        help="The frame rate of a folder of frames. For a video, it replaces the timestamps.",
        metavar="RATE",
    ),
]


def limit_threads(threads: int | None) -> None:
    """Call before NumPy is imported. Our own pool divides the work, so BLAS gets one thread."""
    if threads is not None:
        os.environ["FINDLING_THREADS"] = str(threads)
    for pool in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[pool] = "1"
