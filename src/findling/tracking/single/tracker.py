"""The public tracker of one target."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from findling.arrays import Bytes, Doubles
from findling.core.settings import Settings
from findling.errors import FindlingError, unknown_name
from findling.media.pictures.loading import Picture, as_pixels
from findling.media.video.frames import check_frame_rate
from findling.runtime.kernels.simd import LANES
from findling.tracking.coordinates import checked_box
from findling.tracking.single.auto import Auto, AutoSettings
from findling.tracking.single.box_adapter import Grip
from findling.tracking.single.classic import Csk, CskSettings, Kcf, KcfSettings
from findling.tracking.single.state import Sighting, TrackState
from findling.tracking.single.windows import Pose

__all__ = ["METHODS", "TrackState", "Tracker", "check_method"]


class Follower(Protocol):
    def step(self, picture: Bytes, others: Doubles) -> Sighting:
        """A method that searches for a lost target passes over the boxes of `others`."""

    def zoom(self, across: float, down: float) -> None:
        """From now on, frames are so many times as wide and as high."""


METHODS: dict[str, tuple[Callable[[Bytes, Pose, float, Any], Follower], type[Settings]]] = {
    "auto": (Auto, AutoSettings),
    "csk": (Csk, CskSettings),
    "kcf": (Kcf, KcfSettings),
}


def check_method(method: str) -> None:
    if method not in METHODS:
        raise unknown_name("tracking method", method, METHODS)


class Tracker:
    """Follows the object in `box`, which is `x1, y1, x2, y2` in pixels of `first_frame`.

    A frame is a path, a Pillow image, or an RGB or grey array. `fps` turns the settings that are
    in seconds into frames. A tracker keeps no frame, and can be pickled.
    """

    state: TrackState
    """The result for the latest frame."""
    _size: tuple[int, int]
    _grip: Grip
    _follower: Follower

    def __init__(
        self,
        first_frame: Picture,
        box: ArrayLike,
        method: str = "auto",
        fps: float = 30.0,
        **settings: object,
    ) -> None:
        check_method(method)
        check_frame_rate(fps)
        self.method = method
        self.fps = float(fps)
        self.settings = METHODS[method][1].parse(settings)
        self.correct(first_frame, box)

    def update(self, frame: Picture, others: ArrayLike = ()) -> TrackState:
        """Find the target in the next frame. One of another size is taken as the view, resized.

        `others` are the boxes of objects that are known not to be the target.
        """
        picture = _as_bytes(frame)
        height, width, _ = picture.shape
        if (width, height) != self._size:
            self._follower.zoom(width / self._size[0], height / self._size[1])
            self._size = width, height
        pose, score, lost = self._follower.step(picture, np.asarray(others, float).reshape(-1, 4))
        self.state = TrackState(self._grip.whole(pose).box(), score, lost)
        return self.state

    def correct(self, frame: Picture, box: ArrayLike) -> TrackState:
        """Start afresh from `box` in `frame`, forgetting whatever a drifting tracker learnt."""
        picture = _as_bytes(frame)
        height, width, _ = picture.shape
        pose = Pose.of(checked_box(box, width, height))
        self._size = width, height
        self._grip = Grip(pose, *self._size)
        self._follower = METHODS[self.method][0](picture, self._grip.first, self.fps, self.settings)
        self.state = TrackState(pose.box(), 1.0, False)
        return self.state


def _as_bytes(frame: Picture) -> Bytes:
    """(height, width, 1 or 3) contiguous bytes. Grey ones are read where they lie."""
    if (
        isinstance(frame, np.ndarray)
        and frame.dtype == np.uint8
        and frame.shape[2:] in ((), (1,))
        and frame.ndim >= 2
        and frame.size >= LANES
    ):
        return np.ascontiguousarray(frame).reshape(*frame.shape[:2], 1)
    pixels = as_pixels(frame)
    if pixels.size < LANES:
        height, width, _ = pixels.shape
        raise FindlingError(f"A frame of {width} x {height} pixels is too small to track in.")
    return pixels
