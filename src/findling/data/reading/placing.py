"""Which pixels a label file's numbers refer to: upright, rescaled or unturned ones."""

from findling.data.masks.mask import LabelTransform
from findling.data.reading.diagnostics import Diagnostics
from findling.data.reading.image_size import quick_header
from findling.data.reading.records import ImageRecord, Size
from findling.errors import FindlingError
from findling.media.pictures.orientation import Orientation

_UPRIGHT_ASSUMED = (
    "Pictures with an EXIF turn whose boxes are taken to be on the upright picture, which "
    "`check -o sheet.png` lets you confirm"
)


def label_transform(record: ImageRecord, notes: Diagnostics) -> LabelTransform:
    """The map onto the upright picture. Only a stated size shows that boxes need one."""
    width, height, orientation = quick_header(record.picture)[:3]
    turn_shows = record.size and orientation.upright_size(width, height) != (width, height)
    if record.annotations and any(orientation) and not turn_shows:
        notes.add(_UPRIGHT_ASSUMED, record.picture)
    if record.fractions:
        return LabelTransform(width, height, (width, height))
    if record.size is None or record.size == (width, height) or not record.annotations:
        return LabelTransform(width, height)
    for turn in (Orientation(), orientation):
        size = turn.upright_size(width, height)
        if not _same_shape(record.size, size):
            continue
        if record.size != size:
            notes.add("Pictures whose boxes were rescaled from the stated size", record.picture)
        if any(turn):
            notes.add("Pictures whose boxes were turned upright with them", record.picture)
        return LabelTransform(
            width, height, (size[0] / record.size[0], size[1] / record.size[1]), turn
        )
    raise FindlingError(
        f"{record.origin} says that {record.picture} is {record.size[0]:g} x {record.size[1]:g}, "
        f"but it is {width} x {height}. Use the picture that was labelled or, if the boxes fit "
        "this one, correct the stated size."
    )


def _same_shape(first: Size, second: Size) -> bool:
    """Whether one size is the other rescaled, give or take a pixel of the smaller."""
    close = abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second)
    return close and min(first) >= 1
