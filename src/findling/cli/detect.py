"""`findling detect`."""

import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from findling.cli.loading import load_model
from findling.cli.options import Assignments, Config, Overwrite, Threads, limit_threads
from findling.core.errors import FindlingError

log = logging.getLogger(__name__)


def detect(
    model: Path,
    sources: list[Path],
    /,
    *,
    output: Annotated[Path | None, Parameter(name=["--output", "-o"])] = None,
    to: str | None = None,
    threshold: Annotated[float | None, Parameter(validator=validators.Number(gte=0, lte=1))] = None,
    draw: Path | None = None,
    counts: Path | None = None,
    crops: Path | None = None,
    config: Config = None,
    assignments: Assignments = (),
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Find objects in pictures.

    Args:
        model: A Findling model, or a voc-release5 .mat file.
        sources: Pictures, and folders to search for pictures.
        output: A .csv or .json file, or a folder for voc and yolo. Default: standard output.
        to: The format: csv, coco, voc or yolo. Default: by the extension of the output.
        threshold: The lowest score to keep, from 0 to 1. Default: the model's own.
        draw: A folder for pictures with the results drawn in, or a file for a single picture.
        counts: A CSV file for the number of objects of each class in each picture.
        crops: A folder for a small picture of each object.
    """
    limit_threads(threads)
    from findling.data.writing import LabelOutput
    from findling.media.sources import expand_sources
    from findling.workflow.destinations import Destinations
    from findling.workflow.detection import detect_all, shots_of

    destinations = Destinations(LabelOutput.choose(output, to), draw, counts, crops)
    files = expand_sources(sources, outputs=destinations.picture_folders)
    loaded = load_model(model, config, assignments)
    destinations.check(files, [model, *sources, *filter(None, [config])], overwrite)
    tally = detect_all(loaded, shots_of(files), threshold, destinations)
    log.info("Pictures searched: %d. Objects found: %d.", tally.pictures, tally.objects)
    if tally.failures:
        raise FindlingError(f"{tally.failures} of {len(files)} pictures failed, as listed above.")
