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
    Parameter(help="The only split to read: train, val, test or trainval.", metavar="NAME"),
]
Images = Annotated[
    Path | None,
    Parameter(help="The folder of the pictures, if it is not near the labels.", metavar="DIR"),
]
Config = Annotated[Path | None, Parameter(help="A TOML file of settings.", metavar="FILE")]
Assignments = Annotated[
    tuple[str, ...],
    Parameter(
        name="--set", help="A setting. May be repeated.", metavar="KEY=VALUE", show_default=False
    ),
]
Threads = Annotated[
    int | None,
    Parameter(
        help="The most threads to use. Default: every core.",
        metavar="N",
        validator=validators.Number(gte=1),
    ),
]
Cluster = Annotated[
    str | None,
    Parameter(
        help="A Dask scheduler whose workers do the work, as in tcp://HOST:8786.", metavar="ADDRESS"
    ),
]
Resume = Annotated[
    bool, Parameter(help="Carry on from where the same command was stopped.", show_default=False)
]
Device = Annotated[
    str,
    Parameter(
        help="Where networks train: cpu, cuda or mps. Default: the best there is.",
        metavar="NAME",
        show_default=False,
    ),
]
Goal = Annotated[
    str,
    Parameter(
        help="What the threshold is for: f1, count, or as in recall=0.9 or precision=0.95.",
        metavar="GOAL",
    ),
]
Negatives = Annotated[
    Path | None,
    Parameter(help="A folder of pictures that hold none of the objects.", metavar="DIR"),
]
Report = Annotated[
    Path | None, Parameter(help="An HTML page to write, with curves and mistakes.", metavar="FILE")
]
Json = Annotated[bool, Parameter(help="Print JSON instead of a table.", show_default=False)]
Overwrite = Annotated[bool, Parameter(help="Replace outputs that exist.", show_default=False)]
Threshold = Annotated[
    float | None,
    Parameter(
        help="The lowest score to keep, from 0 to 1. Default: the model's own.",
        metavar="SCORE",
        validator=validators.Number(gte=0, lte=1),
    ),
]
Output = Annotated[Path | None, Parameter(name=["--output", "-o"])]
Start = Annotated[
    str | None, Parameter(help="Where to start in a video: seconds, or as in 1:05.", metavar="TIME")
]
End = Annotated[
    str | None, Parameter(help="Where to stop in a video. Default: at its end.", metavar="TIME")
]
Fps = Annotated[
    float | None,
    Parameter(
        help="Frames a second, for a folder of frames or in place of a video's own times.",
        metavar="RATE",
    ),
]


def limit_threads(threads: int | None) -> None:
    """Call before NumPy is imported. Our pool does the sharing out, so BLAS gets one thread."""
    if threads is not None:
        os.environ["FINDLING_THREADS"] = str(threads)
    for pool in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[pool] = "1"
