"""Writing a model's labels into a folder in which some pictures have labels already."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from findling.core.outputs import LABELS, claim, keep_earlier
from findling.data.reading.diagnostics import Diagnostics
from findling.data.reading.locate_images import ImageLocator
from findling.data.writing.api import LabelOutput
from findling.errors import FindlingError
from findling.media.sources import Source, absolute

log = logging.getLogger(__name__)


def keeping_existing_labels(
    output: LabelOutput, sources: Sequence[Source], classes: Sequence[str], resumed: bool
) -> LabelOutput:
    """The output for the pictures without labels. A `resumed` run may have labelled them all."""
    labelled = 0
    for file in filter(Path.is_file, map(output.file_of, sources)):
        keep_earlier(file)
        labelled += 1
    if labelled == len(sources) and not resumed:
        raise FindlingError(
            f"Every picture has labels in {output.path} already, and they stay as they are. "
            "Write to another folder."
        )
    if labelled:
        log.info("Pictures whose labels in %s stay as they are: %d.", output.path, labelled)
    lists = list(output.targets([]))
    numbering = None
    if lists and (labelled or lists[0].is_file()):
        numbering = _yolo_classes(lists[0], classes)
        claim(lists[0], LABELS, overwrite=True)  # It gets the very names that it has.
    return replace(output, labelled=labelled, numbering=numbering)


def _yolo_classes(own_list: Path, classes: Sequence[str]) -> tuple[str, ...]:
    """The classes in the order of the labels that are there, since YOLO's rows hold numbers."""
    from findling.data.formats import yolo_config

    folder = absolute(own_list.parent)
    top = next((at.parent for at in (folder, folder.parent) if at.name.lower() == "labels"), folder)
    file = yolo_config.names_file(folder, ImageLocator(top, None, Diagnostics()))
    if file is None:
        raise FindlingError(
            f"Nothing says what the class numbers in {own_list.parent} mean. List their names in "
            f"{own_list}, one on each line, or write to another folder."
        )
    names = yolo_config.read_names(file)
    ordered = tuple(names.get(number, "") for number in range(len(names)))
    if not all(ordered):
        raise FindlingError(f"{file} skips a class number. Name it, or write to another folder.")
    if missing := [name for name in classes if name not in ordered]:
        raise FindlingError(
            f"{file} does not list the model's class {missing[0]!r}. Add it at the end, or write "
            "to another folder."
        )
    return ordered
