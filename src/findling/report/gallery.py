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
from findling.report.mistakes import Mistake
from findling.runtime.parallel.threads import parallel_map
from findling.workflow.evaluation.results import EvaluationDetails

_SHOWN = 12
_SIDE = 280
_CONTEXT, _MIN_SIDE = 1.7, 64
_JPEG_QUALITY = 82


class Exhibit(NamedTuple):
    """`window` is the `x, y, width, height` of the picture that `source`, a data URI, shows."""

    mistake: Mistake
    name: str
    window: tuple[int, int, int, int]
    source: str


def galleries(review: EvaluationDetails, lists: Sequence[Sequence[Mistake]]) -> list[list[Exhibit]]:
    """The worst of each list. A picture is decoded once, however many of them it holds."""
    chosen = [_varied(mistakes) for mistakes in lists]
    by_picture: dict[Path, list[Mistake]] = defaultdict(list)
    for mistake in (mistake for mistakes in chosen for mistake in mistakes):
        by_picture[mistake.sample.path].append(mistake)
    # The page may be passed on, so it names no more folders than tell the pictures apart.
    shared = shared_length(
        *(image_result.sample.path.absolute().parent.parts for image_result in review.image_results)
    )

    def cut(path: Path) -> list[Exhibit]:
        image, name = Image.fromarray(review.model.read(path)), path.absolute().parts[shared:]
        return [_exhibit(image, "/".join(name), mistake) for mistake in by_picture[path]]

    exhibits = {e.mistake: e for group in parallel_map(cut, by_picture) for e in group}
    return [[exhibits[mistake] for mistake in mistakes] for mistakes in chosen]


def data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _varied(mistakes: Iterable[Mistake]) -> list[Mistake]:
    """The worst of each class, then the second worst, and so on."""
    return interleave(mistakes, lambda mistake: [mistake.box.label])[:_SHOWN]


def _exhibit(image: Image.Image, name: str, mistake: Mistake) -> Exhibit:
    edges = np.array([box.edges for box in (mistake.box, mistake.other) if box])
    both = np.concatenate([edges[:, :2].min(axis=0), edges[:, 2:].max(axis=0)])
    size = np.minimum(round(max(_CONTEXT * geometry.sizes(both).max(), _MIN_SIDE)), image.size)
    x, y = np.clip(geometry.centres(both) - size / 2, 0, image.size - size).astype(int).tolist()
    width, height = size.tolist()
    crop = image.crop((x, y, x + width, y + height))
    crop.thumbnail((_SIDE, _SIDE))
    crop.save(encoded := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
    return Exhibit(mistake, name, (x, y, width, height), data_uri("jpeg", encoded.getvalue()))
