"""Label images: a TIFF for each picture, in which a pixel holds the number of its object."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from findling.core.detections import Detections
from findling.core.outputs import (
    LABELS,
    OutputKind,
    check_not_inputs,
    check_writable,
    claim,
    mark_of,
    replacing,
)
from findling.errors import FindlingError
from findling.media.addresses import is_camera
from findling.media.pictures.writing import is_our_picture
from findling.media.sources import Source, walk
from findling.media.video.footage import is_footage

_LABEL_IMAGE = OutputKind("a label image", is_our_picture)
_FRAME_ENDING = re.compile(r"-\d{6,}\.tif$")


def label_image_path(folder: Path, source: Source, frame: int | None = None) -> Path:
    """The label image of a picture, or of one `frame` of a video or stack."""
    if frame is not None:
        return folder / f"{source.name}-{frame:06d}.tif"
    # Added, not swapped, so that those of a.tif and a.png stay apart.
    is_tiff = source.name.suffix.lower() in (".tif", ".tiff")
    return folder / f"{source.name}{'' if is_tiff else '.tif'}"


def claim_label_images(
    folder: Path, sources: Sequence[Source], inputs: Iterable[Path], overwrite: bool
) -> None:
    """Fail now if a label image could not be written, or would lose something."""
    check_writable(folder / "masks.tif")
    targets: dict[Path, OutputKind] = {}
    for source in sources:
        # What a camera saw cannot be searched again.
        kind = LABELS if is_camera(source.path) else _LABEL_IMAGE
        for path in _possible_paths(folder, source):
            if path in targets:
                raise FindlingError(f"Two results would be written to {path}. Rename one picture.")
            targets[path] = kind
    read = (walk(path) if path.is_dir() else [path] for path, _ in sources)
    check_not_inputs(targets, chain(inputs, *read))
    for path, kind in targets.items():
        claim(path, kind, overwrite)


def save_label_image(path: Path, found: Detections, width: int, height: int) -> None:
    """Objects count from 1, in their order. Where masks overlap, the higher score wins."""
    import tifffile

    if len(found) and not found.has_masks:
        raise FindlingError(
            "This model gives boxes but no masks, so there are no label images. Leave out --masks, "
            "or use a model that gives masks."
        )
    labels = np.zeros((height, width), np.uint16 if len(found) < 2**16 else np.uint32)
    for row in np.argsort(-found.scores, kind="stable")[::-1].tolist():
        rows, cols, inside = found.patch(row, width, height)
        labels[rows, cols][inside] = row + 1
    mark = mark_of("label image")
    with replacing(path) as draft:
        tifffile.imwrite(draft, labels, compression="zlib", description=mark, metadata=None)


def _possible_paths(folder: Path, source: Source) -> Iterator[Path]:
    """A picture's label image, or those of a video's frames that exist already."""
    if not is_footage(source.path):
        yield label_image_path(folder, source)
        return
    first = label_image_path(folder, source, 0)
    for path in first.parent.glob("*.tif"):
        if _FRAME_ENDING.sub("-000000.tif", path.name) == first.name:
            yield path
