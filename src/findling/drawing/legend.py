"""A legend of colours and counts. It lies below the picture, where it hides nothing."""

from PIL import Image, ImageDraw

from findling.drawing.canvas import BACKGROUND, TEXT_COLOUR, Colour, font, font_size

_MAX_CLASSES = 30


def add_legend(
    image: Image.Image, counts: dict[str, int], colours: dict[str, Colour]
) -> Image.Image:
    """A taller copy of the picture, with a strip that gives the count of each class."""
    size = font_size(image.size) + 2
    letters, gap, pitch = font(size), size // 2, size * 3 // 2
    placed, x, y = [], gap, image.height + gap // 2
    for text, colour in _entries(counts, colours):
        indent = size if colour else 0
        text = _shortened(text, size, image.width - indent - gap)
        length = indent + round(letters.getlength(text))
        if x > gap and x + length > image.width:
            x, y = gap, y + pitch
        placed.append((x, y + pitch // 2, indent, text, colour))
        x += length + size

    extended = Image.new("RGB", (image.width, y + pitch + gap // 2), BACKGROUND)
    extended.paste(image)
    pen, half = ImageDraw.Draw(extended), size // 3
    for x, middle, indent, text, colour in placed:
        if colour:
            pen.rectangle((x, middle - half, x + 2 * half, middle + half), colour)
        pen.text((x + indent, middle), text, TEXT_COLOUR, letters, "lm")
    return extended


def _entries(counts: dict[str, int], colours: dict[str, Colour]) -> list[tuple[str, Colour | None]]:
    """The commonest classes in their own order, and then the total if that says more."""
    listed = set(sorted(counts, key=lambda name: -counts[name])[:_MAX_CLASSES])
    entries: list[tuple[str, Colour | None]] = [
        (f"{' '.join(name.split())}: {count}", colours[name])
        for name, count in counts.items()
        if name in listed
    ]
    if others := sum(count for name, count in counts.items() if name not in listed):
        entries.append((f"others: {others}", None))
    if len(counts) != 1:
        entries.append((f"total: {sum(counts.values())}", None))
    return entries


def _shortened(entry: str, size: int, width: int) -> str:
    """The entry, with as much cut from the end of its name as it takes for the count to show."""
    name, _, count = entry.rpartition(": ")
    kept = min(len(name), width)
    while kept > 0 and font(size).getlength(entry) > width:
        kept -= 1
        entry = f"{name[:kept]}…: {count}"
    return entry
