"""Writing pictures with a mark in their metadata, by which later runs recognise them."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngInfo

from findling.core.outputs import MARK_PREFIX, OutputKind, has_mark, mark_of, replacing
from findling.errors import FindlingError

_JPEG_QUALITY = 92
_DRAWING_MARK = mark_of("drawing")
_WITHOUT_METADATA = (".bmp", ".pbm", ".pgm", ".ppm", ".pnm")
_XMP = '<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="{}"/>'

DRAWING = OutputKind("a drawing", partial(has_mark, mark=_DRAWING_MARK))


def is_our_picture(path: Path) -> bool:
    """Whether it is a drawing, a crop or a label image. It reads little, as files are many."""
    if path.suffix.lower() not in (".png", ".jpg", ".jpeg", ".tif", ".tiff"):
        return False
    with suppress(OSError), path.open("rb", buffering=0) as file:
        return MARK_PREFIX.encode() in file.read(256)
    return False


def save_picture(image: Image.Image, path: Path, mark: str = _DRAWING_MARK) -> None:
    (text := PngInfo()).add_text("Software", mark)
    # Each of Pillow's formats takes the fields that it knows.
    metadata = {"pnginfo": text, "comment": mark, "software": mark}
    if path.suffix.lower() in (".webp", ".avif"):
        metadata["xmp"] = _XMP.format(mark).encode()
    try:
        with replacing(path) as draft:
            image.save(draft, None, quality=_JPEG_QUALITY, **metadata)
            if path.suffix.lower() in _WITHOUT_METADATA:  # Readers stop after the last pixel.
                with draft.open("ab") as file:
                    file.write(f"\n{mark}".encode())
    except (KeyError, ValueError) as error:  # Pillow knows no such format, or cannot write it.
        raise FindlingError(f"Cannot write a picture to {path}. End it in .png or .jpg.") from error
