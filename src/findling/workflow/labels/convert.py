"""Converting labels from one format to another."""

import logging
from pathlib import Path

from findling.core.classes import ClassList, Renaming
from findling.data.formats import coco, columns
from findling.data.reading.api import read_labels
from findling.data.reading.diagnostics import Diagnostics
from findling.data.writing.api import LabelOutput
from findling.data.writing.datasets import write_samples
from findling.errors import FindlingError
from findling.media.sources import absolute

log = logging.getLogger(__name__)

_WITHOUT_PICTURE_PATHS = ("coco", "voc", "yolo", "cvat")


def convert_labels(
    data: Path,
    out: Path,
    to: str | None,
    *,
    split: str | None,
    images: Path | None,
    classes: ClassList = None,
    rename: Renaming = None,
    copy_pictures: bool,
    overwrite: bool,
) -> None:
    """Read and save labels. Unlike `Dataset.save`, it keeps COCO's ids and guards the folder."""
    to, notes = LabelOutput.choose(out, to).format, Diagnostics()
    reading = read_labels(data, split, images, notes)
    notes.report()
    dataset, inputs = reading.dataset.select_classes(classes, rename), reading.inputs()
    if columns.is_converted(out):  # One that lies among the labels, unread, is only a digest.
        inputs = [path for path in inputs if path != absolute(out)] + reading.files_used()
    keeps_ids = to == "coco" and reading.formats == [coco.NAME]
    samples, has_pictures = write_samples(
        dataset.samples,
        dataset.classes,
        out,
        to,
        copy_pictures=copy_pictures,
        overwrite=overwrite,
        inputs=inputs,
        ids=coco.read_ids(reading.label_files, reading.locator) if keeps_ids else None,
    )
    boxes = sum(len(sample.boxes) for sample in samples)
    log.info("Wrote %s. Pictures: %d. Boxes read: %d.", out, len(samples), boxes)
    lost_ids = "the objects' ids" if keeps_ids else "ids"
    log.info("Any scores, keypoints, other attributes and %s were not carried over.", lost_ids)
    if data.is_dir() and out.resolve().is_relative_to(data.resolve()):
        _warn_if_shadowed(data, split, images, reading.formats)
    if not has_pictures and to in _WITHOUT_PICTURE_PATHS:
        log.info("It does not say where the pictures are: read it with --images.")


def _warn_if_shadowed(
    data: Path, split: str | None, images: Path | None, formats: list[str]
) -> None:
    """After writing into the folder `data`, whose labels were in `formats`."""
    try:
        if read_labels(data, split, images, Diagnostics()).formats != formats:
            log.warning("Reading %s again gives the new labels, and passes over the old.", data)
    except FindlingError:
        log.warning("%s now holds two sets of labels. Move one out before you read it again.", data)
