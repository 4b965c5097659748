"""Detections that know their picture, so that they can be saved, drawn and shown in a notebook."""

import io
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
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

_MAX_PREVIEW_SIDE = 1200
_BLANK_LEVEL = 64


class Origin(NamedTuple):
    """The picture that detections were found in, and the model's reader and classes.

    It keeps no pixels alive, since results outlast pictures.
    """

    picture: Callable[[], Picture | None]
    read: Callable[[Picture], Pixels]
    size: tuple[int, int]
    classes: Sequence[str]
    source: Path | None
    frame: int = 0

    @staticmethod
    def of(
        picture: Picture | None,
        read: Callable[[Picture], Pixels],
        size: tuple[int, int],
        classes: Sequence[str],
    ) -> "Origin":
        if isinstance(picture, np.ndarray | Image.Image):
            return Origin(weakref.ref(picture), read, size, classes, None)
        path = picture if isinstance(picture, Path) else None
        return Origin(lambda: path, read, size, classes, path)

    def attach(self, found: Detections) -> Detections:
        """The same detections, with this origin."""
        attached = _DetectionsWithOrigin(**vars(found))
        attached._origin = self
        return attached

    def pixels(self) -> Pixels:
        """The picture as the model saw it, or a blank if it is gone."""
        with suppress(FindlingError):
            if (picture := self.picture()) is not None:
                return self.read(picture)
        return np.full((*self.size[::-1], 3), _BLANK_LEVEL, np.uint8)


def origin_of(found: object) -> Origin | None:
    return getattr(found, "_origin", None)


def as_png(image: Image.Image) -> bytes:
    """A preview for a notebook."""
    image.thumbnail((_MAX_PREVIEW_SIDE, _MAX_PREVIEW_SIDE))
    image.save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()


class _DetectionsWithOrigin(Detections):
    """The origin is a slot, so `vars` gives only columns. `dataclasses.replace` loses it."""

    __slots__ = ("_origin",)
    _origin: Origin

    @property
    def source(self) -> Path | None:
        return origin.source if (origin := origin_of(self)) else None

    @property
    def frame(self) -> int:
        return origin.frame if (origin := origin_of(self)) else 0

    def replace(self, **columns: Any) -> Detections:
        changed = super().replace(**columns)
        return origin.attach(changed) if (origin := origin_of(self)) else changed

    def to_supervision(
        self, classes: Classes = (), size: tuple[int, int] | None = None
    ) -> "supervision.Detections":
        origin = origin_of(self)
        return super().to_supervision(classes, size or (origin and origin.size))

    def _class_names(self) -> list[str]:
        known = origin.classes if (origin := origin_of(self)) else ()
        return list(dict.fromkeys([*known, *super()._class_names()]))

    def __repr__(self) -> str:
        return repr(Detections(**vars(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return Detections, tuple(vars(self).values())

    def _repr_png_(self) -> bytes | None:
        from findling.drawing.overlay import draw_detections

        origin = origin_of(self)
        return as_png(draw_detections(origin.pixels(), self, origin.classes)) if origin else None
