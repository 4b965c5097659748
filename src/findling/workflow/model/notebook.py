"""Detections that a notebook shows on their picture."""

import io
import os
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from PIL import Image

from findling.arrays import Pixels
from findling.core.detections import Detections
from findling.core.interchange import Classes
from findling.errors import FindlingError
from findling.media.pictures.loading import Picture

if TYPE_CHECKING:
    import supervision

_LONGEST_SIDE = 1200
_BLANK = 64


class Origin(NamedTuple):
    """Where detections were found. It keeps no pixels alive, since results outlast pictures."""

    picture: Callable[[], Picture | None]
    read: Callable[[Picture], Pixels]
    shape: tuple[int, ...]
    classes: Sequence[str]

    def pixels(self) -> Pixels:
        """A blank, if the picture is gone."""
        with suppress(FindlingError):
            if (picture := self.picture()) is not None:
                return self.read(picture)
        return np.full(self.shape, _BLANK, np.uint8)


class PicturedDetections(Detections):
    __slots__ = ("_origin",)
    _origin: Origin

    @staticmethod
    def of(found: Detections, origin: Origin) -> "PicturedDetections":
        pictured = PicturedDetections(**vars(found))
        pictured._origin = origin
        return pictured

    def replace(self, **columns: Any) -> Detections:
        changed = super().replace(**columns)
        return self.of(changed, self._origin) if hasattr(self, "_origin") else changed

    def to_supervision(
        self, classes: Classes = (), size: tuple[int, int] | None = None
    ) -> "supervision.Detections":
        if origin := getattr(self, "_origin", None):
            renamed = sorted(set(self.labels.tolist()) - set(origin.classes))
            classes = classes if len(classes) else [*origin.classes, *renamed]
            size = size or (origin.shape[1], origin.shape[0])
        return super().to_supervision(classes, size)

    def __repr__(self) -> str:
        return repr(Detections(**vars(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Detections, tuple(vars(self).values())

    def _repr_png_(self) -> bytes | None:
        from findling.drawing.overlay import draw_detections

        if not hasattr(self, "_origin"):
            return None
        return as_png(draw_detections(self._origin.pixels(), self, self._origin.classes))


def remember(picture: Picture) -> Callable[[], Picture | None]:
    if isinstance(picture, np.ndarray | Image.Image):
        return weakref.ref(picture)
    path = picture if isinstance(picture, str | os.PathLike) else None
    return lambda: path


def as_png(image: Image.Image) -> bytes:
    image.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    image.save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()
