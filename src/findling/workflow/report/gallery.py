"""Mistakes as small pictures."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from findling.core import boxes as geometry
from findling.core.interleaving import interleave
from findling.media.sources import shared_length
from findling.runtime.parallel.threads import parallel_map
from findling.workflow.evaluation.mistakes import Mistake
from findling.workflow.evaluation.results import EvaluationDetails

_MAX_THUMBNAILS = 12
_SIDE = 280
_CONTEXT, _MIN_SIDE = 1.7, 64
_JPEG_QUALITY = 82


class Thumbnail(NamedTuple):
    """A mistake's small picture. `source` is a data URI of the `window`: x, y, width, height."""

    mistake: Mistake
    name: str
    window: tuple[int, int, int, int]
    source: str


def galleries(
    details: EvaluationDetails, lists: Sequence[Sequence[Mistake]]
) -> list[list[Thumbnail]]:
    """Thumbnails of the worst mistakes in each list. Each picture is decoded just once."""
    chosen = [_varied(mistakes) for mistakes in lists]
    by_picture: dict[Path, list[Mistake]] = defaultdict(list)
    for mistake in (mistake for mistakes in chosen for mistake in mistakes):
        by_picture[mistake.sample.path].append(mistake)
    # The page may be passed on, so it names no more folders than tell the pictures apart.
    folders = (one.sample.path.absolute().parent.parts for one in details.image_results)
    shared = shared_length(*folders)

    def cut(path: Path) -> list[Thumbnail]:
        image, name = Image.fromarray(details.read(path)), path.absolute().parts[shared:]
        return [_thumbnail(image, "/".join(name), mistake) for mistake in by_picture[path]]

    thumbnails = {one.mistake: one for group in parallel_map(cut, by_picture) for one in group}
    return [[thumbnails[mistake] for mistake in mistakes] for mistakes in chosen]


def data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _varied(mistakes: Iterable[Mistake]) -> list[Mistake]:
    """The worst of each class, then the second worst, and so on."""
    return interleave(mistakes, lambda mistake: [mistake.box.label])[:_MAX_THUMBNAILS]


def _thumbnail(image: Image.Image, name: str, mistake: Mistake) -> Thumbnail:
    edges = np.array([box.edges for box in (mistake.box, mistake.other) if box])
    both = np.concatenate([edges[:, :2].min(axis=0), edges[:, 2:].max(axis=0)])
    size = np.minimum(round(max(_CONTEXT * geometry.sizes(both).max(), _MIN_SIDE)), image.size)
    x, y = np.clip(geometry.centres(both) - size / 2, 0, image.size - size).astype(int).tolist()
    width, height = size.tolist()
    crop = image.crop((x, y, x + width, y + height))
    crop.thumbnail((_SIDE, _SIDE))
    crop.save(encoded := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    return Thumbnail(mistake, name, (x, y, width, height), data_uri("jpeg", encoded.getvalue()))
