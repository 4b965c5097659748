"""What a label file declares to be background, and what only looks so.

A picture with no boxes teaches a model that nothing in it is an object. That is wrong for a
picture that nobody has reviewed, for one whose objects gave no boxes, and in a region to ignore.
"""

from collections.abc import Sequence
from pathlib import Path

from findling.data.reading.diagnostics import MISSING, Diagnostics
from findling.data.reading.records import Annotation, ImageRecord, Labels
from findling.data.splits import bare_name
from findling.errors import FindlingError

UNREVIEWED = "unreviewed"
"""The field by which `detect` marks a picture where its model found nothing."""

_BACKGROUND = "Pictures with no boxes, taken as background"
_IGNORED = "Regions to ignore, kept as a crowd of each class"
_NOT_REVIEWED = "Pictures not taken as background, since only a model found them empty"
_NOT_BOXED = "Pictures not taken as background, since they have shapes that give no box"
_REMEDIES = {
    _NOT_REVIEWED: "a model found nothing in its pictures, and nobody has reviewed them. Draw "
    "their boxes or, if they are empty, give them as --negatives",
    _NOT_BOXED: "its shapes are points, lines or others that give no box. Draw boxes or polygons",
}
_IGNORE_LABELS = {"ignore", "dontcare", "ignoreregion", "ignoredregion"}


def is_usable(
    anns: Sequence[Annotation],
    path: Path,
    notes: Diagnostics,
    name: str = "",
    *,
    shapes: int = 0,
    unreviewed: bool = False,
) -> bool:
    """Whether a picture has boxes or is true background. Any other is counted in `notes`.

    Args:
        name: the picture, where the label file at `path` has many.
        shapes: how many regions the file has for it, with or without a box.
    """
    if anns or not (shapes or unreviewed):
        return True
    notes.add(_NOT_BOXED if shapes else _NOT_REVIEWED, f"{name} in {path}" if name else path)
    notes.set_aside.add(bare_name(name or path.stem))
    return False


def with_background(
    records: list[ImageRecord], path: Path, notes: Diagnostics, classes: Sequence[str] = ()
) -> Labels:
    """The labels of these records, with the background counted and regions to ignore marked."""
    if not records and not notes.faults and MISSING not in notes.cases:
        for kind in filter(notes.count, _REMEDIES):
            raise FindlingError(f"{path} labels no objects: {_REMEDIES[kind]}.")
    for record in records:
        if not record.annotations:
            notes.add(_BACKGROUND, record.picture)
    used = {ann.label for record in records for ann in record.annotations}
    declared = [name for name in classes if not _means_ignore(name)]
    if ignored := set(filter(_means_ignore, used)):
        real = sorted(used - ignored) or declared
        for record in records:
            _mark_ignored(record, ignored, real, notes)
    return Labels(records, declared)


def _means_ignore(label: str) -> bool:
    """As LabelMe's `__ignore__`, KITTI's `DontCare` and VisDrone's `ignored regions` do."""
    return "".join(filter(str.isalnum, label)).lower().removesuffix("s") in _IGNORE_LABELS


def _mark_ignored(
    record: ImageRecord, ignored: set[str], classes: Sequence[str], notes: Diagnostics
) -> None:
    """A region to ignore becomes a difficult crowd of every class, since matching goes by class."""
    regions = [ann for ann in record.annotations if ann.label in ignored]
    record.annotations = [ann for ann in record.annotations if ann.label not in ignored]
    for region in regions:
        notes.add(_IGNORED, f"{region.label} in {record.origin}")
        record.annotations += [
            region._replace(label=name, difficult=True, crowd=True) for name in classes
        ]
