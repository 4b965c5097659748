"""An even sample of the frames in which a tracker was confident, however long the footage."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from findling.arrays import Doubles, Flags, Ints, Pixels
from findling.core import boxes as geometry
from findling.core.outputs import reporting_write_errors
from findling.data.tracks.record import Tracks
from findling.media.pictures.depth import is_8bit
from findling.media.pictures.loading import as_pixels
from findling.media.video.frames import Frame

_CAPACITY = 96
_MIN_SCORE = 0.8
_MIN_VISIBLE = 0.7


@dataclass(frozen=True, eq=False)
class TrackedFrame:
    """A frame on disk, with a row for each target.

    Attributes:
        reliable: which boxes can serve as labels.
        absences: for how many frames each target has been lost so far.
    """

    path: Path
    boxes: Doubles
    reliable: Flags
    absences: Ints

    def pixels(self) -> Pixels:
        return as_pixels(self.path)


class FrameReservoir:
    """Keeps frames on disk. When it is full, it drops every second one and doubles its stride."""

    def __init__(self, folder: Path) -> None:
        self.frames: list[TrackedFrame] = []
        self._folder = folder
        self._stride, self._wait = 1, 0
        self._absences: Ints = np.zeros(1, np.int64)

    def offer(self, frame: Frame, tracks: Tracks) -> None:
        """Keep this frame if it is due. The first is always kept, as its boxes are the user's."""
        self._absences = self._absences + tracks.lost
        self._wait -= 1
        height, width, _ = frame.pixels.shape
        boxes = tracks.boxes.astype(np.float64)
        visible = geometry.fractions_inside(boxes, width, height)
        reliable = (tracks.scores >= _MIN_SCORE) & (visible >= _MIN_VISIBLE) | (not self.frames)
        if self._wait > 0 or not reliable.any():
            return
        self.frames.append(
            TrackedFrame(_save(frame, self._folder), boxes, reliable, self._absences)
        )
        if len(self.frames) > _CAPACITY:
            for dropped in self.frames[1::2]:
                dropped.path.unlink()
            self.frames, self._stride = self.frames[::2], 2 * self._stride
        self._wait = self._stride


def _save(frame: Frame, folder: Path) -> Path:
    """Write a frame. 16-bit, float or separate channels keep their values, in a TIFF."""
    raster = frame.raster
    path = folder / f"frame_{frame.index:06d}.jpg"
    with reporting_write_errors(path):
        if raster is None or (is_8bit(raster.values) and not raster.separate):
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
