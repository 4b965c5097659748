"""An even sample of the frames in which a tracker was sure, however long the footage."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from findling.arrays import Doubles, Flags, Ints, Pixels
from findling.core import boxes as geometry
from findling.core.outputs import reporting_write_errors
from findling.data.tracks.record import Tracks
from findling.media.pictures.depth import is_plain
from findling.media.pictures.loading import as_pixels
from findling.media.video.frames import Frame

_MAX_SHOTS = 96
_SURE = 0.8
_MIN_IN_SIGHT = 0.7


@dataclass(frozen=True, eq=False)
class TrackedFrame:
    """A frame on disk, with a row for each target.

    Attributes:
        sure: which boxes can serve as labels.
        absences: for how many frames each target has been lost so far.
    """

    path: Path
    boxes: Doubles
    sure: Flags
    absences: Ints

    def pixels(self) -> Pixels:
        return as_pixels(self.path)


class FrameReservoir:
    """When it is full, every second shot goes, and it takes them half as often from then on."""

    def __init__(self, folder: Path) -> None:
        self.shots: list[TrackedFrame] = []
        self._folder = folder
        self._gap, self._wait = 1, 0
        self._absences: Ints = np.zeros(1, np.int64)

    def offer(self, frame: Frame, tracks: Tracks) -> None:
        """The first frame's boxes are the user's own."""
        self._absences = self._absences + tracks.lost
        self._wait -= 1
        height, width, _ = frame.pixels.shape
        boxes = tracks.boxes.astype(np.float64)
        in_sight = geometry.fractions_inside(boxes, width, height)
        sure = (tracks.scores >= _SURE) & (in_sight >= _MIN_IN_SIGHT) | (not self.shots)
        if self._wait > 0 or not sure.any():
            return
        self.shots.append(TrackedFrame(_save(frame, self._folder), boxes, sure, self._absences))
        if len(self.shots) > _MAX_SHOTS:
            for shot in self.shots[1::2]:
                shot.path.unlink()
            self.shots, self._gap = self.shots[::2], 2 * self._gap
        self._wait = self._gap


def _save(frame: Frame, folder: Path) -> Path:
    """Deep or separate channels keep their values, from which a model learns how to read them."""
    raster = frame.raster
    path = folder / f"frame_{frame.index:06d}.jpg"
    with reporting_write_errors(path):
        if raster is None or (is_plain(raster.values) and not raster.separate):
            Image.fromarray(frame.pixels).save(path, quality=95, subsampling=0)
            return path
        from tifffile import imwrite

        values = raster.values[..., : raster.values.shape[2] - raster.alpha]
        path = path.with_suffix(".tif")
        if raster.separate or values.shape[2] == 1:
            imwrite(path, np.moveaxis(values, 2, 0), ome=True, metadata={"axes": "CYX"})
        else:
            imwrite(path, values, photometric="rgb")
        return path
