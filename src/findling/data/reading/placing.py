"""Which pixels a label file's numbers refer to: upright, rescaled or unturned ones."""

from findling.data.masks.mask import Placement
from findling.data.reading.diagnostics import Diagnostics
from findling.data.reading.image_size import quick_header
from findling.data.reading.records import ImageRecord, Size
from findling.errors import FindlingError
from findling.media.pictures.orientation import Orientation

_UPRIGHT_ASSUMED = (
    "Pictures with an EXIF turn whose boxes are taken to be on the upright picture, which "
    "`check -o sheet.png` lets you confirm"
)


def place(entry: ImageRecord, notes: Diagnostics) -> Placement:
    """Boxes refer to the upright picture, unless their stated size shows otherwise."""
    width, height, orientation = quick_header(entry.picture)[:3]
    turn_shows = entry.size and orientation.turn_size(width, height) != (width, height)
    if entry.marks and any(orientation) and not turn_shows:
        notes.add(_UPRIGHT_ASSUMED, entry.picture)
    if entry.fractions:
        return Placement(width, height, (width, height))
    if entry.size is None or entry.size == (width, height) or not entry.marks:
        return Placement(width, height)
    for turn in (Orientation(), orientation):
        size = turn.turn_size(width, height)
        if not _same_shape(entry.size, size):
            continue
        if entry.size != size:
            notes.add("Pictures whose boxes were rescaled from the stated size", entry.picture)
        if any(turn):
            notes.add("Pictures whose boxes were turned upright with them", entry.picture)
        return Placement(width, height, (size[0] / entry.size[0], size[1] / entry.size[1]), turn)
    raise FindlingError(
        f"{entry.origin} says that {entry.picture} is {entry.size[0]:g} x {entry.size[1]:g}, but "
        f"it is {width} x {height}. Use the picture that was labelled or, if the boxes fit this "
        "one, correct the stated size."
    )


def _same_shape(first: Size, second: Size) -> bool:
    """Whether one size is the other rescaled, give or take a pixel of the smaller."""
    close = abs(first[0] * second[1] - first[1] * second[0]) <= max(*first, *second)
    return close and min(first) >= 1
