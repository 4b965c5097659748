"""A folder of numbered pictures, read as a video."""

import logging
import math
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from findling.core.errors import FindlingError
from findling.media.frames import DEFAULT_FPS, BrokenFootageError, Frame, Frames
from findling.media.pictures import as_raster, picture_size
from findling.media.raster import Raster
from findling.media.sources import expand_sources

log = logging.getLogger(__name__)


class FrameFolder:
    def __init__(self, folder: Path, fps: float | None) -> None:
        self.name = str(folder)
        self.files = [source.path for source in expand_sources([folder])]
        _check_one_series(folder, self.files)
        if fps is None:
            log.info("Taking %s to run at %g frames a second. Set --fps.", folder, DEFAULT_FPS)
        self.fps = fps or DEFAULT_FPS
        self.duration: float | None = len(self.files) / self.fps
        self._size = picture_size(self.files[0])

    def frames(self, start: float) -> Frames:
        for index in range(max(math.ceil(start * self.fps), 0), len(self.files)):
            try:
                raster = as_raster(self.files[index])
            except FindlingError as error:
                cause = str(error).removesuffix(".")
                raise BrokenFootageError(self.name, index, index / self.fps, cause) from error
            if raster.values.shape[1::-1] != self._size:
                raster = _resized(raster, self._size)
            yield Frame.of(index, index / self.fps, raster)


def _resized(raster: Raster, size: tuple[int, int]) -> Raster:
    values = raster.values
    planes = np.moveaxis(values, 2, 0).astype(np.float32)
    resized = [Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR) for plane in planes]
    return replace(raster, values=np.dstack(list(map(np.array, resized))).astype(values.dtype))


def _check_one_series(folder: Path, files: list[Path]) -> None:
    """Masks or previews among the frames would otherwise be played as part of the video."""
    series: dict[tuple[Path, str], Path] = {}
    for file in files:
        series.setdefault((file.parent, re.split(r"\d", file.stem.casefold())[0]), file)
    if len(series) > 1:
        first, second, *_ = (file.relative_to(folder) for file in series.values())
        raise FindlingError(
            f"{folder} holds more than one series of pictures, such as {first} and {second}. "
            "Name a folder that holds only the numbered frames of one video."
        )
