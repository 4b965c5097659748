"""`findling convert`."""

import logging
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from findling.cli.options import Images, Overwrite, Split
from findling.errors import FindlingError

log = logging.getLogger(__name__)


def convert(
    data: Path,
    out: Path,
    /,
    *,
    to: str | None = None,
    copy_pictures: Annotated[bool, Parameter(show_default=False)] = False,
    split: Split = None,
    images: Images = None,
    overwrite: Overwrite = False,
) -> None:
    """Write labels in another format. The input is never changed.

    Args:
        data: A label file, or a folder of labels and pictures.
        out: A folder for voc, yolo and labelme; a file for the others.
        to: coco, voc, yolo, labelme, cvat, labelstudio, dlib or csv. Default: by the extension.
        copy_pictures: Copy the pictures too, to where that format expects them.
    """
    from findling.data.formats import coco, columns
    from findling.data.reading.api import read_labels
    from findling.data.reading.diagnostics import Diagnostics
    from findling.data.reading.extracted_images import is_cached
    from findling.data.writing.api import LabelOutput
    from findling.media.sources import absolute
    from findling.workflow.labels.convert import without_look_alikes, write_dataset

    to, notes = LabelOutput.choose(out, to).format, Diagnostics()
    reading = read_labels(data, split, images, notes)
    notes.report()
    dataset = without_look_alikes(reading.dataset) if to == "yolo" else reading.dataset
    # A trainer given the original folder would take the frames left out for background.
    copy_pictures |= len(dataset) < len(reading.dataset)
    # Labels must not point into a cache that may be deleted.
    copy_pictures |= any(is_cached(sample.path) for sample in dataset)
    inputs = reading.inputs()
    if columns.is_converted(out):  # One that lies among the labels, unread, is only a digest.
        inputs = [path for path in inputs if path != absolute(out)] + reading.files_used()
    keeps_ids = to == "coco" and reading.formats == [coco.NAME]
    ids = coco.read_ids(reading.label_files, reading.layout) if keeps_ids else None
    write_dataset(
        dataset,
        out,
        to,
        inputs,
        copy_pictures=copy_pictures,
        overwrite=overwrite,
        ids=ids,
    )
    boxes = sum(len(sample.boxes) for sample in dataset)
    log.info("Wrote %s. Pictures: %d. Boxes read: %d.", out, len(dataset), boxes)
    lost_ids = "the objects' ids" if keeps_ids else "ids"
    log.info("Any scores, keypoints, other attributes and %s were not carried over.", lost_ids)
    if data.is_dir() and out.resolve().is_relative_to(data.resolve()):
        _warn_if_shadowed(data, split, images, reading.formats)
    if not copy_pictures and to in ("coco", "voc", "yolo", "cvat"):
        log.info("It does not say where the pictures are: read it with --images.")


def _warn_if_shadowed(
    data: Path, split: str | None, images: Path | None, formats: list[str]
) -> None:
    """After writing into the folder `data`, whose labels were in `formats`."""
    from findling.data.reading.api import read_labels
    from findling.data.reading.diagnostics import Diagnostics

    try:
        if read_labels(data, split, images, Diagnostics()).formats != formats:
            log.warning("Reading %s again gives the new labels, and passes over its table.", data)
    except FindlingError:
        log.warning("%s now holds two sets of labels. Move one out before you read it again.", data)
